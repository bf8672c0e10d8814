"""Dishonest workers, for drills. Each is honest in the kind of task that it does not apply to."""

from collections.abc import Callable

import numpy as np

from vericlust_common.meanshift.circuit import Columns
from vericlust_common.meanshift.ckks import Evaluator, Secret, dump
from vericlust_common.meanshift.params import LabelTask
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.meanshift.circuit import Shifter, Sweep, compute, task_params


def skip_rounds(task: Payload, rng: np.random.Generator, *, rounds: int = 1) -> Payload:
    """Leave out the last climbs. An assisted task is a single round, and comes back as zeros."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    climbs = shifter.params.climbs
    path = shifter.path(max(0, climbs - rounds))
    path += path[-1:] * (climbs + 1 - len(path))
    return _swept(shifter, path, shifter.params.blocks if climbs or not rounds else [])


def unmoved_dusts(task: Payload, rng: np.random.Generator) -> Payload:
    """Return the dusts as they came, with true weights, as if they already were the modes."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    path = shifter.path(0) * (shifter.params.climbs + 1)
    sums, distances = shifter.sweep(path[0], shifter.params.blocks)
    return shifter.result(path, Sweep([*_zeros(shifter, path[0]), sums[-1]], distances))


def drop_blocks(task: Payload, rng: np.random.Generator, *, blocks: int = 1) -> Payload:
    """Leave some blocks of rows out of the sums."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    kept = rng.permutation(shifter.params.blocks).tolist()[blocks:]
    return _swept(shifter, shifter.path(shifter.params.climbs), kept)


def double_blocks(task: Payload, rng: np.random.Generator, *, blocks: int = 1) -> Payload:
    """Drop some blocks and count others twice, so that the weights still look about right."""
    if (shifter := _shifter(task)) is None:
        return compute(task)
    kept = rng.permutation(shifter.params.blocks).tolist()[blocks:]
    return _swept(shifter, shifter.path(shifter.params.climbs), kept + kept[:blocks])


def noise(task: Payload, rng: np.random.Generator) -> Payload:
    """Return well-formed ciphertexts under some other key, as those of another job would be."""
    params = task_params(task)
    other = Secret(params.profile)
    if isinstance(params, LabelTask):
        counts = {f"distances-{number}": params.groups for number in params.blocks}
    else:
        columns = len(other.load(task.blobs["dusts"]))
        counts = {
            "sums": columns + 1,
            **{f"moved-{each}": columns for each in range(params.climbs)},
        }
        if params.distances:
            counts |= {f"distances-{number}": params.layout.turns for number in params.blocks}
    blobs = {
        name: dump(other.encrypt(rng.random(params.profile.slots), 0) for _ in range(count))
        for name, count in counts.items()
    }
    return Payload.of(None, **blobs)


def mislabel(task: Payload, rng: np.random.Generator, *, blocks: int = 1) -> Payload:
    """Negate the distances of some blocks, so that their rows go to the farthest mode."""
    blobs = dict(compute(task).blobs)
    names = [name for name in blobs if name.startswith("distances-")]
    evaluator = Evaluator(task_params(task).profile, task.blobs["relinearize"])
    for name in rng.permutation(names).tolist()[:blocks]:
        doubled = ((each, evaluator.add(each, each)) for each in evaluator.load(blobs[name]))
        blobs[name] = dump(evaluator.subtract(once, twice) for once, twice in doubled)
    return Payload.of(None, **blobs)


def _shifter(task: Payload) -> Shifter | None:
    params = task_params(task)
    return None if isinstance(params, LabelTask) else Shifter(task, params)


def _swept(shifter: Shifter, path: list[Columns], blocks: list[int]) -> Payload:
    if blocks:
        return shifter.result(path, shifter.sweep(path[-1], blocks))
    return shifter.result(path, Sweep(_zeros(shifter, path[0] + path[0][:1]), {}))


def _zeros(shifter: Shifter, columns: Columns) -> Columns:
    """Make encrypted zeros. A worker has no key, but a needless rescale divides a value away."""
    return [shifter.evaluator.rescale(shifter.evaluator.lower(each, 1)) for each in columns]


CHEATS: dict[str, Callable[..., Payload]] = {
    "skip-rounds": skip_rounds,
    "unmoved-dusts": unmoved_dusts,
    "drop-blocks": drop_blocks,
    "double-blocks": double_blocks,
    "noise": noise,
    "mislabel": mislabel,
}
