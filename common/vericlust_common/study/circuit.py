"""A study's kernel sums, on ciphertexts. A pool computes them, and the verifier does so again.

It is all integer arithmetic with no randomness, so the same task gives the same bytes.
"""

from functools import reduce

import msgspec

from vericlust_common.meanshift.circuit import Columns, accumulate, apply_kernel, sweep_turns
from vericlust_common.meanshift.ckks import Evaluator, dump
from vericlust_common.protocol.payloads import Blob, BlobRef, Payload, Sha256
from vericlust_common.study.blocks import PROFILE, block_layout


class SumTask(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Sum the kernel at one group of dusts, over some blocks of one capacity.

    Blobs: the keys `relinearize` and `rotate`, the `blocks` by name, the kernel's `constants`, and
    `dusts`, which has a factor for each ciphertext of a block. The result has the blob `sums`.
    """

    capacity: int
    blocks: list[str]


class SumClaim(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """That a task, whose blobs the claim has, gives the result with this manifest."""

    task: SumTask
    result_sha256: Sha256


def kernel_sums(task: SumTask, blobs: Payload) -> Payload:
    """Slot by slot over the task's blocks, the sums of K p for each coordinate, and then of K.

    The kernel's argument, 1 - slope |p - x|^2, is a block's dot product with the dusts' factors.
    """
    evaluator = _evaluator(blobs.blobs["relinearize"])
    layout = block_layout(task.capacity)
    evaluator.use_rotation(layout.copies, blobs.blobs["rotate"])
    constants = evaluator.load(blobs.blobs["constants"])
    *dusts, slope = evaluator.load(blobs.blobs["dusts"])
    blocks = [evaluator.load(blobs.blobs[name]) for name in task.blocks]
    # Neither of these changes as the dusts rotate.
    lengths = [evaluator.multiply(block.pop(), slope) for block in blocks]
    lowered = [[evaluator.lower(each, 1) for each in block] for block in blocks]

    def sums_at(factors: Columns) -> Columns:
        totals = None
        for block, length, low in zip(blocks, lengths, lowered, strict=True):
            argument = reduce(evaluator.add, map(evaluator.multiply, block, factors), length)
            kernel = apply_kernel(evaluator, evaluator.rescale(argument), constants)
            totals = accumulate(evaluator, [evaluator.multiply(kernel, x) for x in low], totals)
        return totals or []

    return Payload.of(None, sums=dump(sweep_turns(evaluator, dusts, layout.turns, sums_at)))


_last_evaluator: dict[BlobRef, Evaluator] = {}


def _evaluator(relinearization_key: Blob) -> Evaluator:
    """Loading the keys takes a fifth of a small task's time, so the last study's are kept."""
    if relinearization_key.ref not in _last_evaluator:
        _last_evaluator.clear()
        _last_evaluator[relinearization_key.ref] = Evaluator(PROFILE, relinearization_key)
    return _last_evaluator[relinearization_key.ref]
