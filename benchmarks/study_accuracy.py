"""How often a study is right, and how little it tells of a lone row, on the plaintext twin.

python -m benchmarks.study_accuracy [--data DIR] [SWEEP ...]
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.encrypted_data import Labelled, large, shape
from benchmarks.study_data import blobs, score, shaped_blobs, without_clusters
from benchmarks.study_lone_row import AIMS, advantage, allowed_advantage
from vericlust.studies.search import rows_needed
from vericlust_common.study.privacy import Budget

SEEDS = range(10_000, 10_100)
"""The search was tuned on seeds below 1,000 only."""


def tally(
    name: str,
    sets: Iterable[Labelled],
    ranges: tuple[float, float] | None = None,
    listed: bool = True,
) -> Iterator[str]:
    """A line for each set with the wrong count, and one for them all."""
    outcomes, scores, start = Counter(), [], time.process_time()
    for seed, each in enumerate(sets, SEEDS.start):
        scores.append(result := score(each, seed, ranges=ranges))
        outcome = {each.clusters: "exact", 0: "refused"}.get(result.found, "wrong")
        outcomes[outcome] += 1
        if outcome == "wrong" and listed:
            yield f"  {each.name}: found {result.found}, {result.right:.1%} of rows right"
    right = min((each.right for each in scores if each.modes), default=0)
    dusts = [each.dusts for each in scores]
    yield (
        f"{name}: of {len(scores)}, {outcomes['exact']} exact, {outcomes['refused']} refused, "
        f"{outcomes['wrong']} wrong; at least {right:.2%} of rows right; {np.mean(dusts):.0f} "
        f"dusts (at most {max(dusts)}); at most {max(each.dust_blocks for each in scores):,.0f} "
        f"dust-blocks; {(time.process_time() - start) / len(scores):.2f} s each"
    )


def even(data: Path | None) -> Iterator[str]:
    yield from tally("blobs", map(blobs, SEEDS))


def hard(data: Path | None) -> Iterator[str]:
    yield from tally("crowded, smallest 1,000", (blobs(s, True, smallest=1000) for s in SEEDS))
    yield from tally("not Gaussian", map(shaped_blobs, SEEDS[:60]))


def noise(data: Path | None) -> Iterator[str]:
    for kind in "Gaussian", "uniform", "correlated", "skewed":
        yield from tally(kind, (without_clusters(seed, kind) for seed in SEEDS[:30]))


def few(data: Path | None) -> Iterator[str]:
    for rows in 15, 30, 60:
        yield from tally(f"smallest {rows}", (blobs(seed, smallest=rows) for seed in SEEDS[:40]))


def needed(data: Path | None) -> Iterator[str]:
    for columns in 1, 2, 4, 8, 12, 16:
        rows = rows_needed(columns, Budget())
        sets = (blobs(seed, smallest=rows, columns=columns) for seed in SEEDS[:20])
        yield from tally(f"{columns} columns, smallest {rows}", sets, listed=False)


def shapes(data: Path | None) -> Iterator[str]:
    if data:
        yield from tally("s1", [shape("s1", data)] * 100, ranges=(0, 1e6))
        for name in "twodiamonds", "tetra", "hepta":
            yield from tally(name, [shape(name, data)] * 50)
    yield from tally("Large", [large()] * 3)


def lone_row(data: Path | None, trials: int = 100_000) -> Iterator[str]:
    yield f"the budget allows an advantage of {allowed_advantage(Budget()):.3f}"
    rng = np.random.default_rng(SEEDS.start)
    for name, questions in AIMS.items():
        found = advantage(questions, trials, lambda _, sd, shape: rng.normal(0, sd, shape))
        yield f"{name}: {found:.3f}"


SWEEPS: dict[str, Callable[[Path | None], Iterator[str]]] = {
    sweep.__name__: sweep for sweep in (even, hard, noise, few, needed, shapes, lone_row)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds shapes/")
    parser.add_argument("sweeps", nargs="*", metavar="SWEEP", help=", ".join(SWEEPS))
    arguments = parser.parse_args()
    for sweep in arguments.sweeps or SWEEPS:
        for line in SWEEPS[sweep](arguments.data):
            print(line, flush=True)
