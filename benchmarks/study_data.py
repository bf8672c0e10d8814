"""Made-up studies with known clusters, and their scores on the plaintext twin."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.encrypted_data import Labelled
from vericlust.studies.search import Modes, RangesTooWide, Search, TooFewRows, TooManyClusters
from vericlust.studies.twin import Twin
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.privacy import Budget
from vericlust_common.study.questions import half_side

GAP = 7
SHAPES = (
    "slanted",
    "skewed",
    "boxes",
    "of unlike widths",
    "piled on an end",
    "split by a binary column",
)


@dataclass(frozen=True)
class Score:
    modes: Modes | None
    """None if the search refused."""
    right: float
    dusts: int
    dust_blocks: float

    @property
    def found(self) -> int:
        return len(self.modes.sizes) if self.modes else 0


def blobs(seed: int, crowded: bool = False, smallest: int = 0, columns: int = 0) -> Labelled:
    """2 to 20 unit blobs in 2 to 12 columns, at least GAP apart, with sizes up to 4 to 1.

    Unless `smallest` is given, the rows are anywhere from 1,000 in the smallest blob to 200,000 in
    all. Each of `crowded` blobs is exactly GAP from another.
    """
    rng = np.random.default_rng(seed)
    columns, count = columns or rng.integers(2, 13), rng.integers(2, 21)
    side = 1.6 * GAP * (2 * count) ** (1 / columns)
    centers = [rng.uniform(0, side, columns)]
    while len(centers) < count:
        step = rng.normal(size=columns)
        beside = rng.choice(centers) + step * GAP * (1 + 1e-9) / np.linalg.norm(step)
        center = beside if crowded else rng.uniform(0, side, columns)
        if cdist([center], centers).min() >= GAP:
            centers.append(center)
    sizes = rng.uniform(1, 4, count)
    sizes /= sizes.min()
    sizes *= smallest or rng.uniform(1000, 200_000 / sizes.sum())
    labels = np.repeat(np.arange(count), sizes.astype(int))
    rows = np.array(centers)[labels] + rng.normal(size=(len(labels), columns))
    return Labelled(f"seed {seed}: {len(rows):,} x {columns}, {count} blobs", rows, labels)


def shaped_blobs(seed: int) -> Labelled:
    """2 to 7 clusters in 2 to 8 columns, of a shape that one Gaussian component does not fit."""
    rng = np.random.default_rng(seed)
    _, rows, truth = blobs(seed, smallest=1000, columns=rng.integers(2, 9))
    kept = truth < rng.integers(2, 8)
    rows, truth = rows[kept], truth[kept]
    means = np.array([rows[truth == each].mean(axis=0) for each in np.unique(truth)])
    centers, columns = means[truth], rows.shape[1]
    match kind := SHAPES[seed % len(SHAPES)]:
        case "slanted":
            turns = np.linalg.qr(rng.normal(size=(len(means), columns, columns)))[0]
            stretched = (rows - centers) * np.geomspace(1.4, 0.3, columns)
            rows = centers + np.einsum("ri,rij->rj", stretched, turns[truth])
        case "skewed":
            rows = centers + rng.gamma(2, 0.7, rows.shape)
        case "boxes":
            rows = centers + rng.uniform(-1.7, 1.7, rows.shape)
        case "of unlike widths":
            rows = centers + (rows - centers) * np.geomspace(1.3, 0.3, len(means))[truth, None]
        case "piled on an end":
            rows = rows.clip(means.min(axis=0) - 0.3)
        case "split by a binary column":
            flags = rng.integers(2, size=len(rows))
            rows, truth = np.column_stack([rows, flags]), 2 * truth + flags
    return Labelled(
        f"seed {seed}: {len(rows):,} x {columns}, {truth.max() + 1} {kind}", rows, truth
    )


def without_clusters(seed: int, kind: str) -> Labelled:
    """2,000 to 100,000 rows in 1 to 12 columns."""
    rng = np.random.default_rng(seed)
    size = int(2000 * 50 ** rng.random()), rng.integers(1, 13)
    rows = {
        "Gaussian": lambda: rng.normal(size=size),
        "uniform": lambda: rng.uniform(size=size),
        "correlated": lambda: rng.normal(size=size) @ rng.normal(size=(size[1], size[1])),
        "skewed": lambda: rng.gamma(2, size=size),
    }[kind]()
    return Labelled(f"seed {seed}: {size[0]:,} x {size[1]}", rows, np.zeros(len(rows), int))


def score(
    data: Labelled, seed: int, epsilon: float = 3, ranges: tuple[float, float] | None = None
) -> Score:
    """Run a study of three sites. By default each column's range is a fifth too wide."""
    margin = np.ptp(data.rows, axis=0) / 10
    low, high = ranges or (data.rows.min(axis=0) - margin, data.rows.max(axis=0) + margin)
    rows, budget = into_ball(data.rows, low, high), Budget(epsilon)
    site_of = _sites(data.truth, np.random.default_rng(seed))
    twin = Twin([rows[site_of == site] for site in np.unique(site_of)], budget, seed)
    search, dusts = Search(rows.shape[1], budget, twin.blocks, seed), 0
    try:
        while question := search.ask():
            dusts += len(question.dusts)
            search.tell(question, twin.answer(question))
        modes = search.finish()
    except (TooFewRows, RangesTooWide, TooManyClusters):
        return Score(None, 0, dusts, twin.work / 8192)
    right = data.share_right(cdist(rows, modes.centers).argmin(axis=1))
    return Score(modes, right, dusts, twin.work / 8192)


def into_ball(rows: Array, low: Array, high: Array) -> Array:
    """Rows clipped to their columns' ranges, with every range mapped to the same width."""
    return (2 * (rows - low) / (high - low) - 1).clip(-1, 1) * half_side(rows.shape[1])


def _sites(labels: Array, rng: np.random.Generator) -> Array:
    """Each row's site. Each cluster is missing from one of the three."""
    return (labels + rng.integers(2, size=len(labels))) % 3
