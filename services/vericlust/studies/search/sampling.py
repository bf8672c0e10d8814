"""Which of a large study's blocks to search, so that most questions need not cover them all."""

from __future__ import annotations

from collections.abc import Sequence

from vericlust_common.study.questions import blocks_asked

Blocks = Sequence[Sequence[int]]
"""The capacities of each site's blocks."""

MOST_STRIDE = 8
"""Past this, the questions that must cover all rows cost more than the rest."""
LEAST_SLOTS = 32_768
LEAST_CLUSTERS = 80
"""A sample has room for this many of the smallest clusters that can be found."""


def slots(blocks: Blocks, stride: int = 1) -> int:
    """The slots that a question with this stride covers."""
    return sum(sum(site[: blocks_asked(len(site), stride)]) for site in blocks)


def choose_stride(blocks: Blocks, rows_needed: int) -> int:
    """The longest stride whose sample is large enough, or 1 if none saves much."""
    least, most = max(LEAST_SLOTS, LEAST_CLUSTERS * rows_needed), 0.7 * slots(blocks)
    strides = range(2, MOST_STRIDE + 1)
    return max((each for each in strides if least <= slots(blocks, each) <= most), default=1)
