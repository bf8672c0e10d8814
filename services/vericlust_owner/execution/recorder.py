"""Writes the scheduler's decisions to the ledger, and signs receipts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.keyring import signers_among
from vericlust_common.protocol.receipts import PublicKeys, sign_receipt
from vericlust_common.protocol.records import JobState, PoolState
from vericlust_owner.ledger import Ending, Ledger
from vericlust_owner.scheduling import decisions


@dataclass(frozen=True, repr=False)
class Recorder:
    """Records what happens to jobs and pools. It never commits."""

    ledger: Ledger
    signing_key: bytes
    keys: PublicKeys
    isolated: bool
    on_event: Callable[[Event], None]
    retired_verifiers: Sequence[bytes] = ()
    """A job that was open during a rotation may have verdicts that one of these signed."""

    def record(self, decision: decisions.LedgerDecision) -> None:
        ledger = self.ledger
        match decision:
            case Event():
                self.on_event(ledger.add_event(decision))
            case decisions.SaveAttempt():
                ledger.put_attempt(decision.job, decision.attempt, decision.verdicts)
            case decisions.SaveJobState():
                ledger.set_job_state(decision.job, decision.state)
            case decisions.CountAttempt():
                ledger.count_attempt(keyspace.login("pool", decision.pool), decision.state)
            case decisions.CountWork(job, client, pool, accepted, wasted, undecided):
                ledger.count_work(pool, client, accepted, wasted)
                ledger.set_undecided_work(job, pool, client, undecided)
            case decisions.QuarantinePool():
                login = keyspace.login("pool", decision.pool)
                ledger.set_party_state(login, PoolState.QUARANTINED, decision.reason)

    def end_job(self, end: decisions.EndJob, unsaved_seconds: float) -> None:
        """`unsaved_seconds` is the owner's work on the job that its inputs do not count yet."""
        self.ledger.end_job(end.job, end.state, self._ending(end, unsaved_seconds))

    def _ending(self, end: decisions.EndJob, unsaved_seconds: float) -> Ending:
        if end.state not in (JobState.ACCEPTED, JobState.REJECTED):
            return Ending(reason=end.reason, bad_input=end.bad_input, parts=end.parts)
        submission, inputs = self.ledger.submission(end.job), self.ledger.inputs(end.job)
        attachment = inputs.attachment
        verdicts = [*self.ledger.verdicts(end.job), *end.verdicts]
        earlier = signers_among(self.retired_verifiers, verdicts)
        receipt = sign_receipt(
            self.signing_key,
            keys=PublicKeys(self.keys.owner, self.keys.verifier, earlier),
            isolated=self.isolated,
            job=end.job,
            kind=submission.kind,
            request=submission.request,
            attachment=attachment,
            result=end.result,
            attempts=self.ledger.attempts(end.job),
            verdicts=verdicts,
            owner_seconds=inputs.owner_seconds + unsaved_seconds,
        )
        return Ending(reason=end.reason, result=end.result, attachment=attachment, receipt=receipt)
