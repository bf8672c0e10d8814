"""Small random scenarios, in each of which the drills' invariants must hold.

Each has one honest pool that every job may use, and whose faults end. Its checks catch every
cheat. So a job that is lost, or a result that is wrong, is the scheduler's fault.
"""

from collections.abc import Iterable, Iterator
from random import Random
from typing import Any, NamedTuple

import msgspec

from vericlust_drills.drills.expectation import Expectation
from vericlust_drills.drills.judge import invariants
from vericlust_drills.drills.record import Record
from vericlust_drills.simulation import runner
from vericlust_drills.simulation.costs import CostBook
from vericlust_drills.simulation.scenario import FAULTS, Simulation

_Table = dict[str, Any]
_HONEST = "home"
_HABITS = ["flip-labels", "flip-labels", "slow:seconds=2", "slow:seconds=12", "hang", "crash"]
_TRIGGERS = [
    "task.started", "task.finished", "check.started", "check.finished", "attempt.started",
    "attempt.rejected", "task.lost", "job.progress",
]  # fmt: skip


class Trial(NamedTuple):
    """One random scenario's record, and the invariants that did not hold in it."""

    record: Record
    failures: list[Expectation]


def try_random(seeds: Iterable[int]) -> Iterator[Trial]:
    """Simulate the scenario of each seed. Nothing is measured, so every machine gets the same."""
    for seed in seeds:
        scenario = random_scenario(seed)
        record = runner.run(scenario, CostBook().assumptions(scenario))
        yield Trial(record, [each for each in invariants(record) if not each.held])


def random_scenario(seed: int) -> Simulation:
    rng = Random(seed)
    pools = [_pool(rng, name) for name in (_HONEST, *"abc"[: rng.randint(0, 3)])]
    names = [pool["name"] for pool in pools]
    faults = [_fault(rng, names) for _ in range(rng.randint(0, 4))]
    struck = {fault["target"].partition("-")[0] for fault in faults}
    if struck & {_HONEST, "any"} or pools[0].keys() & {"preempt_every", "autoscale"}:
        # While it is away, a pool that fails every task would rightly use up a job's attempts.
        for pool in pools[1:]:
            pool["probability"] = min(pool.get("probability", 1), 0.5)
    document = {
        "name": f"random-{seed}",
        "description": f"The random scenario of seed {seed}.",
        "seed": seed,
        "time_limit": 3600,
        "verifiers": rng.randint(1, 3),
        "verifier": {"slots": rng.randint(1, 2)},
        "owner": {
            "lease_seconds": rng.choice([2, 4, 8]),
            "task_seconds": rng.choice([10, 20]),
            "stall_seconds": rng.choice([2, 5]),
            "rest_seconds": rng.choice([1, 10]),
            "max_running": rng.choice([1, 2, 4, 256]),
        },
        "costs": _costs(rng),
        "pools": pools,
        "jobs": [_batch(rng, names) for _ in range(rng.randint(1, 3))],
        "faults": faults,
    }
    return msgspec.convert(document, Simulation)


def _costs(rng: Random) -> _Table:
    owner = rng.choice([1e-4, 1e-3, 1e-2])
    return {
        "owner_job": 3 * owner,
        "owner_small_job": 2 * owner,
        "owner_task": owner,
        "owner_message": owner / 10,
        "task_delay": rng.choice([0, 0.002, 0.05]),
        "transfer_delay": rng.choice([0, 0.005]),
        "bandwidth": rng.choice([5, 500]),
        "startup": rng.choice([0.2, 1, 3]),
        "warm_up": rng.choice([0, 0.3]),
    }


def _pool(rng: Random, name: str) -> _Table:
    pool: _Table = {
        "name": name,
        "workers": rng.randint(1, 3),
        "slots": rng.randint(1, 2),
        "speed": rng.choice([0.5, 1, 2]),
        "grace": rng.choice([0, 1, 25]),
    }
    if rng.random() < 0.15:
        scale = {"max_workers": pool["workers"], "interval": 1, "linger": rng.choice([0, 3])}
        pool |= {"workers": 0, "autoscale": scale}
    if name != _HONEST and rng.random() < 0.75:
        pool |= {"cheats": rng.sample(_HABITS, rng.randint(1, 2))}
        pool |= {"probability": rng.choice([0.1, 0.5, 1])}
        if rng.random() < 0.5:
            pool["readmit_after"] = rng.choice([0, 1, 5])
    if rng.random() < 0.25:
        # The honest pool's machines must often outlive a job.
        life = rng.choice([20, 60] if name == _HONEST else [5, 20])
        pool |= {"preempt_every": life, "notice": rng.choice([0, 0.5, 3])}
    return pool


def _batch(rng: Random, pools: list[str]) -> _Table:
    plans: list[_Table] = [{"check": "sample"}, {"check": "exact"}, {"shards": rng.randint(2, 6)}]
    barred = [name for name in pools[1:] if rng.random() < 0.2]
    placement = rng.choice([{"avoid_pools": barred}, {"pools": sorted({*pools} - {*barred})}])
    return {
        "count": rng.randint(1, 4),
        "at_once": rng.randint(1, 4),
        "rows": rng.choice([100, 20_000]),
        "spec": {"kind": "kmeans", "k": 8, **rng.choice(plans)},
        "options": {"max_attempts": 100, "priority": rng.choice(["low", "high"]), **placement},
        "forbidden": barred,
        "costs": {
            "compute": rng.choice([0.01, 1, 3]),
            "check": rng.choice([0.001, 0.2, 1]),
            "plan": rng.choice([0, 0.01, 0.5]),
            "passes": rng.randint(1, 5),
            "variation": rng.choice([0, 0.3]),
            "caught": 1,
        },
    }


def _fault(rng: Random, pools: list[str]) -> _Table:
    action, pool = rng.choice([*FAULTS, "kill", "kill"]), rng.choice(pools)
    targets = ["owner", "verifier", pool]
    match action:
        case "kill" | "terminate" | "freeze":
            targets += ["redis", "any", "verifier-1", f"{pool}-1"]
        case "wipe" | "fill":
            targets = ["redis"]
        case "join":
            targets = ["verifier", pool]
    fault: _Table = {"do": action, "target": rng.choice(targets), "at": rng.uniform(0, 3)}
    if rng.random() < 0.5:
        fault |= {"at": 0, "on": rng.choice(_TRIGGERS)}
    if action not in ("join", "wipe"):
        fault["for"] = rng.choice([0.1, 1, 3, 10])
    if action in ("throttle", "duplicate", "corrupt"):
        fault["share"] = rng.choice([0.3, 1])
    if action != "join" and rng.random() < 0.2:
        fault["every"] = fault.get("for", 0) + rng.choice([20, 40])
    return fault
