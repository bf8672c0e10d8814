"""Turn a claim into a signed verdict."""

from dataclasses import dataclass
from importlib import import_module

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kinds import Context, Finding
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import Order
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.verdicts import Verdict


@dataclass(frozen=True, repr=False)
class Verifier:
    signing_key: bytes
    seal_key: bytes
    threads: int

    def __call__(self, order: Order, claim: Payload) -> Payload:
        check = import_module(f"vericlust_verifier.{order.kind}").check
        try:
            finding = check(
                claim, Context.of(self.seal_key, order.job, order.attempt, self.threads)
            )
        except MalformedError as error:
            finding = Finding.malformed(error)
        verdict = Verdict(
            job=order.job,
            kind=order.kind,
            attempt=order.attempt,
            pool=order.pool,
            finding=finding,
            checked=order.task.blobs,
            claim_sha256=order.task.sha256,
        )
        return Payload.of(verdict.signed(self.signing_key))


def make_handler(credential: Credential, *, threads: int) -> Verifier:
    if not credential.seal_key:
        raise InputError("the verifier's credential has no seal_key")
    return Verifier(credential.signing_key, credential.seal_key, threads)
