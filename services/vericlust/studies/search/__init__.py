"""The analyst's search for clusters, which sees noisy kernel sums and never a row."""

from vericlust.studies.search.refusals import ImpossibleAnswer, TooFewRows, rows_needed
from vericlust.studies.search.rounds import Modes, Search

__all__ = ["ImpossibleAnswer", "Modes", "Search", "TooFewRows", "rows_needed"]
