"""Studies: joint clusters from several sites' rows, which nobody sees.

An analyst calls `create` and later `run`. Each site calls `contribute`. `Client` lists, withdraws
from and removes studies. `rehearse` tries a study's ranges and budget on rows that are no secret.
"""

from vericlust.studies.analyst import create, least_rows, run
from vericlust.studies.disclosure import Disclosure, disclose
from vericlust.studies.folder import read_terms
from vericlust.studies.inquiry import StudyProgress
from vericlust.studies.rehearsal import Rehearsal, rehearse
from vericlust.studies.result import StudyResult
from vericlust.studies.search import (
    ImpossibleAnswer,
    RangesTooWide,
    TooFewRows,
    TooManyClusters,
    rows_needed,
)
from vericlust.studies.site import Contribution, contribute
from vericlust_common.study.terms import Terms

__all__ = [
    "Contribution",
    "Disclosure",
    "ImpossibleAnswer",
    "RangesTooWide",
    "Rehearsal",
    "StudyProgress",
    "StudyResult",
    "Terms",
    "TooFewRows",
    "TooManyClusters",
    "contribute",
    "create",
    "disclose",
    "least_rows",
    "read_terms",
    "rehearse",
    "rows_needed",
    "run",
]
