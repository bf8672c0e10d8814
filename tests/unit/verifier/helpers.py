"""Runs one k-means attempt on the services' own functions, and lets a test alter the result."""

from dataclasses import dataclass

import msgspec
import numpy as np

from vericlust_common.kinds import CheckContext
from vericlust_common.kmeans.params import ResultParams
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_owner import kmeans as owner
from vericlust_owner.kmeans.exchange import Exchange
from vericlust_verifier.kmeans.claims import examine_claim
from vericlust_worker.cheating import Cheater

CHECKS = {
    "exact": {},
    "replay": {"check": "replay"},
    "sample": {"check": "sample", "alpha": 0.999, "beta": 0.98},
    "traps": {"check": "traps", "theta": 10},
    "steps": {"check": "steps", "max_iter": 12},
}


def column(*values):
    return np.array(values, np.float64)[:, None]


def cloud(rows=1500, columns=2, seed=0):
    """Without real clusters, so that a run takes dozens of iterations."""
    return np.random.default_rng(seed).normal(size=(rows, columns))


@dataclass
class Ending:
    finding: Finding
    released: Payload | None

    @property
    def accepted(self):
        return self.released is not None

    @property
    def labels(self):
        return self.released.array("labels", "int32")

    @property
    def centers(self):
        return self.released.array("centers", "float64")

    @property
    def summary(self):
        return self.released.params_as(KMeansSummary)


class Attempt:
    def __init__(self, rows, k=8, *, start=None, weights=None, secret=0, **parameters):
        spec = KMeansSpec(k=k, **parameters)
        admitted = owner.admit(Payload.of(spec, rows=rows, start=start, weights=weights))
        self.job = owner.prepare(admitted.job, lambda: None)
        self.context = CheckContext(secret.to_bytes(32))
        self.exchange = Exchange(self.job, self.context.secret)
        self.send = self.exchange.send

    def compute(self, cheat=None, seed=0):
        pool = Cheater([cheat] if cheat else [], seed=seed)
        return [pool.compute("kmeans", task) for task in self.send.tasks]

    def settle(self, results, seed=0):
        rng = None if seed is None else np.random.default_rng(seed)
        finding = examine_claim(self.exchange.claim(results), self.context, rng)
        return Ending(
            finding, self.exchange.release(results, finding) if finding.accepted else None
        )

    def run(self, cheat=None, seed=0):
        return self.settle(self.compute(cheat, seed), seed)


def altered(result, params=None, **blobs):
    reported = msgspec.structs.replace(result.params_as(ResultParams), **(params or {}))
    return Payload.of(reported, **{**result.blobs, **blobs})
