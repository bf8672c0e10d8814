"""What traps catch, what they cost, and that they leave the real result alone."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.params import ResultParams
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_drills.experiments.grids import TrapsGrid
from vericlust_drills.experiments.records import Record, rate
from vericlust_drills.experiments.samples import Source
from vericlust_drills.experiments.trials import ManualAttempt, Trial, seeded, timed
from vericlust_worker.handler import handle_honestly
from vericlust_worker.kmeans import Task, compute


def measure(grid: TrapsGrid, source: Source) -> Iterator[Record]:
    for wanted, number in itertools.product(grid.thetas, range(grid.trials)):
        rng = seeded(grid.seed, source.name, number)
        sample = source.draw(rng)
        spec = KMeansSpec(k=sample.k, seed=int(rng.integers(2**32)))
        plain = ManualAttempt(spec, sample, rng).task
        expected = compute(plain)
        natural = expected.params_as(ResultParams).iterations
        theta = natural if wanted == "natural" else wanted
        spec = KMeansSpec(k=spec.k, seed=spec.seed, check="traps", theta=theta)
        released = Trial(spec, sample).run(handle_honestly, rng).released
        attempt = ManualAttempt(spec, sample, rng)
        trapped = attempt.task
        claim = attempt.claim(compute(trapped))
        plain_ms, trapped_ms = np.min(
            [[timed(compute, task)[1] for task in (plain, trapped)] for _ in range(grid.timings)],
            axis=0,
        )
        check_ms = min(timed(attempt.check, claim, rng)[1] for _ in range(10 * grid.timings))
        stops = theta - 1 if grid.every_stop else 0
        rows = len(sample.rows.read())
        yield {
            "data": source.name,
            "rows": rows,
            "natural_iterations": natural,
            "theta": theta,
            "honest_accepted": released is not None,
            "result_unchanged": released is not None
            and all(
                np.array_equal(released.array(name), expected.array(name))
                for name in ("labels", "centers")
            ),
            **rate(_stops_caught(attempt, stops, rng), stops),
            "extra_rows": round(len(trapped.array("rows")) / rows - 1, 5),
            "extra_time": round(float(trapped_ms / max(plain_ms, 1e-3)) - 1, 4),
            "compute_ms": round(float(plain_ms), 3),
            "check_ms": round(check_ms, 4),
        }


def _stops_caught(attempt: ManualAttempt, stops: int, rng: Generator) -> int:
    """How many of the results after 1, 2, ... `stops` iterations the verifier rejects."""
    if not stops:
        return 0
    task = Task.open(attempt.task)
    run, caught = task.run(), 0
    assert run.path
    for done in range(1, stops + 1):
        # The check of traps reads only the labels.
        labels = run.path.applied_to(None, len(run.labels), done)
        stopped = task.answer(Run(labels, run.centers, done, converged=True))
        caught += not attempt.check(attempt.claim(stopped), rng).accepted
    return caught
