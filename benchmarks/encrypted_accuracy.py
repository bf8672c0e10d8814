"""How often encrypted mean-shift is right, and its check too. Slow, so not part of `make bench`.

    python -m benchmarks.encrypted_accuracy [--data DIR] [SWEEP ...]

`blobs` runs on a plaintext simulation of the circuit; every other sweep under real encryption.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.cluster import MeanShift
from sklearn.metrics import adjusted_rand_score, silhouette_score

from benchmarks.encrypted_data import Labelled, large, separated_blobs, shape
from vericlust.embedded import Embedded
from vericlust.jobs import Job, Outcome
from vericlust_common.errors import InputError
from vericlust_common.kinds import TaskContext
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_owner.meanshift.choices import choose
from vericlust_owner.meanshift.procedure import simulate
from vericlust_owner.meanshift.result import ResultBuilder
from vericlust_worker.cheating import Cheater

SEEDS = range(5)


def simulated(rows: Array, spec: MeanShiftSpec) -> Payload:
    """The result of a job whose sums are done in plaintext."""
    spec, data, fit, _ = choose(rows, spec)
    modes, requests = simulate(data, fit.circuit, data.points)
    return ResultBuilder(rows, data, fit.circuit, modes).payload(spec, len(requests), None)


def encrypted(rows: Array, spec: MeanShiftSpec, *cheats: str) -> Outcome:
    return Embedded({"pool": Cheater(cheats)}).run(Job(spec, rows))


def paper(data: Path | None) -> Iterator[str]:
    """The paper's sets, with modes and labels from one exchange as it has them."""
    specs = [MeanShiftSpec(labelling="worker", seed=seed) for seed in SEEDS]
    for name in "hepta", "tetra", "twodiamonds":
        yield _scores(shape(name, data), specs)


def shapes(data: Path | None) -> Iterator[str]:
    for name in ("s1", "r15", "lsun") if data else ():
        yield _scores(shape(name, data), [MeanShiftSpec(seed=seed) for seed in SEEDS])
    for name in "hepta", "tetra":
        yield "paper's kernel, " + _scores(shape(name, data), [MeanShiftSpec(kernel="paper")])


def large_in_both_modes(data: Path | None) -> Iterator[str]:
    yield "one-shot, " + _scores(large(), [MeanShiftSpec(labelling="worker")])
    yield "assisted, " + _scores(large(), [MeanShiftSpec(assisted=True, labelling="worker")])


def blobs(data: Path | None, seeds: range = range(1000, 1200)) -> Iterator[str]:
    good = exact = 0
    for each in map(separated_blobs, seeds):
        try:
            labels = simulated(each.rows, MeanShiftSpec()).array("labels")
        except InputError as error:
            yield f"{each.name}: refused, {str(error).splitlines()[0]}"
            continue
        share, found = each.share_right(labels), labels.max() + 1
        good += share >= 0.99
        exact += found == each.clusters
        if share < 0.99 or found != each.clusters:
            yield f"{each.name}: found {found}, {share:.2%} right"
    yield f"of {len(seeds)} sets, {good} have 99% of rows right and {exact} the exact count"


def tables(data: Path | None) -> Iterator[str]:
    for name, rows, truth in _tables(data):
        rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
        outcomes = [encrypted(rows, MeanShiftSpec(seed=seed)) for seed in SEEDS[:3]]
        ours = [f"{adjusted_rand_score(truth, each.labels):.4f}" for each in outcomes]
        theirs = adjusted_rand_score(truth, MeanShift().fit_predict(rows))
        yield f"{name}: ARI {' '.join(ours)}, scikit-learn {theirs:.4f}; {outcomes[0].summary}"


def honest(data: Path | None, runs: int = 200) -> Iterator[str]:
    rejected = 0
    for seed in range(runs):
        each = separated_blobs(
            seed, most_columns=5, most_clusters=4, largest=400 + 1500 * (seed % 7 == 0)
        )
        # A bandwidth is given so that no run is refused, and varied so that the kernel is too.
        rows = each.rows[each.truth >= 0]
        width = np.linalg.norm(np.ptp(rows, axis=0)) * np.random.default_rng(seed).uniform(0.1, 0.3)
        assisted, paper = seed % 4 == 0, seed % 12 == 0
        spec = MeanShiftSpec(
            bandwidth=float(width / 3 if seed % 16 == 4 else width),
            assisted=assisted,
            kernel="paper" if paper else "chebyshev",
            labelling="worker" if seed % 5 == 0 else "owner",
            seed=seed,
        )
        outcome = encrypted(each.rows, spec)
        if not outcome.accepted:
            rejected += 1
            yield f"{each.name}: {outcome.receipt.attempts[0].reason}"
    yield f"{rejected} of {runs} honest runs were rejected"


def cheats(data: Path | None) -> Iterator[str]:
    names = "skip-rounds", "unmoved-dusts", "drop-blocks", "double-blocks", "noise", "mislabel"
    cases = [(shape("tetra", data), assisted, name) for assisted in (False, True) for name in names]
    for each, assisted, name in cases:
        outcome = encrypted(each.rows, MeanShiftSpec(assisted=assisted, labelling="worker"), name)
        yield f"{each.name}, {assisted=}, {name}: {outcome.receipt.verdict}"
    for name in "drop-blocks", "double-blocks":
        outcome = Embedded({"pool": _CheatsOnFirstTask([name])}).run(
            Job(MeanShiftSpec(), large().rows)
        )
        yield f"Large, one block of 32, {name}: {outcome.receipt.verdict}"


class _CheatsOnFirstTask(Cheater):
    _done = False

    def compute(self, kind: str, task: Payload, context: TaskContext | None = None) -> Payload:
        done, self._done = self._done, True
        return (Cheater() if done else super()).compute(kind, task, context)


def _scores(each: Labelled, specs: list[MeanShiftSpec]) -> str:
    outcomes = [encrypted(each.rows, spec) for spec in specs]
    runs = [outcome.labels for outcome in outcomes]
    silhouette = silhouette_score(each.rows, runs[0], sample_size=5000, random_state=0)
    return (
        f"{each.name}: right {[each.right(labels) for labels in runs]} of {len(each.rows):,}, "
        f"clusters {[int(labels.max()) + 1 for labels in runs]}, silhouette {silhouette:.3f}, "
        f"exchanges {[outcome.summary['exchanges'] for outcome in outcomes]}"
    )


def _tables(data: Path | None) -> Iterator[Labelled]:
    yield Labelled("wine", *datasets.load_wine(return_X_y=True))
    yield Labelled("breast cancer", *datasets.load_breast_cancer(return_X_y=True))
    if data is not None:
        path = data / "tables" / "penguins.csv"
        rows = np.genfromtxt(path, delimiter=",", skip_header=1, usecols=range(2, 6))
        species = np.loadtxt(path, str, delimiter=",", skiprows=1, usecols=0)
        whole = np.isfinite(rows).all(axis=1)
        yield Labelled("penguins", rows[whole], np.unique(species[whole], return_inverse=True)[1])


SWEEPS: dict[str, Callable[[Path | None], Iterator[str]]] = {
    "paper": paper,
    "shapes": shapes,
    "large": large_in_both_modes,
    "blobs": blobs,
    "tables": tables,
    "honest": honest,
    "cheats": cheats,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="*", help=f"any of {', '.join(SWEEPS)}; default all")
    parser.add_argument("--data", type=Path, help="the folder that holds shapes/ and tables/")
    arguments = parser.parse_args()
    for name in arguments.sweeps or SWEEPS:
        for line in SWEEPS[name](arguments.data):
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
