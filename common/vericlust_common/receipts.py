"""Signed verdicts, and the receipt that binds them to a job's data and result."""

from __future__ import annotations

import json
from typing import Any, Literal, Self

import msgspec

from vericlust_common import signing
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kinds import Finding, Kind
from vericlust_common.parcels import BlobRef
from vericlust_common.records import Attempt

RECEIPT_FORMAT = 1


class _Signed(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A JSON document whose signature covers all of its other fields."""

    signature: bytes = b""

    def signed(self, signing_key: bytes) -> Self:
        signature = signing.sign(signing_key, self.signed_bytes())
        return msgspec.structs.replace(self, signature=signature)

    def signed_bytes(self) -> bytes:
        fields = json.loads(msgspec.json.encode(self))
        del fields["signature"]
        text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
        return f"vericlust {type(self).__name__.lower()}\n{text}".encode()


class Verdict(_Signed, frozen=True, kw_only=True):
    """The verifier's word on one claim."""

    job: str
    attempt: int
    pool: str
    finding: Finding
    checked: dict[str, BlobRef]
    """The arrays that the verifier saw."""
    claim_sha256: str


class PublicKeys(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    owner: bytes
    verifier: bytes


class Receipt(_Signed, frozen=True, kw_only=True):
    """The owner's word on a finished job: what went in, who tried, and what was released."""

    format: int = RECEIPT_FORMAT
    job: str
    kind: Kind
    verdict: Literal["accepted", "rejected"]
    isolated: bool
    """False in embedded mode, where worker and verifier share the caller's process."""
    parameters: dict[str, Any]
    inputs: dict[str, BlobRef]
    released: dict[str, BlobRef]
    summary: dict[str, Any]
    attempts: list[Attempt]
    verdicts: list[Verdict]
    keys: PublicKeys

    @property
    def findings(self) -> list[Finding]:
        """What the verifier found in the last attempt."""
        last = self.attempts[-1].number
        return [verdict.finding for verdict in self.verdicts if verdict.attempt == last]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @classmethod
    def from_json(cls, text: bytes | str) -> Receipt:
        """Raises InputError."""
        try:
            version = msgspec.json.decode(text, type=_Versioned).format
            if version != RECEIPT_FORMAT:
                raise InputError(f"this receipt has format {version}; upgrade vericlust to read it")
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"this is not a vericlust receipt: {error}") from error

    def verify(self, trusted: PublicKeys) -> None:
        """Check the receipt offline. Raises MalformedError, naming the step that failed.

        1. It names the trusted keys.
        2. The owner signed it.
        3. The verifier signed each verdict, for an attempt of this job.
        4. An accepted result has a verdict, and every verdict on it accepts.
        """
        if self.keys != trusted:  # 1
            raise MalformedError("it was signed with the keys of another deployment")
        _verify_signature("owner", trusted.owner, self)  # 2
        attempts = {(self.job, attempt.number, attempt.pool) for attempt in self.attempts}
        for verdict in self.verdicts:  # 3
            _verify_signature("verifier", trusted.verifier, verdict)
            if (verdict.job, verdict.attempt, verdict.pool) not in attempts:
                raise MalformedError("it holds a verdict on another job")
        if self.verdict == "accepted":  # 4
            findings = self.findings if self.attempts else []
            if not findings or not all(finding.accepted for finding in findings):
                raise MalformedError("the verifier did not accept the released result")


class _Versioned(msgspec.Struct):
    format: int


def _verify_signature(signer: str, public: bytes, document: _Signed) -> None:
    try:
        signing.verify(public, document.signature, document.signed_bytes())
    except MalformedError as error:
        raise MalformedError(f"the {signer}'s signature does not match its contents") from error
