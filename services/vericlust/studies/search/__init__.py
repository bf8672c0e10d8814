"""The analyst's search for clusters, which sees noisy kernel sums and never a row."""

from vericlust.studies.search.modes import Modes
from vericlust.studies.search.refusals import (
    ImpossibleAnswer,
    RangesTooWide,
    TooFewRows,
    TooManyClusters,
    rows_needed,
)
from vericlust.studies.search.rounds import LEAST_ROWS, Search

__all__ = [
    "LEAST_ROWS",
    "ImpossibleAnswer",
    "Modes",
    "RangesTooWide",
    "Search",
    "TooFewRows",
    "TooManyClusters",
    "rows_needed",
]
