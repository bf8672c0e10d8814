"""Choosing k: a sweep's speed, how often `auto` is right, and how steady the default is."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import sklearn.cluster
from sklearn.metrics import adjusted_rand_score, silhouette_score
from threadpoolctl import threadpool_limits

import vericlust
from benchmarks.datasets import Dataset, Matrix
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show
from vericlust.reading import read_table

_CANDIDATES, _STARTS = range(2, 11), 10
_SHAPES = {"hepta": 7, "tetra": 4, "s1": 15, "r15": 15}
_SEEDS, _GENERATED = 5, 20
_RIGHT = "Runs in which `-k auto` is right"


def measure(data: Path | None) -> Iterator[Row]:
    table = _credit_cards(data)
    for threads in 1, 2:
        yield _speed(table, threads)
    for n_init in 1, "auto":
        yield _steadiness(table, n_init)
    for name, k in _SHAPES.items():
        if data and (path := data / "shapes" / f"{name}.data").exists():
            cases = [(np.loadtxt(path), k)] * _SEEDS
            yield _share_right(f"{name}, k={k}", cases, target=100)
    random = np.random.default_rng(0)
    yield _share_right("generated clusters", (_clusters(random) for _ in range(_GENERATED)))
    for name, draw in ("uniform noise", random.uniform), ("one Gaussian", random.normal):
        clouds = ((_cloud(random, draw), None) for _ in range(_GENERATED))
        yield _share_right(f"{name}: no k", clouds, target=100)


def _speed(table: Dataset, threads: int) -> Row:
    ours = partial(vericlust.choose_k, table.rows, _CANDIDATES, n_init=_STARTS, threads=threads)
    with threadpool_limits(threads):
        seconds = best_seconds(ours, 3)
        theirs = best_seconds(partial(_sweep_in_scikit_learn, table.rows), 2)
        fits = best_seconds(lambda: [_fits(table.rows, k) for k in _CANDIDATES], 2)
    return Row(
        measure="A sweep of 2 to 10 with its scores, over scikit-learn",
        case=f"{table.name}, {'one thread' if threads == 1 else 'two threads each'}",
        figure=theirs / seconds,
        target=3,
        detail=f"{show(seconds)}; scikit-learn {show(theirs)}, of which fits {show(fits)}",
    )


def _fits(rows: Matrix, k: int) -> list[sklearn.cluster.KMeans]:
    return [sklearn.cluster.KMeans(k, random_state=seed).fit(rows) for seed in range(_STARTS)]


def _sweep_in_scikit_learn(rows: Matrix) -> None:
    for k in _CANDIDATES:
        best, *others = sorted(_fits(rows, k), key=lambda fit: fit.inertia_)
        silhouette_score(rows, best.labels_)
        for other in others:
            adjusted_rand_score(best.labels_, other.labels_)


def _steadiness(table: Dataset, n_init: int | str) -> Row:
    def labels(k: int, seed: int) -> Matrix:
        auto = vericlust.auto_n_init(vericlust.KMeansSpec(k=k), table.rows.shape)
        spec = vericlust.KMeansSpec(k=k, seed=seed, n_init=auto if n_init == "auto" else n_init)
        return vericlust.run(vericlust.Job(spec, table.rows)).labels

    means = []
    for k in range(3, 11):
        pairs = combinations([labels(k, seed) for seed in range(10)], 2)
        means.append(np.mean([adjusted_rand_score(*pair) for pair in pairs]))
    return Row(
        measure="Adjusted Rand index between ten seeds, mean over k from 3 to 10",
        case=f"{table.name}, `--n-init {n_init}`",
        figure=float(np.mean(means)),
        unit="",
        detail=f"{min(means):.2f} to {max(means):.2f}, by k",
    )


def _share_right(
    case: str, sets: Iterable[tuple[Matrix, int | None]], target: float | None = None
) -> Row:
    """Each set has its true k, or None if no k should stand out."""
    right = []
    for seed, (rows, k) in enumerate(sets):
        choice = vericlust.choose_k(rows, seed=seed).choice
        right.append((choice.k if choice.stands_out else None) == k)
    return Row(
        measure=_RIGHT,
        case=case,
        figure=100 * float(np.mean(right)),
        unit="%",
        target=target,
        detail=f"{sum(right)} of {len(right)}",
    )


def _clusters(random: np.random.Generator) -> tuple[Matrix, int]:
    """2 to 30 stretched Gaussians of 50 to 200 rows, at least 7 apart, in 2 to 32 columns."""
    k, columns = int(random.integers(2, 31)), int(2 ** random.uniform(1, 5))
    centers, spread = [np.zeros(columns)], 1.0
    while len(centers) < k:
        center, spread = random.normal(scale=spread, size=columns), spread * 1.002
        if np.linalg.norm(centers - center, axis=1).min() >= 7:
            centers.append(center)
    parts = [
        random.normal(
            center, random.uniform(0.6, 1.3, columns), (random.integers(50, 201), columns)
        )
        for center in centers
    ]
    return np.vstack(parts), k


def _cloud(random: np.random.Generator, draw: Callable[..., Matrix]) -> Matrix:
    """50 to 5,000 rows in 1 to 32 columns of unequal spread."""
    shape = int(50 * 100 ** random.random()), int(2 ** random.uniform(0, 5))
    return draw(size=shape) * random.uniform(0.2, 1, shape[1])


def _credit_cards(data: Path | None) -> Dataset:
    if data and (path := data / "tables" / "credit-cards.csv").exists():
        return Dataset("Credit cards", read_table(path, missing="median", scale="standard").rows)
    rows = np.random.default_rng(0).lognormal(size=(8950, 17))
    return Dataset("Credit cards stand-in", rows / rows.std(axis=0))
