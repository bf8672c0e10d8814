"""One attempt from its plan to its report: the only path by which a result can be released."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kinds import Check, Context, Done, Finding, Kind, Send, Step
from vericlust_common.protocol.messages import Answer, WirePayload
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.receipts import Verdict
from vericlust_common.protocol.records import AttemptState

# A claim may repeat a result's params and references, and must still fit in one message.
_DESCRIPTION_BYTES, _REFERENCE_BYTES = 640 * 2**10, 200


class AttemptEnded(Exception):
    """Cuts an attempt short without a verdict."""

    def __init__(self, state: AttemptState, reason: str, *, pool_at_fault: bool = True) -> None:
        super().__init__(reason)
        self.state = state
        self.pool_at_fault = pool_at_fault


@dataclass
class Report:
    state: AttemptState = AttemptState.INTERRUPTED
    reason: str = ""
    result: WirePayload | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    compute_seconds: float = 0.0
    check_seconds: float = 0.0
    pool_at_fault: bool = True
    """False when the owner or a verifier lost the attempt, which the pool's record then omits."""
    bad_input: bool = False
    """No pool could do this job, so there is no point in another attempt."""


class Courier(Protocol):
    """Carries an attempt's orders. Its methods block, and raise AttemptEnded."""

    def compute(self, tasks: Sequence[Payload], result_bytes: int) -> list[tuple[Answer, Payload]]:
        """The pool's results, in order, out of the pool's reach."""

    def check(self, claim: Payload) -> Answer:
        """The verifier's answer, whose params are a Verdict."""


class Shelf(Protocol):
    """Where a job's arrays lie while the ledger refers to them."""

    def save(self, payload: Payload) -> WirePayload: ...

    def load(self, saved: WirePayload) -> Payload: ...


class Planner(Protocol):
    """Runs a kind's `plan` and `advance`, and keeps their state between steps."""

    def plan(self, kind: Kind, job: Payload, context: Context) -> Step: ...

    def advance(self, reply: Sequence[Payload] | Finding) -> Step: ...


class LocalPlanner:
    _package: Any
    _state: Any

    def plan(self, kind: Kind, job: Payload, context: Context) -> Step:
        self._package = import_module(f"vericlust_owner.{kind}")
        return self._keep(self._package.plan(job, context))

    def advance(self, reply: Sequence[Payload] | Finding) -> Step:
        return self._keep(self._package.advance(self._state, reply))

    def _keep(self, step: Step) -> Step:
        self._state = None if isinstance(step, Done) else step.state
        return step


def conduct(
    kind: Kind, job: WirePayload, context: Context, planner: Planner, courier: Courier, shelf: Shelf
) -> Report:
    report = Report()
    try:
        first = planner.plan(kind, shelf.load(job), context)
        report.result = shelf.save(_follow(first, planner, courier, report))
        report.state = AttemptState.ACCEPTED
    except AttemptEnded as ended:
        report.state, report.reason = ended.state, str(ended)
        report.pool_at_fault = ended.pool_at_fault
    except InputError as error:
        report.reason, report.bad_input = str(error), True
    return report


def _follow(step: Step, planner: Planner, courier: Courier, report: Report) -> Payload:
    checked = False
    while not isinstance(step, Done):
        reply: Sequence[Payload] | Finding
        checked = isinstance(step, Check)
        if isinstance(step, Send):
            replies = courier.compute(step.tasks, step.result_bytes)
            report.compute_seconds += sum(answer.seconds for answer, _ in replies)
            reply = [result for _, result in replies]
        else:
            answer = courier.check(step.claim)
            verdict = Payload(answer.result.params).params_as(Verdict)
            report.check_seconds += answer.seconds
            report.verdicts.append(verdict)
            reply = verdict.finding
            if not reply.accepted:
                raise AttemptEnded(AttemptState.REJECTED, reply.statement)
        try:
            step = planner.advance(reply)
        except MalformedError as error:
            raise AttemptEnded(AttemptState.REJECTED, Finding.malformed(error).statement) from error
    if not checked:
        raise RuntimeError("a job kind tried to release a result that was not checked")
    return step.result


def enforce_result_size(answer: Answer, result_bytes: int) -> None:
    """Reject an oversized result by its signed description, before any of it is fetched."""
    if answer.result.size > result_bytes:
        reason = f"The result holds {answer.result.size:,} bytes; the limit is {result_bytes:,}."
        raise AttemptEnded(AttemptState.REJECTED, reason)
    if len(answer.result.params) + _REFERENCE_BYTES * len(answer.result.blobs) > _DESCRIPTION_BYTES:
        raise AttemptEnded(AttemptState.REJECTED, "The description of the result is too large.")
