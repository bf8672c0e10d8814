"""Fitting and starting on embeddings, against SuperKMeans and faiss."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from superkmeans import SuperKMeans
from threadpoolctl import threadpool_limits

import vericlust
from benchmarks import datasets
from benchmarks.peers import Race
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.seeding import choose_start
from vericlust_common.kmeans.statistics import inertia


def measure(data: Path | None) -> Iterator[Row]:
    wordnet, mbert = datasets.wordnet(data), datasets.mbert(data)
    for dataset, k, iterations in (wordnet, 1024, 20), (wordnet, 4096, 10), (mbert, 1024, 10):
        race = Race(dataset, k, iterations)
        yield from _fit_rows(race)
        yield from _start_rows(race)


def _fit_rows(race: Race) -> Iterator[Row]:
    def row(measure: str, ours: float, peer: str, theirs: float, target: float) -> Row:
        case = f"{race.name}, {race.max_iter} iterations"
        detail = f"{show(ours)}; {peer} {show(theirs)}"
        return Row(measure=measure, case=case, figure=theirs / ours, target=target, detail=detail)

    fit = partial(lloyd.fit, race.rows, race.start, max_iter=race.max_iter)
    for threads, name in (2, "two threads each"), (1, "one thread"):
        ours = best_seconds(partial(fit, threads=threads), 2)
        for mode, target in ("rabitq", 1), ("f32", 3):
            theirs = _flat_seconds(race, mode, threads)
            yield row(f"Fit over SuperKMeans `{mode}`, {name}", ours, mode, theirs, target)
    estimator = vericlust.KMeans(race.k, init=race.start, max_iter=race.max_iter, threads=1)
    ours = best_seconds(lambda: estimator.fit(race.rows), 2)
    checked = "`vericlust.KMeans.fit`, with check and receipt, over"
    yield row(f"{checked} SuperKMeans `f32`", ours, "f32", theirs, 2.3)
    yield row(f"{checked} faiss", ours, "faiss", race.seconds("faiss", 1), 4.5)


def _flat_seconds(race: Race, mode: str, threads: int) -> float:
    """On all rows, for as many iterations as ours. It draws its own random start."""
    options = {"iters": race.max_iter, "sampling_fraction": 1.0, "early_termination": False}
    return _train(race, threads, hierarchical=False, quantizer=mode, **options)[0]


def _train(race: Race, threads: int, **options: Any) -> tuple[float, datasets.Matrix]:
    """The better time of two runs, and the centers."""
    runs = []
    for _ in range(2):
        peer = SuperKMeans(race.k, race.rows.shape[1], n_threads=threads, **options)
        with threadpool_limits(threads):
            began = time.perf_counter()
            centers = peer.train(race.rows)
        runs.append(time.perf_counter() - began)
    return min(runs), centers


def _start_rows(race: Race) -> Iterator[Row]:
    rows, choose = race.rows, partial(choose_start, race.rows, race.k, 0)
    start, choosing = choose(), best_seconds(choose, 3)
    one = best_seconds(lambda: lloyd.fit(rows, start, max_iter=race.max_iter)) / race.max_iter
    yield Row(
        measure="Choosing the start, in iterations",
        case=race.name,
        figure=choosing / one,
        unit="",
        target=2,
        bound="at most",
        detail=f"{show(choosing)}; an iteration {show(one)}",
    )

    def cost(centers: datasets.Matrix) -> float:
        return inertia(rows, lloyd.assign(rows, centers), centers)

    theirs, centers = _train(race, 1, hierarchical=True)
    wanted, reached, iterations, fitting = cost(centers), cost(start), 0, 0.0
    while reached > wanted and iterations < 20:
        fit = partial(lloyd.fit, rows, start, max_iter=(iterations := iterations + 1))
        reached, fitting = cost(fit().centers), best_seconds(fit)
    yield Row(
        measure="Reaching the inertia of SuperKMeans's two-level mode, over that mode",
        case=race.name,
        figure=theirs / (choosing + fitting) if reached <= wanted else 0,
        target=1,
        detail=f"{reached:,.0f} in {show(choosing + fitting)}, by the start and {iterations} "
        f"iteration{'s' * (iterations != 1)}; SuperKMeans {wanted:,.0f} in {show(theirs)}",
    )
