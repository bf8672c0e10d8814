"""Dishonest workers, for drills. Each is honest in the kind of task that it does not apply to."""

from collections.abc import Callable

import numpy as np

from vericlust_common.meanshift.ckks import Evaluator, Secret, dump
from vericlust_common.meanshift.terms import LabelTask
from vericlust_common.parcels import Parcel
from vericlust_worker.meanshift.circuit import Columns, Shifter, compute, label, task_terms


def skip_rounds(task: Parcel, rng: np.random.Generator, *, rounds: int = 1) -> Parcel:
    """Leave out the last climbs. An assisted task is a single round, and comes back as zeros."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    climbs = shifter.terms.climbs
    path = shifter.path(max(0, climbs - rounds))
    path += path[-1:] * (climbs + 1 - len(path))
    return _swept(shifter, path, shifter.terms.blocks if climbs or not rounds else [])


def unmoved_dusts(task: Parcel, rng: np.random.Generator) -> Parcel:
    """Return the dusts as they came, with true weights, as if they already were the modes."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    path = shifter.path(0) * (shifter.terms.climbs + 1)
    weights = shifter.sweep(path[0], shifter.terms.blocks)[-1]
    return shifter.result(path, [*_zeros(shifter, path[0]), weights])


def drop_blocks(task: Parcel, rng: np.random.Generator, *, blocks: int = 1) -> Parcel:
    """Leave some blocks of rows out of the sums."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    kept = rng.permutation(shifter.terms.blocks).tolist()[blocks:]
    return _swept(shifter, shifter.path(shifter.terms.climbs), kept)


def double_blocks(task: Parcel, rng: np.random.Generator, *, blocks: int = 1) -> Parcel:
    """Drop some blocks and count others twice, so that the weights still look about right."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    kept = rng.permutation(shifter.terms.blocks).tolist()[blocks:]
    return _swept(shifter, shifter.path(shifter.terms.climbs), kept + kept[:blocks])


def noise(task: Parcel, rng: np.random.Generator) -> Parcel:
    """Return well-formed ciphertexts under some other key, as those of another job would be."""
    terms = task_terms(task)
    other = Secret(terms.profile)
    if isinstance(terms, LabelTask):
        counts = {f"distances-{number}": terms.groups for number in terms.blocks}
    else:
        columns = len(other.load(task.blobs["dusts"]))
        counts = {"sums": columns + 1, **{f"moved-{each}": columns for each in range(terms.climbs)}}
    blobs = {
        name: dump(other.encrypt(rng.random(terms.profile.slots), 0) for _ in range(count))
        for name, count in counts.items()
    }
    return Parcel.of(None, **blobs)


def mislabel(task: Parcel, rng: np.random.Generator, *, blocks: int = 1) -> Parcel:
    """Negate the distances of some blocks, so that their rows go to the farthest mode."""
    terms = task_terms(task)
    if not isinstance(terms, LabelTask):
        return compute(task)
    evaluator = Evaluator(terms.profile, task.blobs["relinearize"])
    blobs = dict(label(task, terms).blobs)
    for name in rng.permutation(list(blobs)).tolist()[:blocks]:
        doubled = ((each, evaluator.add(each, each)) for each in evaluator.load(blobs[name]))
        blobs[name] = dump(evaluator.subtract(once, twice) for once, twice in doubled)
    return Parcel.of(None, **blobs)


def _shifter(task: Parcel) -> Shifter | None:
    terms = task_terms(task)
    return None if isinstance(terms, LabelTask) else Shifter(task, terms)


def _swept(shifter: Shifter, path: list[Columns], blocks: list[int]) -> Parcel:
    if blocks:
        return shifter.result(path, shifter.sweep(path[-1], blocks))
    return shifter.result(path, _zeros(shifter, path[0] + path[0][:1]))


def _zeros(shifter: Shifter, columns: Columns) -> Columns:
    """A worker cannot encrypt, but rescaling what is no product divides it down to nothing."""
    return [shifter.evaluator.rescale(shifter.evaluator.lower(each, 1)) for each in columns]


CHEATS: dict[str, Callable[..., Parcel]] = {
    "skip-rounds": skip_rounds,
    "unmoved-dusts": unmoved_dusts,
    "drop-blocks": drop_blocks,
    "double-blocks": double_blocks,
    "noise": noise,
    "mislabel": mislabel,
}
