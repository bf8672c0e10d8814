"""Tries a study's ranges and budget on public or made-up rows, before any site is asked."""

from dataclasses import dataclass
from typing import Any

from vericlust.studies import twin
from vericlust.studies.analyst import DEFAULT_BUDGET
from vericlust.studies.columns import Ranges, checked_columns, clipped_rows
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.privacy import Budget
from vericlust_common.study.terms import ball_scaling


@dataclass(frozen=True)
class Rehearsal:
    """The clusters that a study would find, largest first."""

    centers: Array
    """In the columns' own units."""
    sizes: list[int]
    caveats: list[str]
    clipped: dict[str, int]


def rehearse(
    columns: Ranges,
    data: Any,
    *,
    epsilon: float = DEFAULT_BUDGET.epsilon,
    delta: float = DEFAULT_BUDGET.delta,
    seed: int = 0,
    **reading: Any,
) -> Rehearsal:
    """Run a study's search with its noise, here and in plaintext. This protects nothing.

    `data` and `reading` are as for `contribute`. Raises InputError, TooFewRows, RangesTooWide or
    TooManyClusters.
    """
    checked = checked_columns(columns)
    rows = clipped_rows(checked, data, reading)
    modes = twin.rehearse([rows.points], Budget(float(epsilon), float(delta)), seed)
    middle, spread = ball_scaling(checked)
    centers = modes.centers * spread + middle
    return Rehearsal(centers, list(modes.sizes), list(modes.caveats), rows.clipped)
