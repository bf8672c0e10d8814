"""Lays a chain of trap rows among the data, and strips it from the result.

Real rows and real centers keep their order, with the traps slipped in at secret places. A full
shuffle would change which center wins a tie, and with that the result.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.params import ResultParams, sample_size
from vericlust_common.kmeans.problem import Objective, read_run
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.kmeans.statistics import EPSILON
from vericlust_common.kmeans.tickets import Ticket
from vericlust_common.kmeans.validation import LARGEST_VALUE
from vericlust_common.protocol import signing
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_common.shards import Shards
from vericlust_owner.kmeans.chain import Chain, chain

_DISTANCE = 2.1
"""From the middle of the data's box to the chain's, in box diagonals or, if the chain is longer,
in its lengths. More than one of these lies between the two, so no row ever crosses."""
_LENGTH = 0.35
"""In box diagonals. The centers of a longer chain wear out the worker's bounds on real rows as
they travel, and the rows of a shorter one are too close for its float32 screening."""
_ROUNDING_MARGIN = 64
_MOST_GROWTH = 2.0**20
"""How far traps may exceed a column's values before they would cost its sums precision."""


@dataclass(frozen=True)
class Traps:
    """The rows and centers that are hidden in a job, and the ticket that says how they must end."""

    ticket: Ticket
    rows: Array
    centers: Array
    """The upper cluster's start, and the lower one's."""

    @classmethod
    def design(cls, spec: KMeansSpec, job: Payload, secret: bytes) -> Traps:
        """Raises InputError if float64 cannot hold a working chain beside this data."""
        assert spec.theta is not None
        rng = np.random.default_rng(list(signing.derive_key(secret, "traps")))
        links = chain(spec.theta, sample_size(spec.alpha, spec.beta))
        real = Shards.of(job).whole()
        box = np.array([real.min(axis=0), real.max(axis=0)], np.float64)
        middle, half_span = _place(np.vstack([box, job.array("start")]), links, rng)
        rows = middle + np.outer(links.positions, half_span)
        centers = middle + np.outer(links.start, half_span)
        _require_precision(box, rows)

        trial = lloyd.fit(rows, centers, max_iter=spec.theta + 2)
        upper, lower = np.split(trial.labels, 2)
        if trial.iterations != spec.theta + 1 or upper.any() or not lower.all():
            raise InputError(
                f"rounding breaks traps of {spec.theta:,} iterations at this data's offset; "
                "lower theta, subtract the offset, or use the exact check"
            )
        clusters = rng.choice(spec.k + 2, 2, replace=False).tolist()
        total = len(real) + len(rows)
        ticket = Ticket(rng.bytes(32), total, spec.k + 2, len(rows), spec.theta, *clusters)
        return cls(ticket, rows, centers)

    def laid_in(self, job: Payload) -> Payload:
        """The job with the traps among its rows, its weights and its start."""
        positions = self.ticket.positions()
        weights = None
        if "weights" in job.blobs:
            weights = job.array("weights")
            weights = _slip_in(weights, positions, weights.max())
        start = _slip_in(job.array("start"), self._clusters, self.centers)
        rows = _slip_in(Shards.of(job).whole(), positions, self.rows)
        return Payload.of(None, rows=rows, start=start, weights=weights)

    @property
    def _clusters(self) -> Array:
        return np.array([self.ticket.upper_cluster, self.ticket.lower_cluster])

    def strip(self, objective: Objective, result: Payload, earlier: Array | None) -> Payload:
        """The result for the real rows. Raises MalformedError.

        `earlier` are the labels before the last pass, if the job has a cap.
        """
        shape = self.ticket.rows, self.ticket.clusters, objective.rows.shape[1]
        run = read_run(result, result.params_as(ResultParams), shape)
        real_clusters = np.delete(np.arange(self.ticket.clusters), self._clusters)
        renumbered = np.full(self.ticket.clusters, -1, np.int32)
        renumbered[real_clusters] = np.arange(len(real_clusters))
        labels, averaged = (
            renumbered[np.delete(each, self.ticket.positions())]
            for each in (run.labels, run.labels if run.converged or earlier is None else earlier)
        )
        if min(labels.min(), averaged.min()) < 0:
            raise MalformedError("it puts real rows into the clusters of the traps")
        means = objective.means(averaged, len(real_clusters))
        # A center that is its mean within rounding stays, to equal a run's without traps.
        returned = run.centers[real_clusters]
        stray = np.linalg.norm(returned - means.centers, axis=1) > means.tolerances
        centers = np.where(stray[:, None], means.centers, returned)
        summary = KMeansSummary(
            inertia=objective.inertia(labels, centers),
            iterations=run.iterations,
            converged=run.converged,
            occupied=int(np.count_nonzero(np.bincount(labels))),
        )
        return Payload.of(summary, labels=labels, centers=centers)


def _place(points: Array, links: Chain, rng: np.random.Generator) -> tuple[Array, Array]:
    """The middle of a chain that keeps clear of these points, and the way to its upper end."""
    low, high = points.min(axis=0), points.max(axis=0)
    extents = high - low
    if not extents.any():
        extents = np.abs(high) if high.any() else np.ones_like(high)
    # Each column moves in proportion to its extent, so a narrow one gets no huge values.
    shape = 2, len(extents)
    directions = extents / extents.max() * rng.uniform(0.5, 1, shape) * rng.choice([-1, 1], shape)
    along, away = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    # Far from the origin the chain grows, until its finest gap is well above rounding.
    diagonal = math.hypot(*extents)
    rounding = EPSILON * (math.hypot(*np.maximum(-low, high)) + _DISTANCE * diagonal)
    length = max(_LENGTH * diagonal, 2 * _ROUNDING_MARGIN * rounding / links.clearance)
    return (low + high) / 2 + _DISTANCE * max(diagonal, length) * away, length / 2 * along


def _require_precision(box: Array, traps: Array) -> None:
    tops, trap_tops = np.abs(box).max(axis=0), np.abs(traps).max(axis=0)
    if trap_tops.max() > LARGEST_VALUE or ((tops > 0) & (trap_tops > _MOST_GROWTH * tops)).any():
        raise InputError(
            "traps would have to lie so far from the rows that rounding could change the result; "
            "center and scale the data, start nearer to it, or use the exact check"
        )


def _slip_in(real: Array, positions: Array, extra: Array) -> Array:
    """A float64 copy of `real`, in order, with `extra` at these positions of the whole."""
    whole = np.empty((len(real) + len(positions), *real.shape[1:]))
    is_real = np.ones(len(whole), np.bool_)
    is_real[positions] = False
    whole[is_real], whole[positions] = real, extra
    return whole
