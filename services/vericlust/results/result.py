"""A finished job or audit, with all that it takes to print, save or report it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vericlust.jobs import Outcome
from vericlust.results.measures import Measure, far_limit
from vericlust.results.origins import Origin
from vericlust.results.sources import shape_of_rows
from vericlust.sweeps.choice import Choice
from vericlust.wording import counted, sentence
from vericlust_common.errors import Advice
from vericlust_common.machine import usable_cores
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.shards import named_shards

NO_ISOLATION = (
    "Embedded mode: the worker and the verifier share one process, which gives no isolation."
)


def caveats_of(receipt: Receipt, *, for_python: bool = False) -> list[str]:
    """List what the receipt's summary says against relying on an accepted result."""
    summary = receipt.summary
    caveats = list(summary.get("warnings", []))
    if summary.get("converged") is False and not _stopped_by_tol(receipt):
        caveats.append("The run reached its iteration limit before it converged.")
    if summary.get("settled") is False:
        advice = Advice("assisted", True)
        remedy = f"; try {advice if for_python else advice.as_option}"
        remedy = "" if summary.get("mode") == "assisted" else remedy
        caveats.append(f"Further steps would still change the clusters{remedy}.")
    return caveats


def dtype_of_rows(receipt: Receipt) -> Any:
    """The name of the type in which the job's rows were clustered."""
    return next(iter(named_shards(receipt.inputs).values())).dtype


def _stopped_by_tol(receipt: Receipt) -> bool:
    at_cap = receipt.summary.get("iterations") == receipt.parameters.get("max_iter")
    return bool(receipt.parameters.get("tol")) and not at_cap


class Moves(NamedTuple):
    """The rows that an audit found nearer to another center, and that center's cluster."""

    rows: Array
    targets: Array


@dataclass(frozen=True)
class Result:
    """A receipt, with the labels and centers that it covers and the origin of its rows."""

    receipt: Receipt
    origin: Origin
    labels: Array | None = None
    """None for a rejected job. An audit has labels whatever its verdict."""
    centers: Array | None = None
    """In the job's units, so scaled if the rows were."""
    outliers: Array | None = None
    cluster_names: list[str] | None = None
    """What the audited file calls each cluster."""
    moves: Moves | None = None
    """Set for an audit alone."""
    choice: Choice | None = None
    """How k was chosen, if this job is the best of a sweep."""

    @classmethod
    def of(cls, outcome: Outcome, origin: Origin) -> Result:
        if outcome.result is None:
            return cls(outcome.receipt, origin)
        outliers = outcome.result.blobs.get("outliers")
        flagged = None if outliers is None else outliers.read()
        return cls(outcome.receipt, origin, outcome.labels, outcome.centers, flagged)

    @property
    def accepted(self) -> bool:
        return self.receipt.verdict == "accepted"

    @property
    def row_count(self) -> int:
        return shape_of_rows(self.receipt)[0]

    @cached_property
    def sizes(self) -> list[int]:
        """The rows in each cluster; empty for a rejected job."""
        if self.labels is None or self.centers is None:
            return []
        return list(np.bincount(self.labels, minlength=len(self.centers)).tolist())

    @property
    def names(self) -> list[str]:
        return self.cluster_names or [str(cluster) for cluster in range(len(self.sizes))]

    @cached_property
    def measure(self) -> Measure:
        return Measure.of(self.receipt)

    @cached_property
    def distances(self) -> Array | None:
        """Each row's distance to its center. None unless the rows are at hand."""
        if self.origin.table is None or self.labels is None or self.centers is None:
            return None
        return self.measure.distances(self.origin.table.rows, self.labels, self.centers)

    @cached_property
    def sample_distances(self) -> Array | None:
        """The same for the rows of the origin's sample, if it has one."""
        sampled, sample = self.origin.sampled, self.origin.sample
        if sample is None or self.labels is None or self.centers is None:
            return None
        return self.measure.distances(sample, self.labels[sampled], self.centers)

    @property
    def far_beyond(self) -> float | None:
        if self.sample_distances is None or self.origin.sampled is None:
            return None
        return far_limit(self.sample_distances, self.origin.sampled, self.outliers)

    @property
    def model_remarks(self) -> list[str]:
        """Say so if the model would label some of the job's own rows differently.

        That takes a pass over the rows, so it is tested only where nothing else rules it out.
        """
        origin, parameters = self.origin, self.receipt.parameters
        if self.moves is not None:
            why = "they are tied, or within the tolerance"
        elif parameters.get("labelling") == "worker":
            why = "the pool labelled them approximately, under encryption"
        elif parameters.get("check") in ("sample", "traps"):
            why = "they are not with their nearest center, which this job's check can miss"
        else:
            return []
        rows = origin.sample if origin.table is None else origin.table.rows
        if not self.accepted or rows is None or self.labels is None or self.centers is None:
            return []
        labels = self.labels[origin.sampled] if origin.table is None else self.labels
        nearest = self.measure.nearest(rows, self.centers, usable_cores())
        differing = np.count_nonzero(nearest != labels)
        among = f"{differing:,} of {counted(len(rows), 'row')}"
        among += " in a sample" * (len(rows) < len(self.labels))
        return [f"`vericlust predict` would label {among} differently: {why}."] * bool(differing)

    def first_moves(self, count: int) -> list[tuple[str, int, int]]:
        """A few of an audit's wrong rows: the row's name, its cluster and the nearer one."""
        if self.moves is None or self.labels is None:
            return []
        rows, targets = (part[:count] for part in self.moves)
        return list(zip(self.origin.name_rows(rows), self.labels[rows], targets, strict=True))

    @property
    def findings(self) -> list[tuple[str, str]]:
        """Each finding's statement and caveat. The last round speaks for those checked alike."""
        alike: dict[tuple[str, bool, str], list[str]] = {}
        for each in self.receipt.findings:
            alike.setdefault((each.check, each.accepted, each.caveat), []).append(each.statement)
        told = []
        for (_, accepted, caveat), (*earlier, last) in alike.items():
            if accepted and earlier and self.receipt.kind == "meanshift":
                rounds = counted(len(earlier), "earlier round")
                earlier, last = [], f"{sentence(last)} The same check passed in {rounds}."
            told += [(statement, caveat) for statement in (*earlier, last)]
        return told

    @property
    def figures(self) -> dict[str, float]:
        """The few numbers of the summary that are worth a glance."""
        summary = self.receipt.summary
        return {
            name: summary[name]
            for name in ("inertia", "iterations", "bandwidth")
            if name in summary
        }

    @property
    def remarks(self) -> list[str]:
        """What else the user should know about an accepted result."""
        sizes = self.sizes
        remarks = []
        if 0 in sizes:
            remarks.append(
                f"Only {len(sizes) - sizes.count(0)} of {len(sizes)} clusters are occupied."
            )
        remarks += caveats_of(self.receipt)
        if self.outliers is not None and len(self.outliers):
            remarks.append(
                f"Far outliers, {counted(len(self.outliers), 'row')}, were not sent out. "
                "Each has the label of the nearest center, and is flagged as an outlier."
            )
        return remarks

    @property
    def headline(self) -> str:
        """The verdict in plain words."""
        if self.moves is not None and self.accepted:
            return "Accepted: this clustering has converged"
        if self.moves is not None:
            return "Rejected: this clustering has not converged"
        if not self.accepted:
            return "Rejected: no result passed the check, so none was released"
        if caught := sum(attempt.state == "rejected" for attempt in self.receipt.attempts):
            return f"Accepted, after the check caught {counted(caught, 'wrong result')}"
        return "Accepted: the result passed its check"
