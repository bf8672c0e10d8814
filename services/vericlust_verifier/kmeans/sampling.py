"""How many rows the path check samples in each pass, and what a finding may then say."""

import math
from dataclasses import dataclass

import numpy as np

from vericlust_common.kmeans.params import sample_size
from vericlust_common.kmeans.paths import PassCounter
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.findings import Figures
from vericlust_common.protocol.payloads import Array
from vericlust_verifier.kmeans.labellings import center_name
from vericlust_verifier.kmeans.wording import LOCAL_OPTIMUM, percent

ALPHA, BETA = 0.99, 0.999
"""4,603 rows catch 0.1% of wrong labels 99 times in 100."""
_FIXED_POINT_SHARE = 0.02
_LEAST_ROWS = 256
MOMENT_CELLS = 5e9
"""Comparing this many rows x clusters x columns takes a fraction of a second."""


@dataclass(frozen=True)
class Sampling:
    """The sample for each pass of one run. Rows are drawn with replacement."""

    spec: KMeansSpec
    rows: int
    size: int
    whole_first_pass: bool
    """Whether the first pass is tested on every row. No later move or update raises the inertia,
    so the result's is then at most that of the honest first iteration."""
    quick_pass: bool
    """Whether testing every row once takes only a moment."""

    @classmethod
    def of(
        cls, spec: KMeansSpec, shape: tuple[int, int], *, reaches_fixed_point: bool
    ) -> "Sampling":
        """A run whose end is tested as a fixed point on every row gets a smaller default."""
        rows, columns = shape
        size = sample_size(spec.alpha or ALPHA, spec.beta or BETA)
        if reaches_fixed_point and spec.check == "exact" and not (spec.alpha or spec.beta):
            size = min(size, math.ceil(_FIXED_POINT_SHARE * rows))
        size = max(size, _LEAST_ROWS)
        # One more whole pass would be a large part of checking a large job with few iterations.
        quick = rows * spec.k * columns <= MOMENT_CELLS
        affordable = quick or spec.runs_to_fixed_point
        return cls(spec, rows, size, spec.check == "exact" and affordable and size < rows, quick)

    def whole_last_pass(self, ending: PassCounter) -> bool:
        """Whether it is tested on every row. A stop near the end leaves few for a sample to see."""
        return self.spec.check == "exact" or (ending.converged and self.quick_pass)

    def draw(
        self, rng: np.random.Generator, begin: int, end: int, share: float, passes: int
    ) -> Array:
        """Secret rows from `begin` to `end`, for this share of a pool's sample in one pass."""
        # The first pass is the only one that ties a run to its start, so it is never skimped.
        enough = passes or self.whole_first_pass
        size = self.size if enough else max(self.size, sample_size(ALPHA, BETA))
        if (count := math.ceil(size * share)) >= end - begin:
            return np.arange(begin, end, dtype=np.uint32)
        return rng.integers(begin, end, count, np.uint32)

    @property
    def figures(self) -> Figures:
        if self.size >= self.rows:
            return {"sampled_rows": self.rows}
        return {"sampled_rows": self.size, "alpha": self._alpha, "wrong_share": self._wrong_share}

    def statement(self, ending: PassCounter) -> str:
        """What the check of a whole run has established."""
        steps = f"{ending.iterations:,} iteration{'s' * (ending.iterations != 1)}"
        tested = "every label was right"
        if self.size < self.rows:
            tested = f"a secret sample of {self.size:,} rows was right"
        path = f"The path from the job's start, of {steps}, was followed, and in each {tested}."
        if self.spec.check != "exact":
            return path
        nearest = f"ll {self.rows:,} rows are with their nearest center"
        if ending.converged:
            center = center_name("kmeans", self.spec.metric)
            return (
                f"The result is a local optimum: a{nearest}, and every center is the {center} of "
                f"its cluster. {path}"
            )
        return f"A{nearest}. {path}"

    def caveat(self, ending: PassCounter) -> str:
        """What it has not."""
        sentences = []
        if self.size < self.rows:
            where = "an iteration" if self.spec.check == "exact" else "an iteration, or the result,"
            sentences.append(
                f"Had {percent(self._wrong_share)} or more of a pool's labels in {where} been "
                "wrong, this would have shown with a probability of at least "
                f"{percent(self._alpha)}. Fewer can go unseen, and lead to another result."
            )
        capped = f"The run ended at iteration {ending.iterations:,}, before it converged."
        if self.spec.tol and ending.iterations != self.spec.max_iter:
            capped += " Its centers had moved by less than tol."
        return " ".join([*sentences, LOCAL_OPTIMUM if ending.converged else capped])

    @property
    def _alpha(self) -> float:
        return self.spec.alpha or ALPHA

    @property
    def _wrong_share(self) -> float:
        """The least share of wrong labels that the sample catches, rounded up to two digits."""
        share = -math.expm1(math.log1p(-self._alpha) / self.size)
        digits = 1 - math.floor(math.log10(share))
        return round(math.ceil(share * 10.0**digits) / 10.0**digits, digits)
