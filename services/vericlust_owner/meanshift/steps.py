"""The job kind's `admit`, `prepare` and `plan`: encrypt, send to a pool, decrypt and check.

A decryption together with its ciphertext can reveal the secret key. So each attempt has a key of
its own, and nothing derived from a decryption is used until the verifier has accepted it.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import Admitted, PlanContext
from vericlust_common.meanshift.ckks import require_pyfhel
from vericlust_common.meanshift.layout import SlotLayout
from vericlust_common.meanshift.params import LabelClaim, LabelTask, ShiftClaim, ShiftTask
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.plans import Check, Done, Plan, Send
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_common.shards import SHARD_BYTES, named_shards
from vericlust_owner.meanshift.choices import choose, validate, warnings_about
from vericlust_owner.meanshift.encryptor import Encryptor
from vericlust_owner.meanshift.labelling import Combination
from vericlust_owner.meanshift.prepared_data import PreparedData
from vericlust_owner.meanshift.procedure import Circuit, ShiftRequest, find_modes, labels_apart
from vericlust_owner.meanshift.result import ResultBuilder
from vericlust_owner.meanshift.workload import Workload

T = TypeVar("T")
_Steps = Generator[Send | Check, Any, T]


class _Prepared(msgspec.Struct, frozen=True):
    spec: MeanShiftSpec
    circuit: Circuit
    warnings: list[str] | None = None
    """None in a job that release 0.1.0 admitted."""


class _Shift(NamedTuple):
    """One exchange of ShiftTasks, which the verifier has accepted."""

    dusts: Array
    """Where they climbed to."""
    sums: Array
    finding: Finding
    layout: SlotLayout
    results: dict[int, Payload]
    """By block."""


def admit(request: Payload) -> Admitted:
    """Validate the spec and the rows. Raises InputError, also if Pyfhel is missing."""
    if (count := len(named_shards(request.blobs))) > 1:
        raise InputError(
            f"mean-shift takes a dataset of one shard, up to {SHARD_BYTES >> 20} MiB, and this one "
            f"has {count:,}; give it the data itself"
        )
    require_pyfhel()
    spec, rows = request.params_as(MeanShiftSpec), request.array("rows")
    validate(rows, spec)
    return Admitted(Payload.of(spec, rows=request.blobs["rows"]), len(rows))


def prepare(job: Payload, raise_if_cancelled: Callable[[], None]) -> Payload:
    """Choose the bandwidth and the circuit. Raises InputError if the rows have no stable answer."""
    asked = job.params_as(MeanShiftSpec)
    choices = choose(job.array("rows"), asked)
    params = _Prepared(choices.spec, choices.fit.circuit, warnings_about(choices, asked))
    return Payload.of(params, **job.blobs)


def plan(job: Payload, context: PlanContext) -> Plan:
    """Yield the steps of one attempt, under a fresh secret key."""
    params, rows = job.params_as(_Prepared), job.array("rows")
    warnings = params.warnings
    if warnings is None:
        warnings = warnings_about(choose(rows, params.spec), params.spec)
    return Done((yield from _EncryptedRun(rows, params.spec, params.circuit).run(warnings)))


def _by_block(results: list[Payload], shares: list[range]) -> dict[int, Payload]:
    return {block: result for result, share in zip(results, shares, strict=True) for block in share}


class _EncryptedRun:
    """Runs `find_modes` with a pool doing the sums, and has each of its results checked."""

    def __init__(self, rows: Array, spec: MeanShiftSpec, circuit: Circuit) -> None:
        self._rows, self._spec, self._circuit = rows, spec, circuit
        self._data = data = PreparedData.of(rows, spec.components, spec.seed)
        self._workload = Workload(data, circuit)
        self._encryptor = Encryptor(data, circuit, self._workload)
        self._points, self._sample = Blob(data.points), Blob(data.sample)
        self._weights = Blob(data.weights)
        self._layout: SlotLayout | None = None

    def run(self, warnings: list[str]) -> _Steps[Payload]:
        procedure, shifts = find_modes(self._data, self._circuit), 0
        request = next(procedure)
        while True:
            last = yield from self._shift(request)
            shifts += 1
            try:
                request = procedure.send((last.dusts, last.sums))
            except StopIteration as end:
                builder = ResultBuilder(self._rows, self._data, self._circuit, end.value)
                break
        labels, modes = None, self._data.transform.points(builder.centers)
        if self._circuit.distances:
            labels = yield from self._label_from_sweep(modes, last)
        elif self._spec.labelling == "worker":
            labels = yield from self._label_in_exchange(modes)
        return builder.payload(self._spec, shifts, labels, warnings)

    def _shift(self, request: ShiftRequest) -> _Steps[_Shift]:
        """Have the pool answer one request, and return its answer once the verifier accepts it."""
        encryptor, on_sample, climbs = self._encryptor, request.on_sample, len(request.steps)
        count, columns = request.dusts.shape
        layout, shares = self._shares(count, on_sample)
        tasks = self._shift_tasks(request, layout, shares)
        ciphertexts = self._workload.returned(layout, max(map(len, shares)))
        results = yield from self._compute(tasks, ciphertexts)

        sums = np.array([encryptor.read_sums(result, layout)[:count] for result in results])
        moved = np.empty((len(results), climbs, count, columns))
        for task, climb in np.ndindex(len(results), climbs):
            moved[task, climb] = encryptor.read_dusts(results[task], climb, layout)[:count]
        claim = ShiftClaim(
            profile=self._circuit.profile,
            kernel=self._circuit.kernel,
            peak=self._workload.peak,
            shares=[(share.start * layout.height, share.stop * layout.height) for share in shares],
            layout=layout,
        )
        blobs: dict[str, Blob | Array | None] = {
            "dusts": request.dusts,
            "points": self._sample if on_sample else self._points,
            "weights": self._weights if on_sample else None,
            "sums": sums,
        }
        if climbs:
            blobs |= {"sample": self._sample, "sample_weights": self._weights}
            blobs |= {"steps": request.steps, "moved": moved}
        (checked,) = yield Check([Payload.of(claim, **blobs)])
        dusts = moved[:, -1].mean(axis=0) if climbs else request.dusts
        return _Shift(dusts, sums.sum(axis=0), checked.finding, layout, _by_block(results, shares))

    def _shift_tasks(
        self, request: ShiftRequest, layout: SlotLayout, shares: list[range]
    ) -> list[Payload]:
        encryptor, workload, climbs = self._encryptor, self._workload, len(request.steps)
        common = {
            "relinearize": encryptor.relinearization_key,
            "dusts": encryptor.dusts(request.dusts, layout),
            **encryptor.sweep_constants,
        }
        if layout.turns > 1:
            common |= encryptor.rotation_keys(layout.copies)
        if climbs:
            common |= encryptor.rotation_keys(*(step for step, _ in workload.sample.fold))
            common |= {f"sample-{number}": blob for number, blob in enumerate(encryptor.sample)}
            common |= encryptor.climbs(request.steps)
        return [
            Payload.of(
                ShiftTask(
                    profile=self._circuit.profile,
                    climbs=climbs,
                    sample=workload.sample,
                    sample_blocks=workload.sample_blocks,
                    layout=layout,
                    blocks=list(share),
                    distances=self._circuit.distances,
                ),
                **common,
                **self._blocks(layout, share, request.on_sample),
            )
            for share in shares
        ]

    def _label_from_sweep(self, modes: Array, last: _Shift) -> _Steps[Array]:
        """Return checked labels from the distances that came back with the last sums."""
        distances = (
            self._encryptor.read_dust_distances(result, block, last.layout, len(last.dusts))
            for block, result in last.results.items()
        )
        circuit, sample = self._circuit, self._workload.sample
        # A climb moves all slots of a dust alike, unless the sample repeats to fill the slots.
        # Each repeat then has its own noise, which the check of the climbs has put a bound on.
        repeats = sample.height * sample.copies < sample.slots
        per_climb = float(last.finding.figures["position_tolerance"]) * circuit.kernel.bandwidth
        claim = LabelClaim(
            profile=circuit.profile,
            stretch=self._encryptor.stretch,
            roundings=circuit.climbs + last.layout.turns,
            dust_tolerance=circuit.climbs * per_climb if repeats else 0.0,
        )
        combination = Combination.of(modes, last.dusts, circuit.kernel.bandwidth)
        return (yield from self._checked_labels(claim, modes, combination, distances))

    def _label_in_exchange(self, modes: Array) -> _Steps[Array]:
        """Have the pool find each point's distance to each mode, and return checked labels."""
        encryptor, profile, on_sample = (
            self._encryptor,
            self._circuit.profile,
            not self._data.sampled,
        )
        layout, shares = self._shares(len(modes), on_sample)
        groups = encryptor.modes(modes, layout)
        tasks = [
            Payload.of(
                LabelTask(profile=profile, groups=len(groups), blocks=list(share)),
                relinearize=encryptor.relinearization_key,
                **groups,
                **self._blocks(layout, share, on_sample),
            )
            for share in shares
        ]
        results = yield from self._compute(tasks, len(groups) * max(map(len, shares)))

        distances = (
            encryptor.read_mode_distances(result, block, layout, len(modes))
            for block, result in _by_block(results, shares).items()
        )
        claim = LabelClaim(profile=profile, stretch=encryptor.stretch)
        return (
            yield from self._checked_labels(claim, modes, Combination.identity(modes), distances)
        )

    def _checked_labels(
        self, claim: LabelClaim, modes: Array, combination: Combination, distances: Iterable[Array]
    ) -> _Steps[Array]:
        """Turn each block's distances into labels, and return them once the verifier accepts."""
        labels = np.concatenate(list(map(combination.labels, distances)))[: len(self._data.points)]
        blobs = {"dusts": combination.dusts, "coefficients": combination.coefficients}
        yield Check([Payload.of(claim, points=self._points, modes=modes, labels=labels, **blobs)])
        return labels

    def _compute(self, tasks: list[Payload], ciphertexts: int) -> _Steps[list[Payload]]:
        """Send the tasks. A worker caches what it may need again, such as the large keys."""
        again = self._spec.assisted or labels_apart(self._spec, self._circuit)
        uses = Counter(name for task in tasks for name in task.blobs)
        cached = [name for name, count in uses.items() if again or count > 1]
        outputs = yield Send(tasks, self._encryptor.result_bytes(ciphertexts), cached_blobs=cached)
        return [output.payload for output in outputs]

    def _shares(self, dusts: int, on_sample: bool) -> tuple[SlotLayout, list[range]]:
        """Return the slot layout of an exchange, and the blocks that each task takes."""
        if on_sample:
            return self._workload.sample, [range(self._workload.sample_blocks)]
        # Dusts only get fewer, so all rows are encrypted once, as the first sweep wants them.
        self._layout = self._layout or self._workload.layout(dusts)
        return self._layout, self._workload.shares(self._layout)

    def _blocks(self, layout: SlotLayout, share: range, on_sample: bool) -> dict[str, Blob]:
        blocks = (self._encryptor.block(layout, number, on_sample=on_sample) for number in share)
        return {name: blob for block in blocks for name, blob in block.items()}
