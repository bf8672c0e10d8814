"""What happens to keys and ciphertexts outside the deployment: at the analyst's, and at a site."""

from collections.abc import Iterator

import numpy as np

from vericlust_common.meanshift.ckks import Public, SavedSecret, Secret, dump
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_common.study.blocks import (
    ANSWER_LAYOUT,
    PEAK,
    PROFILE,
    block_layout,
    rotation_steps,
)
from vericlust_common.study.questions import GROUP, Question


def public_keys(secret: Secret) -> dict[str, Blob]:
    """Every key that the deployment will need. None can be made once the secret is saved."""
    rotations = {f"rotate-{step}": secret.rotation_key(step) for step in rotation_steps()}
    return {"public": secret.public_key(), "relinearize": secret.relinearization_key(), **rotations}


def encrypt_rows(public: Public, points: Array, capacities: list[int]) -> Iterator[Blob]:
    """Shuffle points of the ball among padding, and encrypt them as blocks."""
    table = np.zeros((sum(capacities), points.shape[1] + 2))
    places = np.random.default_rng().permutation(len(table))[: len(points)]
    table[places] = np.column_stack([points, np.ones(len(points)), np.square(points).sum(axis=1)])
    for block in np.split(table, len(capacities)):
        yield encrypt_block(public, block)


def encrypt_block(public: Public, block: Array) -> Blob:
    layout = block_layout(len(block))
    return dump(public.encrypt(layout.pack_rows(each), PROFILE.levels) for each in block.T)


def decrypt_answer(secret: SavedSecret | Secret, question: Question, result: Payload) -> Array:
    """The noisy sums. With a ciphertext they could reveal the key, so they are never stored."""
    dusts = question.points
    slots = (
        secret.decrypt(Blob(result.array(f"answer-{group}", "uint8")), dusts.shape[1] + 1)
        for group in range(len(dusts) // GROUP)
    )
    sums = np.vstack([np.column_stack(list(map(ANSWER_LAYOUT.dust_means, each))) for each in slots])
    sums /= PEAK
    sums[:, :-1] = (sums[:, :-1] - dusts * sums[:, -1:]) / question.kernel.bandwidth
    return sums
