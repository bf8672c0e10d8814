"""One attempt as the services would run it, without messages, and with seeded randomness."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from vericlust_common.errors import MalformedError
from vericlust_common.kinds import Check, Context, Done, Finding, Send
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.payloads import Payload
from vericlust_drills.experiments.samples import Sample
from vericlust_owner import kmeans as owner
from vericlust_verifier import kmeans as verifier

T = TypeVar("T")
Record = dict[str, Any]
"""One line of an experiment's CSV file."""

_Z_95 = 1.959964


@dataclass(frozen=True)
class Trial:
    job: Payload
    context: Context
    send: Send

    @classmethod
    def plan(cls, spec: KMeansSpec, sample: Sample, rng: Generator) -> "Trial":
        """Raises InputError."""
        request = Payload.of(spec, rows=sample.rows, start=sample.start, weights=sample.weights)
        job, context = owner.admit(request), Context(rng.bytes(32))
        return cls(job, context, owner.plan(job, context))

    def claim(self, results: list[Payload]) -> Check:
        """Raises MalformedError."""
        step = owner.advance(self.send.state, results)
        assert isinstance(step, Check)
        return step

    def verify(self, check: Check, rng: Generator) -> Finding:
        """Raises MalformedError."""
        return verifier.check(check.claim, self.context, rng)

    def settle(self, results: list[Payload], rng: Generator) -> Payload | None:
        """What the owner releases, or None if the results are rejected."""
        sizes = (sum(blob.read().nbytes for blob in each.blobs.values()) for each in results)
        if max(sizes) > self.send.result_bytes:
            return None
        try:
            check = self.claim(results)
            finding = self.verify(check, rng)
            step = owner.advance(check.state, finding) if finding.accepted else None
        except MalformedError:
            return None
        return step.result if isinstance(step, Done) else None


def seeded(*path: int | float | str) -> Generator:
    """Randomness of one place in a grid, which stays the same when others come or go."""
    return np.random.default_rng(list(repr(path).encode()))


def timed(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The outcome, and the processor's milliseconds."""
    begin = time.process_time()
    return work(*arguments), 1000 * (time.process_time() - begin)


def rate(caught: int, trials: int) -> Record:
    """The share of trials that were rejected, with Wilson's 95% interval."""
    share, pull = caught / max(trials, 1), _Z_95**2 / max(trials, 1)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    bounds = {"rate": share, "rate_low": max(0.0, low), "rate_high": min(1.0, high)}
    return {
        "trials": trials,
        "rejected": caught,
        **{name: round(value, 5) if trials else None for name, value in bounds.items()},
    }
