"""Fitting and checking on Letter, USPS and LiDAR."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import vericlust
import vericlust_owner.kmeans
import vericlust_verifier.kmeans
import vericlust_worker.kmeans
from benchmarks import datasets
from benchmarks.peers import SCIKIT_LEARN, Race
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show
from vericlust.jobs import Job
from vericlust_common.kinds import CheckContext, PlanContext
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.plans import Check, Send, TaskOutput


def measure(data: Path | None) -> Iterator[Row]:
    for dataset, k, target in [
        (datasets.letter(data), 50, 3),
        (datasets.usps(data), 10, 3),
        (datasets.usps(data), 50, 3),
    ]:
        yield from _fit_rows(Race(dataset, k), target, estimator_target=1.5)
    for k, target in (100, 5), (1000, 10):
        race = Race(datasets.lidar(data), k)
        yield from _fit_rows(race, target, estimator_target=8)
        yield _share(race, "Fixed-point test", race.test_seconds, 0.06)
        yield _share(race, "The whole `exact` check", _exact_check_seconds(race), 0.3)
    yield from _savings(race)


def _fit_rows(race: Race, target: float, estimator_target: float) -> Iterator[Row]:
    yield race.fit_row("Fit over the fastest peer, one thread", 1, target)
    yield race.fit_row("Fit over the fastest peer, two threads each", 2, 2.5)
    estimator = vericlust.KMeans(race.k, init=race.start, threads=1)
    ours = best_seconds(lambda: estimator.fit(race.rows), 3)
    peer, theirs = race.fastest(SCIKIT_LEARN)
    yield Row(
        measure="`vericlust.KMeans.fit`, with check and receipt, over scikit-learn",
        case=race.name,
        figure=theirs / ours,
        target=estimator_target,
        detail=f"{show(ours)}; {peer} {show(theirs)}",
    )
    yield race.argmin_row()


def _share(race: Race, what: str, seconds: float, target: float) -> Row:
    peer, theirs = race.fastest(SCIKIT_LEARN)
    return Row(
        measure=f"{what}, as a share of scikit-learn's fit",
        case=race.name,
        figure=100 * seconds / theirs,
        unit="%",
        target=target,
        bound="at most",
        detail=f"{show(seconds)}; {peer} {show(theirs)}",
    )


def _exact_check_seconds(race: Race) -> float:
    """The verifier's time on the claim that the owner makes of an honest result."""
    secret, owner = bytes(32), vericlust_owner.kmeans
    job = owner.admit(Job(KMeansSpec(k=race.k), race.rows, race.start).request()).job
    plan = owner.plan(job, PlanContext(secret))
    send = next(plan)
    assert isinstance(send, Send)
    step = plan.send([TaskOutput(0, vericlust_worker.kmeans.compute(send.tasks[0]))])
    assert isinstance(step, Check)
    check = partial(vericlust_verifier.kmeans.check, step.claims[0], CheckContext(secret))
    assert check().finding.accepted
    return best_seconds(check, 3)


def _savings(race: Race) -> Iterator[Row]:
    brute = race.search_seconds("brute")
    for name, seconds, target in [
        ("Voronoi neighbors", race.search_seconds("voronoi"), 80),
        ("triangle pruning, the default", race.search_seconds("triangle"), None),
    ]:
        yield Row(
            measure="Time saved over brute force",
            case=f"{race.name}, {name}",
            figure=100 * (1 - seconds / brute),
            unit="%",
            target=target,
            detail=f"{show(seconds)}; brute force {show(brute)}",
        )
