"""The rules by which jobs and pools change state. They touch nothing but the ledger."""

import time
import typing
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from vericlust_common.kinds import MAX_STATEMENT_CHARACTERS, Kind
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.receipts import PublicKeys, sign_receipt
from vericlust_common.protocol.records import Attempt, AttemptState, Event, JobState, PoolState
from vericlust_owner.attempt import Report
from vericlust_owner.ledger import Ending, Inputs, Ledger, Submission

# Handing a job back is free, so something must stop a pool from doing it for ever.
MAX_RETURNED_ATTEMPTS = 50
DEADLINE_PASSED = "its deadline passed"


@dataclass(frozen=True, repr=False)
class Lifecycle:
    ledger: Ledger
    signing_key: bytes
    keys: PublicKeys
    isolated: bool
    on_event: Callable[[Event], None]

    def record(self, event: Event) -> None:
        tamed = msgspec.structs.replace(event, detail=_tamed(event.detail))
        self.on_event(self.ledger.add_event(tamed))

    def submit(self, submission: Submission, inputs: Inputs) -> None:
        self.ledger.add_job(submission, inputs)
        self.record(Event(action="job.submitted", job=submission.job, detail=submission.kind))

    def begin(self, job: str, pool: str) -> Attempt:
        number = len(self.ledger.attempts(job)) + 1
        attempt = Attempt(number=number, pool=pool, state=AttemptState.RUNNING, started=time.time())
        self.ledger.put_attempt(job, attempt)
        self.ledger.set_job_state(job, JobState.RUNNING)
        self.record(Event(action="attempt.started", job=job, attempt=number, pool=pool))
        return attempt

    def settle(self, submission: Submission, attempt: Attempt, report: Report) -> None:
        """Close a running attempt, then finish its job or queue it again."""
        job = submission.job
        self._close(job, attempt, report)
        self.ledger.set_job_state(job, JobState.QUEUED)
        states = [each.state for each in self.ledger.attempts(job)]
        lost, returned = states.count(AttemptState.LOST), states.count(AttemptState.RETURNED)
        if report.state is AttemptState.ACCEPTED:
            self._give_verdict(submission, report)
        elif report.state is AttemptState.REJECTED:
            login = keyspace.login("pool", attempt.pool)
            if self.ledger.parties()[login].state is PoolState.ACTIVE:
                self.set_state(login, PoolState.QUARANTINED, f"its result for {job} was rejected")
            else:
                self._reject_stranded_jobs()
        elif report.bad_input:
            self._finish(job, JobState.FAILED, Ending(reason=report.reason, bad_input=True))
        elif lost >= submission.options.max_attempts or returned >= MAX_RETURNED_ATTEMPTS:
            reason = f"gave up after attempt {attempt.number}: {report.reason}"
            self._finish(job, JobState.FAILED, Ending(reason=reason))
        elif not self.ledger.active_pools():
            self.record(Event(action="job.waiting", job=job, detail="every pool is out of service"))
            self._reject_stranded_jobs()

    def stop(self, job: str, state: JobState, reason: str) -> None:
        """End an open job without a verdict."""
        for attempt in self.ledger.attempts(job):
            if attempt.state is AttemptState.RUNNING:
                self._close(job, attempt, Report(reason=reason))
        self._finish(job, state, Ending(reason=reason))

    def recover(self) -> None:
        """Queue again what was running when the owner stopped: attempts live in its memory."""
        for submission in self._in_state(JobState.RUNNING):
            attempt = self.ledger.attempts(submission.job)[-1]
            self.settle(submission, attempt, Report(reason="the owner was restarted"))

    def set_state(self, login: str, state: PoolState, reason: str) -> None:
        self.ledger.set_party_state(login, state, reason)
        self.record(
            party_event(login, "readmitted" if state is PoolState.ACTIVE else state, reason)
        )
        self._reject_stranded_jobs()

    def _reject_stranded_jobs(self) -> None:
        """With no pool left, a job that has had a rejection ends. The rest wait for a pool."""
        if self.ledger.active_pools():
            return
        for submission in self._in_state(JobState.QUEUED):
            attempts = self.ledger.attempts(submission.job)
            if any(attempt.state is AttemptState.REJECTED for attempt in attempts):
                self._give_verdict(submission, Report(reason="no pool is left to try"))

    def _in_state(self, state: JobState) -> list[Submission]:
        kinds = typing.get_args(Kind)
        return [entry.submission for kind in kinds for entry in self.ledger.in_state(state, kind)]

    def _close(self, job: str, attempt: Attempt, report: Report) -> None:
        closed = msgspec.structs.replace(
            attempt,
            state=report.state,
            reason=_tamed(report.reason),
            ended=time.time(),
            compute_seconds=report.compute_seconds,
            check_seconds=report.check_seconds,
        )
        self.ledger.put_attempt(job, closed, report.verdicts)
        if report.pool_at_fault:
            self.ledger.count_attempt(keyspace.login("pool", attempt.pool), report.state)
        self.record(
            Event(
                action=f"attempt.{report.state}",
                job=job,
                attempt=attempt.number,
                pool=attempt.pool,
                detail=closed.reason,
            )
        )

    def _give_verdict(self, submission: Submission, report: Report) -> None:
        result = report.result
        attachment = self.ledger.inputs(submission.job).attachment
        signed = sign_receipt(
            self.signing_key,
            keys=self.keys,
            isolated=self.isolated,
            job=submission.job,
            kind=submission.kind,
            request=submission.request,
            attachment=attachment,
            result=result,
            attempts=self.ledger.attempts(submission.job),
            verdicts=self.ledger.verdicts(submission.job),
        )
        ending = Ending(reason=report.reason, result=result, attachment=attachment, receipt=signed)
        self._finish(submission.job, JobState.ACCEPTED if result else JobState.REJECTED, ending)

    def _finish(self, job: str, state: JobState, ending: Ending) -> None:
        if not ending.bad_input:
            ending = msgspec.structs.replace(ending, reason=_tamed(ending.reason))
        self.ledger.end_job(job, state, ending)
        self.record(Event(action=f"job.{state}", job=job, detail=ending.reason))


def party_event(login: str, what: str, reason: str = "") -> Event:
    group, _, name = login.partition(":")
    if group == "pool":
        return Event(action=f"pool.{what}", pool=name, detail=reason)
    return Event(action=f"{group}.{what}", detail=name)


def _tamed(reason: str) -> str:
    """A reason can quote a pool, which must not get to write control codes to a terminal."""
    return "".join(
        each if each.isprintable() else " " for each in reason[:MAX_STATEMENT_CHARACTERS]
    )
