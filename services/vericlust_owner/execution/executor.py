"""Feeds stimuli to the scheduler, and carries out each decision."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from vericlust_common import logs
from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.kinds import PlanContext, attempt_secret, find_kind
from vericlust_common.plans import Check, CheckOutput, Checkpoint, Done, Send, Step
from vericlust_common.protocol import canonical, keyspace
from vericlust_common.protocol.channels import MAX_MESSAGE_BYTES
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.messages import TaskResult
from vericlust_common.protocol.payloads import Payload, WirePayload
from vericlust_common.protocol.records import Attempt, AttemptState, JobState, Progress, Waiting
from vericlust_common.protocol.verdicts import Verdict
from vericlust_common.storage import DamagedFileError
from vericlust_owner.execution.planners import LocalPlanner, Planner
from vericlust_owner.execution.ports import Background, Files, Transport
from vericlust_owner.execution.recorder import Recorder
from vericlust_owner.ledger import Inputs, Submission
from vericlust_owner.scheduling import Scheduler, decisions, stimuli
from vericlust_owner.scheduling.stimuli import Stimulus

_ENVELOPE_BYTES = 1024
"""Room for a task message's other fields, its seal and its signature."""


@dataclass(eq=False)
class _Work:
    """The owner's own computing for one job: its preparation, or one plan."""

    job: str
    kind: str
    quick: bool = False
    context: PlanContext = field(default_factory=lambda: PlanContext(b""))
    planner: Planner = field(default_factory=LocalPlanner)
    cancelled: bool = False
    prepared: Inputs | None = None
    step_seconds: float = 0.0
    """How long its latest step took."""

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise UnfinishedError("the job was stopped")


@dataclass(kw_only=True, repr=False)
class TaskExecutor:
    """The scheduler, joined to the ledger, the plans and the workers. One thread uses it."""

    scheduler: Scheduler
    recorder: Recorder
    transport: Transport
    files: Files
    background: Background
    seal_key: bytes
    """The key that the owner shares with the verifier."""
    new_planner: Callable[[str], Planner] = lambda kind: LocalPlanner()

    def __post_init__(self) -> None:
        self._ledger = self.recorder.ledger
        self._work: dict[str, _Work] = {}
        self._pending: deque[tuple[Stimulus, _Work | None]] = deque()
        self._handling = False
        self._unsaved_seconds: defaultdict[str, float] = defaultdict(float)

    def load(self) -> None:
        """Tell the scheduler of the ledger's parties and open jobs."""
        self._ledger.waste_undecided_work()
        for entry in self._ledger.parties().values():
            if entry.party.role == "pool":
                self.handle(stimuli.PoolChanged(entry.party.name, entry.state))
            elif entry.party.is_client:
                name = entry.party.name
                self.handle(stimuli.ClientChanged(name, self._ledger.client_terms(name)))
        for job in list(self._ledger.open_jobs()):
            name = job.submission.job
            self._add(job.submission, self._ledger.inputs(name), self._ledger.attempts(name))

    def submit(self, submission: Submission, inputs: Inputs) -> None:
        self._ledger.add_job(submission, inputs)
        self.recorder.record(
            Event(action=Action.JOB_SUBMITTED, job=submission.job, detail=submission.kind)
        )
        self._add(submission, inputs, [])

    def receive_result(self, login: str, result: TaskResult, payload: Payload | None) -> None:
        """Take in a result, whose payload is None unless it is whole. Raises MalformedError."""
        checked = None
        if payload and login == keyspace.VERIFIER:
            verdict, params = payload.params_as(tuple[Verdict, bytes])
            checked = verdict, CheckOutput(verdict.finding, Payload(params, payload.blobs), verdict)
        self.handle(stimuli.ResultReceived(login, result, payload, checked))

    def handle(self, stimulus: Stimulus, origin: _Work | None = None) -> None:
        """Act on a stimulus and all that follows at once. Raises MalformedError for a stale one."""
        self._pending.append((stimulus, origin))
        if self._handling:
            return
        self._handling = True
        try:
            while self._pending:
                self._handle_one(*self._pending.popleft())
        finally:
            self._handling = False

    def why_waiting(self, job: str) -> Waiting | None:
        """Ask the present scheduler, which `reset` replaces."""
        return self.scheduler.why_waiting(job)

    def reset(self, scheduler: Scheduler) -> None:
        """Drop all running work as a crash would, and go on with a new scheduler."""
        self.close()
        self.scheduler = scheduler
        self.handle(stimuli.Paused())

    def close(self) -> None:
        """Stop all planning. The ledger is left as a crash would leave it."""
        self._pending.clear()
        for job in list(self._work):
            self._cancel_work(job)

    def _add(self, new: Submission, inputs: Inputs, attempts: list[Attempt]) -> None:
        self.handle(
            stimuli.JobAdded(
                job=new.job,
                kind=new.kind,
                submitted=new.time,
                options=new.options,
                client=new.client,
                inherited=new.inherited,
                prepared=inputs.prepared,
                attempts=attempts,
            )
        )

    def _handle_one(self, stimulus: Stimulus, origin: _Work | None) -> None:
        if origin and origin.cancelled:
            self.files.tidy(origin.job)  # The work may have stored arrays after its job ended.
            return
        if origin:
            self._unsaved_seconds[origin.job] += origin.step_seconds
        match stimulus:
            case stimuli.JobPrepared() if origin and origin.prepared:
                self._save_inputs(origin.job, origin.prepared)
                del self._work[origin.job]
            case stimuli.StepPlanned(job, Checkpoint(state, progress)):
                self._record_checkpoint(job, state.wire, progress)
        for decision in self.scheduler.handle(stimulus):
            self._carry_out(decision)

    def _carry_out(self, decision: decisions.Decision) -> None:
        match decision:
            case Event():
                self.recorder.record(decision)
            case decisions.SendTask():
                self.transport.send(decision)
            case decisions.CloseLease():
                self.transport.close(decision)
            case decisions.AdvancePlan():
                work = self._work[decision.job]
                self._take_step(work, partial(work.planner.advance, decision.reply))
            case decisions.StartPlan():
                self._start_plan(decision)
            case decisions.ClosePlan():
                self._cancel_work(decision.job)
            case decisions.PrepareJob():
                self._prepare(decision)
            case decisions.EndJob():
                self._cancel_work(decision.job)
                self.recorder.end_job(decision, self._unsaved_seconds.pop(decision.job, 0.0))
                self.files.tidy(decision.job)
            case decisions.SaveAttempt(job, Attempt(state=AttemptState.REJECTED) as attempt):
                self.recorder.record(decision)
                if job in self._work:
                    self._work[job].context.caught[attempt.number] = attempt.pool
            case _:
                self.recorder.record(decision)

    def _prepare(self, decision: decisions.PrepareJob) -> None:
        job, inputs = decision.job, self._ledger.inputs(decision.job)
        work = self._work[job] = _Work(job, decision.kind)
        self.recorder.record(Event(action=Action.JOB_PREPARING, job=job))

        def prepare() -> Stimulus:
            try:
                store, owner = self.files.of_job(job), find_kind(work.kind).owner
                prepared = owner.prepare(store.load(inputs.admitted), work.raise_if_cancelled)
                work.prepared = replace(inputs, admitted=store.save(prepared), prepared=True)
            except Exception as error:
                return _failed(job, error)
            return stimuli.JobPrepared(job)

        self._run(work, prepare)

    def _start_plan(self, decision: decisions.StartPlan) -> None:
        job, kind = decision.job, decision.kind
        inputs, checkpoint = self._ledger.inputs(job), self._ledger.checkpoint(job)
        context = PlanContext(attempt_secret(self.seal_key, job, decision.attempt))
        if checkpoint:
            rejected = (
                each for each in self._ledger.attempts(job) if each.state is AttemptState.REJECTED
            )
            context.caught = {each.number: each.pool for each in rejected}
        work = self._work[job] = _Work(job, kind, inputs.quick, context)
        try:
            work.planner = self.new_planner(kind)
        except OSError as error:  # The machine has no room for another process.
            self.handle(stimuli.PlanFailed(job, _reason(job, error), malformed=False), work)
            return

        def start() -> Step | Done:
            if checkpoint:
                # A damaged checkpoint costs the work that it held, but not the job.
                with suppress(DamagedFileError, MalformedError):
                    store = self.files.of_checkpoint(job, checkpoint)
                    context.checkpoint = store.load(checkpoint).in_memory()
            try:
                payload = self.files.of_job(job).load(inputs.admitted)
            except MalformedError as error:
                raise DamagedFileError(f"the ledger is damaged: {error}") from error
            return work.planner.start(kind, payload, context)

        self._take_step(work, start)

    def _take_step(self, work: _Work, step_of_plan: Callable[[], Step | Done]) -> None:
        job, context = work.job, work.context
        context.worker_slots, context.verifier_slots = self.scheduler.slots_for(job)

        def take() -> Stimulus:
            try:
                return self._planned(job, step_of_plan())
            except MalformedError as error:
                return stimuli.PlanFailed(job, Finding.malformed(error).statement, malformed=True)
            except (InputError, DamagedFileError) as error:
                return _failed(job, error)
            except Exception as error:
                return stimuli.PlanFailed(job, _reason(job, error), malformed=False)

        self._run(work, take)

    def _planned(self, job: str, step: Step | Done) -> Stimulus:
        """Do a step's hashing and storing here, since this may be a background thread."""
        match step:
            case Done():
                _require_summary(step.result)
                return stimuli.PlanFinished(
                    job, self.files.of_job(job).save(step.result), step.verdicts
                )
            case Checkpoint():
                self.files.of_checkpoint(job, step.state.wire).save(step.state)
            case Send(payloads) | Check(payloads):
                for payload in payloads:
                    _require_fit(payload.wire, [*payload.blobs.keys() & step.cached_blobs])
        return stimuli.StepPlanned(job, step)

    def _run(self, work: _Work, action: Callable[[], Stimulus]) -> None:
        def timed() -> Stimulus:
            began = time.perf_counter()
            stimulus = action()
            work.step_seconds = time.perf_counter() - began
            return stimulus

        if work.quick:
            self.handle(timed(), work)
        else:
            self.background.in_background(timed, partial(self.handle, origin=work))

    def _save_inputs(self, job: str, inputs: Inputs) -> None:
        seconds = inputs.owner_seconds + self._unsaved_seconds.pop(job, 0.0)
        self._ledger.set_inputs(job, replace(inputs, owner_seconds=seconds))

    def _record_checkpoint(
        self, job: str, checkpoint: WirePayload, progress: Progress | None
    ) -> None:
        previous = self._ledger.checkpoint(job)
        self._ledger.put_checkpoint(job, checkpoint, progress)
        self._save_inputs(job, self._ledger.inputs(job))
        if progress:
            self.recorder.record(Event(action=Action.JOB_PROGRESS, job=job, **asdict(progress)))
        if previous and previous != checkpoint:
            self.files.delete_checkpoint(job, previous)

    def _cancel_work(self, job: str) -> None:
        if work := self._work.pop(job, None):
            work.cancelled = True
            work.planner.close()


def _failed(job: str, error: Exception) -> stimuli.JobStopped:
    if isinstance(error, InputError):
        return stimuli.JobStopped(job, JobState.FAILED, error.with_options, True, error.parts)
    return stimuli.JobStopped(job, JobState.FAILED, _reason(job, error))


def _require_fit(payload: WirePayload, cached: list[str]) -> None:
    """The transport must not raise, and a claim may repeat what several results held."""
    if (
        size := len(msgspec.msgpack.encode([payload, cached]))
    ) > MAX_MESSAGE_BYTES - _ENVELOPE_BYTES:
        raise UnfinishedError(f"a task's description of {size:,} bytes does not fit in a message")


def _require_summary(result: Payload) -> None:
    """A result's params go into the receipt, and a kind may have left them as a pool sent them."""
    try:
        canonical.encode(canonical.representable(result.params_as(dict[str, Any])))
    except (ValueError, TypeError, RecursionError) as error:
        raise UnfinishedError(f"the result's params cannot go into a receipt: {error}") from error


def _reason(job: str, error: Exception) -> str:
    """Word an error for the job's history. One that nobody expected is also logged in full."""
    if not isinstance(error, UnfinishedError | OSError | MemoryError):
        logs.exception("plan.crashed", job=job)
    return f"the owner failed: {error}"
