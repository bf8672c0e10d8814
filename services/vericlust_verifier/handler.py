"""Turn a claim into a signed verdict."""

from dataclasses import dataclass
from importlib import import_module

from vericlust_common.credentials import Credential
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kinds import Context, Finding
from vericlust_common.messages import Order
from vericlust_common.parcels import Parcel
from vericlust_common.verdicts import Verdict


@dataclass(frozen=True, repr=False)
class Verifier:
    signing_key: bytes
    seal_key: bytes
    threads: int

    def __call__(self, order: Order, claim: Parcel) -> Parcel:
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
        return Parcel.of(verdict.signed(self.signing_key))


def make_handler(credential: Credential, *, threads: int) -> Verifier:
    if not credential.seal_key:
        raise InputError("the verifier's credential has no seal_key")
    return Verifier(credential.signing_key, credential.seal_key, threads)
