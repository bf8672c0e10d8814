"""Runs one k-means attempt on the services' own functions, and lets a test alter the result."""

from dataclasses import dataclass

import msgspec
import numpy as np

from vericlust.jobs import Job
from vericlust_common.kinds import CheckContext, PlanContext
from vericlust_common.kmeans.params import ResultParams, TaskParams
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.plans import TaskOutput
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_drills.experiments.trials import SeededEmbedded
from vericlust_owner import kmeans as owner
from vericlust_owner.kmeans.exchange import Exchange
from vericlust_verifier.kmeans import check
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
        self.send = next(self._plan())

    @property
    def exchange(self):
        exchange = Exchange(self.job, self.context.secret)
        exchange._ticket = ticket_of(self.send)
        return exchange

    def compute(self, cheat=None, seed=0):
        pool = Cheater([cheat] if cheat else [], seed=seed)
        return [pool.compute("kmeans", task) for task in self.send.tasks]

    def settle(self, results, seed=0):
        """Give the results to a new plan for the job, whose ticket replaces the first plan's."""
        rng, plan = None if seed is None else np.random.default_rng(seed), self._plan()
        tickets = {ticket_of(self.send): ticket_of(next(plan))}
        outputs = []
        for index, result in enumerate(results):
            ticket = result.params_as(ResultParams).ticket
            outputs.append(
                TaskOutput(index, altered(result, {"ticket": tickets.get(ticket, ticket)}))
            )
        checked = [check(claim, self.context, rng) for claim in plan.send(outputs).claims]
        for each in checked:
            if not each.finding.accepted:
                return Ending(each.finding, None)
        try:
            plan.send([each._replace(verdict=each.finding) for each in checked])
        except StopIteration as stop:
            return Ending((stop.value.verdicts or [checked[0].finding])[0], stop.value.result)
        raise AssertionError("the plan did not end")

    def _plan(self):
        return owner.plan(self.job, PlanContext(self.context.secret))

    def run(self, cheat=None, seed=0):
        return self.settle(self.compute(cheat, seed), seed)


def altered(result, params=None, **blobs):
    reported = msgspec.structs.replace(result.params_as(ResultParams), **(params or {}))
    return Payload.of(reported, **{**result.blobs, **blobs})


def ticket_of(send):
    return send.tasks[0].params_as(TaskParams).ticket


def run_job(rows, pools, k=8, *, start=None, weights=None, draw=0, **parameters):
    """The outcome in embedded mode. A pool is a handler, or the text of a cheat."""
    handlers = {
        name: Cheater([pool], seed=draw) if isinstance(pool, str) else pool
        for name, pool in pools.items()
    }
    job = Job(KMeansSpec(k=k, **parameters), rows, start, weights)
    return SeededEmbedded(handlers, np.random.default_rng(draw)).run(job)
