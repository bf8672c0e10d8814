"""Turns the checked results of a question's tasks into what the analyst may decrypt."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from vericlust_common.meanshift.circuit import Columns, accumulate, fold
from vericlust_common.meanshift.ckks import Evaluator, Public, dump
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_common.study.blocks import ANSWER_LAYOUT, PEAK, PROFILE
from vericlust_common.study.privacy import deviation, draw_noise
from vericlust_common.study.questions import GROUP
from vericlust_common.study.request import QuestionRequest

_FLOOD = 0.25
"""Each slot's own noise, beside its sum's. The analyst averages 512 slots, so it costs nothing."""


def answer(
    request: QuestionRequest,
    public: Public,
    keys: Mapping[str, Blob],
    results: Sequence[Sequence[Payload]],
) -> dict[str, Blob]:
    """The noisy sums over all rows, encrypted. `results` has the tasks' for each group of dusts."""
    evaluator = Evaluator(PROFILE, None)
    groups = [_total(evaluator, each) for each in results]
    # Afterwards no slot holds less than a sum over all rows.
    for step, terms in ANSWER_LAYOUT.fold:
        evaluator.use_rotation(step, keys[f"rotate-{step}"])
        groups = [[fold(evaluator, each, terms) for each in sums] for sums in groups]
    return {
        f"answer-{number}": dump(map(evaluator.add, sums, (public.encrypt(x, 0) for x in noise)))
        for number, (sums, noise) in enumerate(zip(groups, noise_slots(request), strict=True))
    }


def noise_slots(request: QuestionRequest) -> list[Array]:
    """For each group of dusts, the complex noise to add to each slot of each of its ciphertexts.

    All copies of a sum share one draw, or the analyst could average the noise away. The error of
    CKKS depends on the rows, lies in the imaginary parts too, and differs a little between copies.
    So the imaginary parts get a draw as well, and each slot a smaller one of its own.
    """
    question, dusts = request.question, request.question.points
    real, imaginary = draw_noise(question, request.budget, (2, len(dusts), dusts.shape[1] + 1))
    spread, groups = _FLOOD * deviation(question, request.budget), []
    for first in range(0, len(dusts), GROUP):
        group = slice(first, first + GROUP)
        shared = real[group] + 1j * imaginary[group]
        noise = shared + spread * _secure_normals((ANSWER_LAYOUT.height, *shared.shape))
        # The circuit sums K p, from which the analyst gets K (p - x) / h. This inverts that step.
        noise[..., :-1] *= question.kernel.bandwidth
        noise[..., :-1] += dusts[group] * noise[..., -1:]
        groups.append(PEAK * noise.reshape(PROFILE.slots, -1).T)
    return groups


def _total(evaluator: Evaluator, results: Sequence[Payload]) -> Columns:
    totals = None
    for result in results:
        totals = accumulate(evaluator, evaluator.load(result.blobs["sums"]), totals)
    return totals or []


def _secure_normals(shape: tuple[int, ...]) -> Array:
    """Complex normal values. The analyst sees so many that it could predict a seeded generator."""
    words = np.frombuffer(os.urandom(8 * int(np.prod(shape))), np.uint32).reshape(2, *shape)
    size, angle = (words + 0.5) / 2**32
    normals: Array = np.sqrt(-2 * np.log(size)) * np.exp(2j * np.pi * angle)  # Box and Muller.
    return normals
