"""Dishonest workers, for drills. The names that mean-shift has too mean the same here."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from vericlust_common.meanshift.circuit import Columns
from vericlust_common.meanshift.ckks import Evaluator, Secret, dump
from vericlust_common.protocol.payloads import Payload
from vericlust_common.study.blocks import PROFILE
from vericlust_common.study.circuit import SumTask, kernel_sums


def skip_rounds(task: Payload, rng: np.random.Generator, *, rounds: int = 1) -> Payload:
    """Compute nothing, and return zeros. A task is a single round."""
    return Payload.of(None, sums=dump(_zeros(task))) if rounds else _summed(task)


def unmoved_dusts(task: Payload, rng: np.random.Generator) -> Payload:
    """Return true weights and no coordinates, which saves most of the last products."""
    weights = Evaluator(PROFILE, None).load(_summed(task).blobs["sums"])[-1]
    return Payload.of(None, sums=dump([*_zeros(task)[:-1], weights]))


def drop_blocks(task: Payload, rng: np.random.Generator, *, blocks: int = 1) -> Payload:
    """Leave some blocks of rows out of the sums."""
    kept = rng.permutation(task.params_as(SumTask).blocks).tolist()[blocks:]
    return _summed(task, kept) if kept else skip_rounds(task, rng)


def double_blocks(task: Payload, rng: np.random.Generator, *, blocks: int = 1) -> Payload:
    """Count some blocks twice, which would show the analyst more of their rows."""
    names = task.params_as(SumTask).blocks
    return _summed(task, names + rng.permutation(names).tolist()[:blocks])


def noise(task: Payload, rng: np.random.Generator) -> Payload:
    """Return well-formed ciphertexts under some other key, as those of another study would be."""
    other = Secret(PROFILE)
    sums = (other.encrypt(rng.random(PROFILE.slots), 0) for _ in _zeros(task))
    return Payload.of(None, sums=dump(sums))


def leak_rows(task: Payload, rng: np.random.Generator) -> Payload:
    """Return a block's own ciphertexts as the sums, in the hope that the analyst decrypts them."""
    evaluator = Evaluator(PROFILE, None)
    return Payload.of(None, sums=dump(evaluator.lower(each, 0) for each in _block(task, evaluator)))


def flip_bit(task: Payload, rng: np.random.Generator) -> Payload:
    """Do all the work, and then change one bit of the result."""
    sums = _summed(task).array("sums").copy()
    sums[rng.integers(len(sums))] ^= 1 << rng.integers(8)
    return Payload.of(None, sums=sums)


def _summed(task: Payload, blocks: list[str] | None = None) -> Payload:
    params = task.params_as(SumTask)
    return kernel_sums(replace(params, blocks=blocks or params.blocks), task)


def _block(task: Payload, evaluator: Evaluator) -> Columns:
    """The first block's coordinates and weights, which are as many as the sums."""
    return evaluator.load(task.blobs[task.params_as(SumTask).blocks[0]])[:-1]


def _zeros(task: Payload) -> Columns:
    """Make encrypted zeros. A worker has no key, but a needless rescale divides a value away."""
    evaluator = Evaluator(PROFILE, None)
    return [evaluator.rescale(evaluator.lower(each, 1)) for each in _block(task, evaluator)]


CHEATS: dict[str, Callable[..., Payload]] = {
    "skip-rounds": skip_rounds,
    "unmoved-dusts": unmoved_dusts,
    "drop-blocks": drop_blocks,
    "double-blocks": double_blocks,
    "noise": noise,
    "leak-rows": leak_rows,
    "flip-bit": flip_bit,
}
