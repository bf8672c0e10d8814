"""What a check is given, and its two ways to end."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.params import run_blob
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.findings import Figures, Scope
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_common.shards import named_shards
from vericlust_verifier.kmeans.labellings import Labelling, center_name, examine


class Rejection(Exception):
    """Says, for the receipt, what is wrong with a result."""

    def __init__(self, statement: str, **figures: int | float | str) -> None:
        super().__init__(statement)
        self.figures: Figures = figures


def result_scope(
    spec: KMeansSpec, claim: Payload, *, run: int = 0, part: tuple[int, int] | None = None
) -> Scope:
    """What a finding that accepts the labels and centers of one of a claim's runs vouches for."""
    return Scope(
        parameters=msgspec.to_builtins(spec),
        inputs=[*named_shards(claim.blobs), *claim.blobs.keys() & {"weights"}],
        released={name: run_blob(name, run) for name in ("labels", "centers")},
        part=part,
    )


@dataclass(frozen=True)
class Established:
    """What a check that passed can say for the receipt."""

    run: Run
    """The result, with the iteration count and convergence that the check found."""
    statement: str
    caveat: str
    figures: Figures = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """One start of a job, and the well-formed result that a pool returned for it."""

    spec: KMeansSpec
    objective: Objective
    start: Array
    run: Run
    rng: np.random.Generator
    tolerance: float = 0.0

    @cached_property
    def labelling(self) -> Labelling:
        return examine(self.objective, self.run.labels, self.spec.k)

    @cached_property
    def inertia(self) -> float:
        return self.objective.inertia(self.run.labels, self.run.centers)

    @property
    def occupied(self) -> int:
        return int(np.count_nonzero(self.labelling.counts))

    @property
    def center_name(self) -> str:
        return center_name(self.spec.algorithm, self.spec.metric)

    def draw(self, population: int, count: int) -> Array:
        """Secret random numbers below `population`, distinct and in rising order."""
        return np.sort(self.rng.choice(population, min(count, population), replace=False))

    def require_fitting_centers(self) -> None:
        """The first half of the fixed-point test."""
        if stray := len(self.labelling.stray_centers(self.run.centers)):
            raise Rejection(
                f"{stray:,} of {self.spec.k:,} centers {'is' if stray == 1 else 'are'} not the "
                f"{self.center_name} of {'its' if stray == 1 else 'their'} cluster.",
                stray_centers=stray,
            )

    def require_nearest_centers(self, picks: Array | None = None) -> str:
        """The second half, on all rows or the picked ones. Returns the method that it used."""
        misplaced = self.labelling.misplaced(self.run.centers, picks, self.spec.method)
        if wrong := len(misplaced.rows):
            checked = len(self.run.labels if picks is None else picks)
            raise Rejection(
                f"{wrong:,} of {checked:,} {'rows' if picks is None else 'sampled rows'} "
                f"{'is' if wrong == 1 else 'are'} nearer to another cluster's {self.center_name}, "
                "so the run was not finished.",
                wrong_rows=wrong,
                checked_rows=checked,
            )
        return misplaced.method

    def require_fixed_point(self) -> str:
        """Both halves: either alone misses a pool that stopped after the other step."""
        method = self.require_nearest_centers()
        self.require_fitting_centers()
        return method
