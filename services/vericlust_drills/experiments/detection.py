"""How often each check rejects each cheat, and what it lets through."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.protocol.payloads import Payload
from vericlust_drills.experiments.grids import DetectionGrid
from vericlust_drills.experiments.records import Record, rate
from vericlust_drills.experiments.samples import Sample, Source
from vericlust_drills.experiments.trials import Trial, seeded
from vericlust_owner.kmeans.parameters import with_defaults
from vericlust_worker.cheating import Cheater

HONEST = "honest"


def measure(grid: DetectionGrid, source: Source) -> Iterator[Record]:
    for check in grid.checks:  # refuse a mistake now, and not after an hour's sweep
        with_defaults(grid.spec(check, k=1, seed=0))
    for check in grid.checks:
        tallies = _tally(grid, source, check)
        for cheat in grid.cheats:
            tally = tallies[cheat]
            yield {
                "data": source.name,
                "check": check,
                "cheat": cheat,
                **rate(tally["rejected"], tally["trials"]),
                "released_altered": tally["altered"],
                "released_wrong": tally["wrong"],
                "worst_inertia": round(tally["worst_millionths"] / 1e6, 6) or None,
                "refused": grid.trials - tally["trials"],
                **{
                    f"{part}_ms": round(tally[f"{part}_us"] / max(tally["trials"], 1) / 1000, 3)
                    for part in ("compute", "check", "owner")
                },
            }


def _tally(grid: DetectionGrid, source: Source, check: str) -> dict[str, Counter[str]]:
    pools = {
        cheat: Cheater([] if cheat == HONEST else [cheat], seed=grid.seed)
        for cheat in [HONEST, *grid.cheats]
    }
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    refusals = []
    # Trial -1 is not counted. It loads the kernels, and gives `replay` a result to reuse.
    for number in range(-1, grid.trials):
        rng = seeded(grid.seed, source.name, number)
        sample = source.draw(rng)
        spec = grid.spec(check, sample.k, int(rng.integers(2**32)))
        trial, honest = Trial(spec, sample), None
        for cheat, pool in pools.items():
            try:
                ending = trial.run(pool, seeded(grid.seed, source.name, number, check, cheat))
            except InputError as refusal:
                refusals.append(refusal)
                break
            released = ending.released
            honest = released if cheat == HONEST else honest
            altered = released if released and not _same(released, honest) else None
            if number >= 0:
                if released and honest and (least := _inertia(honest)):
                    ratio = round(1e6 * _inertia(released) / least)
                    tallies[cheat] |= Counter(worst_millionths=ratio)
                tallies[cheat].update(
                    trials=1,
                    rejected=int(released is None),
                    altered=int(altered is not None),
                    wrong=int(altered is not None and not _is_fixed_point(altered, sample, spec)),
                    compute_us=round(1000 * ending.compute_ms),
                    check_us=round(1000 * ending.check_ms),
                    owner_us=round(1000 * ending.owner_ms),
                )
    if not tallies:
        raise InputError(f"{source.name} with the check {check!r}: {refusals[0]}")
    return tallies


def _inertia(released: Payload) -> float:
    return released.params_as(KMeansSummary).inertia


def _same(released: Payload, honest: Payload | None) -> bool:
    """Whether the labels are the honest pool's, and the centers too, rounding aside."""
    if honest is None or not np.array_equal(released.array("labels"), honest.array("labels")):
        return False
    centers = honest.array("centers")
    return bool(np.abs(released.array("centers") - centers).max() <= 1e-12 * np.abs(centers).max())


def _is_fixed_point(released: Payload, sample: Sample, spec: KMeansSpec) -> bool:
    """By plain arithmetic, so that no check is its own judge. It can vouch only for means."""
    from scipy.spatial.distance import cdist

    if spec.algorithm != "kmeans":
        return False
    rows, labels, centers = sample.rows.read(), released.array("labels"), released.array("centers")
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights
    rounding = 1e-12 * np.abs(centers).max()
    for cluster in np.unique(labels):
        members, shares = rows[labels == cluster].astype(np.float64), weights[labels == cluster]
        distances = cdist(members, centers)
        if (distances[:, cluster] > distances.min(axis=1) + rounding).any():
            return False
        if np.abs(shares @ (members - centers[cluster])).max() > rounding * shares.sum():
            return False
    return True
