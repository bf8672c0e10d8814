"""Turns a claim into a signed verdict."""

from dataclasses import dataclass

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kinds import CheckContext, TaskContext, attempt_secret, find_kind
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.verdicts import Verdict
from vericlust_common.runtime.task_blobs import rehash_cached


@dataclass(frozen=True, repr=False)
class Verifier:
    """The verifier's handler. Its result holds the verdict, and whatever the check computed."""

    signing_key: bytes
    seal_key: bytes

    def __call__(self, message: TaskMessage, claim: Payload, context: TaskContext) -> Payload:
        secret = attempt_secret(self.seal_key, message.job, message.attempt)
        try:
            finding, output, _ = self.check(
                message.kind, claim, CheckContext(secret, context.threads)
            )
        except MalformedError as error:
            finding, output, _ = CheckOutput(Finding.malformed(error))
        if not finding.accepted:
            rehash_cached(claim)  # A disk can change a file and leave its times as they were.
        verdict = Verdict(
            job=message.job,
            kind=message.kind,
            attempt=message.attempt,
            pool=message.pool,
            finding=finding,
            checked=message.payload.blobs,
            claim_sha256=message.payload.sha256,
        )
        return Payload.of((verdict.signed(self.signing_key), output.params), **output.blobs)

    def check(self, kind: str, claim: Payload, context: CheckContext) -> CheckOutput:
        """Raises MalformedError. An experiment overrides this to seed the check."""
        return find_kind(kind).verifier.check(claim, context)


def make_handler(credential: Credential) -> Verifier:
    if not credential.seal_key:
        raise InputError("the verifier's credential has no seal_key")
    return Verifier(credential.signing_key, credential.seal_key)
