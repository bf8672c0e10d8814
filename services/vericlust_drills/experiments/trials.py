"""One attempt as the services would run it, without messages, and with seeded randomness."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.stats import binomtest

from vericlust_common.errors import MalformedError
from vericlust_common.kinds import CheckContext
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.plans import Send
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_drills.experiments.samples import Sample
from vericlust_owner import kmeans as owner
from vericlust_owner.kmeans.exchange import Exchange
from vericlust_verifier.kmeans import check

T = TypeVar("T")
Record = dict[str, Any]
"""One line of an experiment's CSV file."""


@dataclass(frozen=True)
class Trial:
    """A job's exchange, which an experiment can answer and have checked any number of times."""

    job: Payload
    secret: bytes
    exchange: Exchange

    @classmethod
    def plan(cls, spec: KMeansSpec, sample: Sample, rng: Generator) -> "Trial":
        """Raises InputError."""
        request = Payload.of(spec, rows=sample.rows, start=sample.start, weights=sample.weights)
        job, secret = owner.prepare(owner.admit(request).job, lambda: None), rng.bytes(32)
        return cls(job, secret, Exchange(job, secret))

    @property
    def send(self) -> Send:
        return self.exchange.send

    def claim(self, results: list[Payload]) -> Payload:
        """Raises MalformedError."""
        return self.exchange.claim(results)

    def verify(self, claim: Payload, rng: Generator) -> Finding:
        """Raises MalformedError."""
        return check(claim, CheckContext(self.secret), rng).finding

    def settle(self, results: list[Payload], rng: Generator) -> Payload | None:
        """What the owner releases, or None if the results are rejected."""
        sizes = (sum(blob.read().nbytes for blob in each.blobs.values()) for each in results)
        if max(sizes) > self.send.result_bytes:
            return None
        try:
            finding = self.verify(self.claim(results), rng)
            return self.exchange.release(results, finding) if finding.accepted else None
        except MalformedError:
            return None


def seeded(*path: int | float | str) -> Generator:
    """Randomness of one place in a grid, which stays the same when others come or go."""
    return np.random.default_rng(list(repr(path).encode()))


def timed(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The outcome, and the processor's milliseconds."""
    begin = time.process_time()
    return work(*arguments), 1000 * (time.process_time() - begin)


def rate(caught: int, trials: int) -> Record:
    """The share of trials that were rejected, with Wilson's 95% interval."""
    shares: Record = dict.fromkeys(["rate", "rate_low", "rate_high"])
    if trials:
        interval = binomtest(caught, trials).proportion_ci(method="wilson")
        values = (caught / trials, *interval)
        shares = {name: round(float(each), 5) for name, each in zip(shares, values, strict=True)}
    return {"trials": trials, "rejected": caught, **shares}
