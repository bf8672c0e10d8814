"""One attempt at a job, as a generator of the steps that the owner's loop carries out.

A decryption together with its ciphertext can reveal the secret key. So each attempt has a key of
its own, and nothing derived from a decryption is used until the verifier has accepted it.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

import msgspec
import numpy as np

from vericlust_common.kinds import Admitted, PlanContext
from vericlust_common.meanshift.ckks import require_pyfhel
from vericlust_common.meanshift.layout import Layout
from vericlust_common.meanshift.params import LabelClaim, LabelTask, ShiftClaim, ShiftTask
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.plans import Check, Done, Plan, Send
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_owner.meanshift.planning import choose, validate, warnings_about
from vericlust_owner.meanshift.procedure import Answer, Circuit, Request, find_modes
from vericlust_owner.meanshift.release import Release
from vericlust_owner.meanshift.scene import Scene
from vericlust_owner.meanshift.vault import Vault
from vericlust_owner.meanshift.workload import Workload

T = TypeVar("T")
_Steps = Generator[Send | Check, Any, T]


class _Prepared(msgspec.Struct, frozen=True):
    spec: MeanShiftSpec
    circuit: Circuit
    warnings: list[str] | None = None
    """None in a job that release 0.1.0 admitted."""


def admit(request: Payload) -> Admitted:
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
    params, rows = job.params_as(_Prepared), job.array("rows")
    warnings = params.warnings
    if warnings is None:
        warnings = warnings_about(choose(rows, params.spec), params.spec)
    return Done((yield from _Attempt(rows, params.spec, params.circuit).run(warnings)))


def _compute(tasks: list[Payload], result_bytes: int) -> _Steps[list[Payload]]:
    return [output.payload for output in (yield Send(tasks, result_bytes))]


class _Attempt:
    def __init__(self, rows: Array, spec: MeanShiftSpec, circuit: Circuit) -> None:
        self._rows, self._spec, self._circuit = rows, spec, circuit
        self._scene = scene = Scene.of(rows, spec.components, spec.seed)
        self._workload = Workload(scene, circuit)
        self._vault = Vault(scene, circuit, self._workload)
        self._points, self._sample = Blob(scene.points), Blob(scene.sample)
        self._weights = Blob(scene.weights)
        self._layout: Layout | None = None

    def run(self, warnings: list[str]) -> _Steps[Payload]:
        procedure, exchanges = find_modes(self._scene, self._circuit), 0
        request = next(procedure)
        while True:
            answer = yield from self._shift(request)
            exchanges += 1
            try:
                request = procedure.send(answer)
            except StopIteration as end:
                release = Release(self._rows, self._scene, self._circuit, end.value)
                break
        labels = None
        if self._spec.labelling == "worker":
            labels = yield from self._label(self._scene.frame.points(release.centers))
        return release.payload(self._spec, exchanges, labels, warnings)

    def _shift(self, request: Request) -> _Steps[Answer]:
        vault, on_sample, climbs = self._vault, request.on_sample, len(request.steps)
        count, columns = request.dusts.shape
        layout, shares = self._shares(count, on_sample)
        tasks = self._shift_tasks(request, layout, shares)
        results = yield from _compute(tasks, vault.result_bytes((climbs + 1) * columns + 1))

        sums = np.array([vault.read_sums(result, layout)[:count] for result in results])
        moved = np.empty((len(results), climbs, count, columns))
        for task, climb in np.ndindex(len(results), climbs):
            moved[task, climb] = vault.read_dusts(results[task], climb, layout)[:count]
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
        yield Check([Payload.of(claim, **blobs)])
        return moved[:, -1].mean(axis=0) if climbs else request.dusts, sums.sum(axis=0)

    def _shift_tasks(self, request: Request, layout: Layout, shares: list[range]) -> list[Payload]:
        vault, workload, climbs = self._vault, self._workload, len(request.steps)
        common = {
            "relinearize": vault.relinearization_key,
            "dusts": vault.dusts(request.dusts, layout),
            **vault.sweep_constants,
        }
        if layout.turns > 1:
            common |= vault.rotation_keys(layout.copies)
        if climbs:
            common |= vault.rotation_keys(*(step for step, _ in workload.sample.fold))
            common |= {f"sample-{number}": blob for number, blob in enumerate(vault.sample)}
            common |= vault.climbs(request.steps)
        return [
            Payload.of(
                ShiftTask(
                    profile=self._circuit.profile,
                    climbs=climbs,
                    sample=workload.sample,
                    sample_blocks=workload.sample_blocks,
                    layout=layout,
                    blocks=list(share),
                ),
                **common,
                **self._blocks(layout, share, request.on_sample),
            )
            for share in shares
        ]

    def _label(self, modes: Array) -> _Steps[Array]:
        vault, profile, on_sample = self._vault, self._circuit.profile, not self._scene.sampled
        layout, shares = self._shares(len(modes), on_sample)
        groups = vault.modes(modes, layout)
        tasks = [
            Payload.of(
                LabelTask(profile=profile, groups=len(groups), blocks=list(share)),
                relinearize=vault.relinearization_key,
                **groups,
                **self._blocks(layout, share, on_sample),
            )
            for share in shares
        ]
        results = yield from _compute(
            tasks, vault.result_bytes(len(groups) * max(map(len, shares)))
        )

        blocks = [
            vault.read_labels(result, number, layout, len(modes))
            for result, share in zip(results, shares, strict=True)
            for number in share
        ]
        labels = np.concatenate(blocks)[: len(self._scene.points)].astype(np.int32)
        claim = LabelClaim(profile=profile, stretch=vault.stretch)
        yield Check([Payload.of(claim, points=self._points, modes=modes, labels=labels)])
        return labels

    def _shares(self, dusts: int, on_sample: bool) -> tuple[Layout, list[range]]:
        if on_sample:
            return self._workload.sample, [range(self._workload.sample_blocks)]
        # Dusts only get fewer, so all rows are encrypted once, as the first sweep wants them.
        self._layout = self._layout or self._workload.layout(dusts)
        return self._layout, self._workload.shares(self._layout)

    def _blocks(self, layout: Layout, share: range, on_sample: bool) -> dict[str, Blob]:
        blocks = (self._vault.block(layout, number, on_sample=on_sample) for number in share)
        return {name: blob for block in blocks for name, blob in block.items()}
