"""The seeded jobs of a drill, each with the means to tell whether its result is right."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from vericlust.jobs import Job
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_drills.drills import reference
from vericlust_drills.drills.data_file import DataFile
from vericlust_drills.drills.scenario import Batch
from vericlust_owner.kmeans.parameters import with_defaults

_BLOB_SPACING = 20.0


@dataclass(frozen=True)
class Exercise:
    """A generated job, with the drill's own check of its result."""

    job: Job
    flaw: Callable[[Array, Array], str]
    """What is wrong with these labels and centers, if anything."""


def make_exercise(batch: Batch, rng: np.random.Generator) -> Exercise:
    shape = (batch.rows, batch.columns)
    if isinstance(batch.spec, KMeansSpec):
        if isinstance(batch.data, DataFile):
            rows = sample(batch.data.table.rows, batch.rows, rng)
            start = distinct_rows(rows, batch.spec.k, rng)
        else:
            # Lloyd takes many iterations on uniform rows, so every shortcut leaves a trace.
            rows = rng.random(shape)
            start = rows[: batch.spec.k]
        flaw = partial(reference.kmeans_flaw, with_defaults(batch.spec), rows, start)
        return Exercise(Job(batch.spec, rows, start), flaw)
    assert isinstance(batch.spec, MeanShiftSpec)
    truth = np.arange(batch.rows) % batch.blobs
    rows = _blob_centers(batch)[truth] + rng.standard_normal(shape)
    return Exercise(Job(batch.spec, rows), partial(reference.meanshift_flaw, rows, truth))


def sample(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """In the file's order, and in the precision that the drill's own check allows for."""
    if count < len(rows):
        rows = rows[np.sort(rng.choice(len(rows), count, replace=False))]
    return np.ascontiguousarray(rows, np.float64)


def distinct_rows(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Random rows that all differ. If there are too few such, some come twice."""
    found: dict[tuple[float, ...], Array] = {}
    for index in rng.permutation(len(rows)):
        found[tuple(rows[index])] = rows[index]
        if len(found) == count:
            break
    return np.resize(np.array(list(found.values())), (count, rows.shape[1]))


def overlapping_blobs(count: int, columns: int, blobs: int, rng: np.random.Generator) -> Array:
    """Clusters of unequal sizes that take many iterations to part, in columns of unequal scales."""
    members = rng.choice(blobs, count, p=rng.dirichlet(np.full(blobs, 4.0)))
    rows = rng.standard_normal((blobs, columns))[members] + rng.standard_normal((count, columns))
    return (rows + rng.normal(0, 3, columns)) * rng.lognormal(rng.normal(0, 2), 0.3, columns)


def _blob_centers(batch: Batch) -> Array:
    """On a grid, so far apart that the right clusters are beyond doubt."""
    side = max(2, int(np.ceil(batch.blobs ** (1 / batch.columns))))
    places = [
        [_BLOB_SPACING * (blob // side**column % side) for column in range(batch.columns)]
        for blob in range(batch.blobs)
    ]
    return np.array(places)
