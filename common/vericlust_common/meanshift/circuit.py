"""The steps on ciphertexts that a single owner's job and a study share."""

from collections.abc import Callable, Sequence

from vericlust_common.meanshift.ckks import Ciphertext, Evaluator

Columns = list[Ciphertext]
"""One ciphertext for each coordinate."""


def apply_kernel(
    evaluator: Evaluator, z: Ciphertext, constants: Sequence[Ciphertext]
) -> Ciphertext:
    """Square `z` and subtract a constant, once for each. See `Kernel`."""
    for constant in constants:
        z = evaluator.subtract(evaluator.rescale(evaluator.square(z)), constant)
    return z


def sweep_turns(
    evaluator: Evaluator, dusts: Columns, turns: int, sums_at: Callable[[Columns], Columns]
) -> Columns:
    """Take every dust past every row, and add up the raw products that `sums_at` gives.

    The totals rotate with their dusts, and so end up where the dusts began.
    """
    totals = None
    for turn in range(turns):
        if turn:
            dusts = [evaluator.rotate(each) for each in dusts]
        totals = [evaluator.rotate(each) for each in accumulate(evaluator, sums_at(dusts), totals)]
    return [evaluator.rescale(each) for each in totals or []]


def fold(evaluator: Evaluator, ciphertext: Ciphertext, terms: int) -> Ciphertext:
    """Add up so many rotations of a ciphertext, by the step in use. The first is itself."""
    total = rotated = evaluator.relinearize(ciphertext)
    for _ in range(terms - 1):
        rotated = evaluator.rotate(rotated)
        total = evaluator.add(total, rotated)
    return total


def accumulate(evaluator: Evaluator, terms: Columns, totals: Columns | None) -> Columns:
    return terms if totals is None else list(map(evaluator.add, terms, totals))
