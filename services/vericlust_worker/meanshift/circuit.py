"""Mean-shift and labelling on ciphertexts. `SlotLayout` says what lies in which slot."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from vericlust_common.kinds import TaskContext
from vericlust_common.meanshift.circuit import Columns, accumulate, apply_kernel, fold, sweep_turns
from vericlust_common.meanshift.ckks import Ciphertext, Evaluator, dump
from vericlust_common.meanshift.params import LabelTask, ShiftTask, Task
from vericlust_common.protocol.payloads import Payload


class Sweep(NamedTuple):
    """What the last round gives."""

    sums: Columns
    distances: dict[int, list[Ciphertext]]
    """By block and turn. Empty unless the task asks for them."""


class _Block(NamedTuple):
    rows: Columns
    weights: Ciphertext | None
    distances: list[Ciphertext] | None
    """Gathers the squared distances of each turn, if they are wanted."""


def compute(task: Payload, context: TaskContext | None = None) -> Payload:
    """Compute a ShiftTask or a LabelTask, on one thread.

    Pyfhel holds the GIL, so threads cannot help: a large job comes as several tasks instead.
    """
    params = task_params(task)
    if isinstance(params, LabelTask):
        return label(task, params)
    shifter = Shifter(task, params)
    path = shifter.path(params.climbs)
    return shifter.result(path, shifter.sweep(path[-1], params.blocks))


def task_params(task: Payload) -> Task:
    either: Any = Task
    params: Task = task.params_as(either)
    return params


def label(task: Payload, params: LabelTask) -> Payload:
    """Compute the squared distance from each row of the task's blocks to each mode."""
    evaluator = Evaluator(params.profile, task.blobs["relinearize"])
    groups = [evaluator.load(task.blobs[f"modes-{group}"]) for group in range(params.groups)]
    distances = {}
    for number in params.blocks:
        rows = [evaluator.lower(each, 1) for each in evaluator.load(task.blobs[f"rows-{number}"])]
        distances[f"distances-{number}"] = dump(
            _squared_length(evaluator, _offsets(evaluator, rows, modes)) for modes in groups
        )
    return Payload.of(None, **distances)


class Shifter:
    """Computes a ShiftTask on ciphertexts: it moves the dusts, and adds up the kernel."""

    def __init__(self, task: Payload, params: ShiftTask) -> None:
        self.params = params
        self.evaluator = Evaluator(params.profile, task.blobs["relinearize"])
        self._blobs = task.blobs

    def path(self, climbs: int) -> list[Columns]:
        """Move the dusts so many times. Return them as they came, and after each climb."""
        path = [self._load("dusts")]
        for climb in range(climbs):
            path.append(self._climb(path[-1], climb))
        return path

    def sweep(self, dusts: Columns, numbers: Sequence[int]) -> Sweep:
        """The sums of K (p - x) and of K over these blocks. The owner adds up the slots."""
        evaluator, layout = self.evaluator, self.params.layout
        distances: dict[int, list[Ciphertext]] = {
            each: [] for each in numbers if self.params.distances
        }
        constants, (one,) = self._load("sweep"), self._load("one")
        level = evaluator.level(constants[0]) + 1
        dusts = [evaluator.lower(each, level) for each in dusts]
        blocks = (
            self._block(f"rows-{each}", f"weights-{each}", level, distances.get(each))
            for each in numbers
        )
        if layout.turns == 1:
            sums = self._sums(dusts, blocks, constants, [one])
            return Sweep([evaluator.rescale(each) for each in sums], distances)
        held = list(blocks)
        self._use_rotation(layout.copies)
        sums = sweep_turns(
            evaluator, dusts, layout.turns, lambda at: self._sums(at, held, constants, [one])
        )
        return Sweep(sums, distances)

    def result(self, path: Sequence[Columns], sweep: Sweep) -> Payload:
        moved = {
            f"moved-{climb}": dump(self.evaluator.lower(each, 0) for each in dusts)
            for climb, dusts in enumerate(path[1:])
        }
        distances = {f"distances-{block}": dump(each) for block, each in sweep.distances.items()}
        return Payload.of(None, sums=dump(sweep.sums), **moved, **distances)

    def _climb(self, dusts: Columns, climb: int) -> Columns:
        """Move each dust x to x + step * sum of K (p - x) over the sample.

        The owner put the step in the weights.
        """
        evaluator, level = self.evaluator, self.evaluator.level(dusts[0])
        blocks = (
            self._block(f"sample-{number}", f"steps-{climb}-{number}", level)
            for number in range(self.params.sample_blocks)
        )
        sums = self._sums(dusts, blocks, self._load(f"climb-{climb}"), [])
        # Rotating before the rescale lets the rescale divide the rotations' noise away.
        for step, terms in self.params.sample.fold:
            self._use_rotation(step)
            sums = [fold(evaluator, each, terms) for each in sums]
        shifts = [evaluator.rescale(each) for each in sums]
        return accumulate(
            evaluator, shifts, [evaluator.lower(x, evaluator.level(shifts[0])) for x in dusts]
        )

    def _sums(
        self, dusts: Columns, blocks: Iterable[_Block], constants: Columns, extra: Columns
    ) -> Columns:
        """Slot by slot over the blocks, the kernel times each offset and each extra, unrescaled."""
        evaluator, totals = self.evaluator, None
        for rows, weights, distances in blocks:
            offsets = _offsets(evaluator, rows, dusts)
            squared = _squared_length(evaluator, offsets)
            if distances is not None:  # Only a copy gives back the memory of the dropped primes.
                distances.append(evaluator.lower(squared, 0).copy())
            kernel = apply_kernel(
                evaluator, evaluator.subtract(constants[0], squared), constants[1:]
            )
            level, factors = evaluator.level(kernel), offsets + extra
            if weights is not None:  # Beside the kernel, not after it, so that it costs no level.
                factors = [
                    evaluator.rescale(evaluator.multiply(evaluator.lower(each, level + 1), weights))
                    for each in factors
                ]
            terms = [evaluator.multiply(evaluator.lower(each, level), kernel) for each in factors]
            totals = accumulate(evaluator, terms, totals)
        return totals or []

    def _block(
        self, rows: str, weights: str, level: int, distances: list[Ciphertext] | None = None
    ) -> _Block:
        columns = [self.evaluator.lower(each, level) for each in self._load(rows)]
        return _Block(
            columns, self._load(weights)[0] if weights in self._blobs else None, distances
        )

    def _use_rotation(self, step: int) -> None:
        self.evaluator.use_rotation(step, self._blobs[f"rotate-{step}"])

    def _load(self, name: str) -> Columns:
        return self.evaluator.load(self._blobs[name])


def _offsets(evaluator: Evaluator, rows: Columns, dusts: Columns) -> Columns:
    return list(map(evaluator.subtract, rows, dusts))


def _squared_length(evaluator: Evaluator, offsets: Columns) -> Ciphertext:
    return evaluator.rescale(reduce(evaluator.add, map(evaluator.square, offsets)))
