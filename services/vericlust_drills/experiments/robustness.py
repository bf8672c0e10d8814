"""Whether a check catches a result with a share beta of right labels as often as alpha says.

The honest run is computed once for each point. A trial repeats only what is random in it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from numpy.random import Generator

from vericlust_common.kmeans.params import sample_size
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.kmeans.tickets import Ticket
from vericlust_common.protocol.payloads import Blob
from vericlust_drills.experiments.grids import RobustnessGrid
from vericlust_drills.experiments.records import Record, rate
from vericlust_drills.experiments.samples import Source
from vericlust_drills.experiments.trials import ManualAttempt, seeded
from vericlust_verifier.kmeans.cases import Case, Rejection
from vericlust_verifier.kmeans.sample import require_sample
from vericlust_worker.kmeans import Task
from vericlust_worker.kmeans.cheats.tampering import flipped


def measure(grid: RobustnessGrid, source: Source) -> Iterator[Record]:
    for check, alpha, beta in itertools.product(grid.checks, grid.alphas, grid.betas):
        rng = seeded(grid.seed, source.name, check, alpha, beta)
        sample = source.draw(rng)
        # The shortest chain, so that there are no more traps than alpha and beta call for.
        theta = 1 if check == "traps" else None
        spec = KMeansSpec(
            k=sample.k, seed=grid.seed, check=check, alpha=alpha, beta=beta, theta=theta
        )
        count = _flips_under_traps if check == "traps" else _samples_of_flips
        caught, checked, wrong_share = count(ManualAttempt(spec, sample, rng), 1 - beta, grid, rng)
        yield {
            "data": source.name,
            "check": check,
            "alpha": alpha,
            "beta": beta,
            "checked_rows": checked,
            "wrong_share": round(wrong_share, 5),
            **rate(caught, grid.trials),
        }


def _samples_of_flips(
    attempt: ManualAttempt, share: float, grid: RobustnessGrid, rng: Generator
) -> tuple[int, int, float]:
    """One altered result, and a fresh sample for each trial. The guards get no credit."""
    task, spec = Task.open(attempt.task), attempt.job.params_as(KMeansSpec)
    run = task.run()
    labels = flipped(run.labels, spec.k, share, rng)
    run = replace(run, labels=labels, centers=task.objective.update(labels, run.centers))
    case, caught = Case(spec, task.objective, task.start, run, rng), 0
    for _ in range(grid.trials):
        try:
            require_sample(case)
        except Rejection:
            caught += 1
    wrong = case.labelling.misplaced(run.centers, None, "auto").rows
    return caught, sample_size(spec.alpha, spec.beta), len(wrong) / len(labels)


def _flips_under_traps(
    attempt: ManualAttempt, share: float, grid: RobustnessGrid, rng: Generator
) -> tuple[int, int, float]:
    """One set of traps, and fresh flips for each trial. The owner's own tests get no credit."""
    task = Task.open(attempt.task)
    run = task.run()
    honest, caught = attempt.claim(task.answer(run)), 0
    for _ in range(grid.trials):
        labels = Blob(flipped(run.labels, len(run.centers), share, rng))
        altered = replace(honest, blobs={"labels": labels})
        caught += not attempt.check(altered, rng).accepted
    return caught, Ticket.unseal(attempt.secret, task.terms.ticket).traps, share
