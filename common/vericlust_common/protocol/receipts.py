"""The receipt, which binds the verifier's verdicts to a job's data and result."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol import canonical, signing
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import BlobRef, Manifest, decode
from vericlust_common.protocol.records import Attempt
from vericlust_common.protocol.verdicts import (
    VERDICT_PREFIX,
    Verdict,
    format_1_text,
    signed_form,
    with_signature,
    without,
)

RECEIPT_FORMAT = 2
MAX_SOURCE_BYTES = 32 * 2**10
"""Of an attachment whose params are longer, a receipt holds only the hash."""

_RECEIPT_PREFIX = b"vericlust receipt\n"
_Value = str | int | bool | list[str] | None


class PublicKeys(msgspec.Struct, frozen=True, omit_defaults=True):
    """The Ed25519 public keys of a deployment's owner and verifier."""

    owner: bytes
    verifier: bytes
    earlier_verifiers: Annotated[tuple[bytes, ...], msgspec.Meta(max_length=100)] = ()
    """Only in the receipt of a job that has verdicts from before a rotation."""


class Vouched(NamedTuple):
    """Which parts of an accepted receipt the verifier signed too. The rest is the owner's word."""

    parameters: bool = False
    inputs: bool = False
    released: bool = False


class Spent(NamedTuple):
    """Seconds of work on a job, summed over all tasks of all attempts."""

    pools: float
    """As the pools report it."""
    verifiers: float
    owner: float | None
    """Admitting the job, choosing its start and planning. None if the receipt does not say."""


class Receipt(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The owner's word on a finished job: what went in, who tried, and what was released.

    It keeps the JSON that it was read from, so that fields which this release does not know are
    verified and written out again. A field that is added here must be UNSET by default.
    """

    signature: bytes = b""
    format: int = RECEIPT_FORMAT
    job: str
    kind: str
    verdict: Literal["accepted", "rejected"]
    isolated: bool
    """False in embedded mode, where worker and verifier share the caller's process."""
    parameters: dict[str, Any]
    inputs: dict[str, BlobRef]
    source: dict[str, Any] | UnsetType = UNSET
    """How the client read its data, and hashes of the names and ids that go with the rows."""
    attachment_sha256: str | UnsetType = UNSET
    released: dict[str, BlobRef]
    summary: dict[str, Any]
    attempts: list[Attempt]
    owner_seconds: float | UnsetType = UNSET
    verdicts: list[Verdict]
    keys: PublicKeys

    @property
    def findings(self) -> list[Finding]:
        """What the verifier found of the released result or, without one, in the last attempt.

        If several verifiers shared the rows, the first speaks for all.
        """
        verdicts = self._deciding_verdicts
        return [each.finding for each in verdicts if not each.scope.part or not each.scope.part[0]]

    @property
    def spent(self) -> Spent:
        return Spent(
            round(sum(attempt.compute_seconds for attempt in self.attempts), 4),
            round(sum(attempt.check_seconds for attempt in self.attempts), 4),
            None if self.owner_seconds is UNSET else self.owner_seconds,
        )

    def to_json(self) -> bytes:
        return msgspec.json.format(self._text) + b"\n"

    @classmethod
    def from_json(cls, text: bytes | str) -> Receipt:
        """Parse a receipt, without checking its signatures. Raises InputError."""
        try:
            text = text.encode() if isinstance(text, str) else text
            version = msgspec.json.decode(text, type=_Versioned).format
            if version not in (1, RECEIPT_FORMAT):
                raise InputError(f"this receipt has format {version}; upgrade vericlust to read it")
            document = canonical.loads(text, exact_integers=version == 1)
            receipt = msgspec.convert(_with_known_attempt_fields(document), cls)
        except InputError:
            raise
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise InputError(f"this is not a vericlust receipt: {error}") from error
        vars(receipt)["_text"] = text
        return receipt

    def verify(self, trusted: PublicKeys) -> Vouched:
        """Check the receipt offline. Raises MalformedError, naming the step that failed.

        1. It names the trusted keys.
        2. The owner signed it.
        3. The verifier signed each verdict, for an attempt of this job.
        4. An accepted result has a verdict, and every verdict on it accepts. No other is released.
        5. Parameters, inputs and released arrays are those that the verifier says it checked.
        """
        if self.keys != trusted:  # 1
            raise MalformedError("it was signed with the keys of another deployment")
        old = self.format == 1
        document = canonical.loads(self._text, exact_integers=old)
        _require_signature(self, trusted, document, format_1_text if old else _signed_form)  # 2
        attempts = {(self.job, attempt.number, attempt.pool) for attempt in self.attempts}
        attempts.add((self.job, 0, ""))  # The work of several pools, checked together.
        for verdict, fields in zip(self.verdicts, document["verdicts"], strict=True):  # 3
            _require_signature(verdict, trusted, fields, format_1_text if old else signed_form)
            same_kind = verdict.kind in (UNSET, self.kind)
            if (verdict.job, verdict.attempt, verdict.pool) not in attempts or not same_kind:
                raise MalformedError("it holds a verdict on another job")
        if self.verdict != "accepted":  # 4
            if self.released:
                raise MalformedError("it releases a result that was not accepted")
            return Vouched()
        verdicts = self._deciding_verdicts
        if not verdicts or not all(
            each.finding.accepted and not each.scope.interim for each in verdicts
        ):
            raise MalformedError("the verifier did not accept the released result")
        each = [
            self._compare_with(verdict, _checked_with(verdict, verdicts)) for verdict in verdicts
        ]  # 5
        if verdicts[0].scope.part:
            self._require_inertia_of_parts(verdicts)
        return Vouched(*map(any, zip(*each, strict=True)))

    def _require_inertia_of_parts(self, verdicts: Sequence[Verdict]) -> None:
        parts = [each.finding.figures.get("part_inertia") for each in verdicts]
        total = sum(part for part in parts if isinstance(part, int | float))
        stated = self.summary.get("inertia", total)
        # Languages round a sum differently.
        if not (isinstance(stated, int | float) and math.isclose(stated, total, rel_tol=1e-12)):
            raise MalformedError("its summary and the verifier disagree on 'inertia'")

    def _compare_with(self, verdict: Verdict, checked: dict[str, BlobRef]) -> Vouched:
        """What is compared depends on the verdict alone, which the owner cannot sign."""
        scope, figures = verdict.scope, verdict.finding.figures
        if scope.parameters is not None and scope.parameters != self.parameters:
            raise MalformedError("the verifier checked a job with other parameters")
        if scope.inputs:
            for name in (*scope.inputs, *self.inputs):
                if self.inputs.get(name) != checked.get(name):
                    raise MalformedError(f"the verifier checked a job with other {name!r}")
        if scope.released:
            if self.released != {name: checked.get(own) for name, own in scope.released.items()}:
                raise MalformedError("the released arrays are not those that the verifier checked")
            for name, value in self.summary.items():
                if figures.get(name, value) != value:
                    raise MalformedError(f"its summary and the verifier disagree on {name!r}")
        return Vouched(scope.parameters is not None, bool(scope.inputs), bool(scope.released))

    @property
    def _deciding_verdicts(self) -> list[Verdict]:
        """Those that vouch for released arrays, from whichever attempt, or else the last's."""
        vouching = [each for each in self.verdicts if each.finding.accepted and each.scope.released]
        last = [0, *(attempt.number for attempt in self.attempts[-1:])]
        return vouching or [verdict for verdict in self.verdicts if verdict.attempt in last]

    @cached_property
    def _text(self) -> bytes:
        """Set by `from_json`. A copy, or a pickle of format 1, has only the fields."""
        return msgspec.json.encode(self)

    def __reduce__(self) -> tuple[Callable[[bytes], Receipt], tuple[bytes]]:
        return Receipt.from_json, (self._text,)


def sign_receipt(
    signing_key: bytes,
    *,
    keys: PublicKeys,
    isolated: bool,
    job: str,
    kind: str,
    request: Manifest,
    attachment: Manifest | None,
    result: Manifest | None,
    attempts: Sequence[Attempt],
    verdicts: Sequence[Verdict],
    summary: dict[str, Any] | None = None,
    owner_seconds: float | None = None,
) -> bytes:
    """Build and sign a receipt, and return its JSON, which `Receipt.from_json` reads.

    A job without a `result` is rejected. `summary` is the result's params unless it is given.
    """
    parameters = msgspec.msgpack.decode(request.params)
    if result and verdicts and (used := verdicts[-1].scope.parameters) is not None:
        # A request may leave values open, and the verifier names those that the job ran with.
        parameters = used | {name: each for name, each in parameters.items() if each is not None}
    if summary is None:
        summary = msgspec.msgpack.decode(result.params) if result else {}
    written: list[Any] = [verdict.in_receipt() for verdict in verdicts]
    receipt = Receipt(
        job=job,
        kind=kind,
        verdict="accepted" if result else "rejected",
        isolated=isolated,
        parameters=canonical.representable(parameters),
        inputs=request.blobs,
        source=_source_in(attachment) if attachment else UNSET,
        attachment_sha256=attachment.sha256 if attachment else UNSET,
        released=result.blobs if result else {},
        summary=canonical.representable(summary),
        attempts=[_rounded(attempt) for attempt in attempts],
        owner_seconds=UNSET if owner_seconds is None else round(owner_seconds, 4),
        verdicts=written,
        keys=keys,
    )
    fields = {n: each for n, each in msgspec.structs.asdict(receipt).items() if each is not UNSET}
    text, signed = canonical.encode(without(fields, "signature"))
    return with_signature(text, signing.sign(signing_key, _RECEIPT_PREFIX + signed))


def _checked_with(verdict: Verdict, verdicts: Sequence[Verdict]) -> dict[str, BlobRef]:
    """The arrays that a verdict saw and, if it is on a part of the rows, those of the other parts.

    Raises MalformedError if a part is missing.
    """
    if verdict.scope.part is None:
        return verdict.checked
    count = verdict.scope.part[1]
    if len(verdicts) != count or any(
        each.scope.part != (at, count) for at, each in enumerate(verdicts)
    ):
        raise MalformedError("it lacks the verdict on a part of the rows")
    shared = {name: each.checked.get(name) for each in verdicts for name in each.scope.inputs}
    return {name: ref for name, ref in shared.items() if ref} | verdict.checked


class _Versioned(msgspec.Struct):
    format: int


class _Attached(msgspec.Struct):
    """The one part of an attachment that is meant for the receipt."""

    source: dict[str, _Value | dict[str, _Value]]


def _source_in(attachment: Manifest) -> dict[str, Any] | UnsetType:
    if len(attachment.params) > MAX_SOURCE_BYTES:
        return UNSET
    try:
        return dict(canonical.representable(decode(attachment.params, _Attached).source))
    except MalformedError:  # Any program may attach anything.
        return UNSET


def _rounded(attempt: Attempt) -> Attempt:
    """Round durations to four decimals. Below that, Python's json and RFC 8785 differ."""
    return msgspec.structs.replace(
        attempt,
        compute_seconds=round(attempt.compute_seconds, 4),
        check_seconds=round(attempt.check_seconds, 4),
    )


def _with_known_attempt_fields(document: dict[str, Any]) -> dict[str, Any]:
    """Drop unknown fields from attempts, so that a later release's receipt can be read."""
    attempts = msgspec.convert(document.get("attempts"), list[dict[str, Any]])
    known = Attempt.__struct_fields__
    return document | {"attempts": [{n: each[n] for n in known if n in each} for each in attempts]}


def _signed_form(document: dict[str, Any]) -> bytes:
    return canonical.dumps(without(document, "signature"))


def _require_signature(
    signed: Receipt | Verdict,
    keys: PublicKeys,
    fields: dict[str, Any],
    form: Callable[[dict[str, Any]], bytes],
) -> None:
    signer, candidates, prefix = (
        ("owner", [keys.owner], _RECEIPT_PREFIX)
        if isinstance(signed, Receipt)
        else ("verifier", [keys.verifier, *keys.earlier_verifiers], VERDICT_PREFIX)
    )
    for key in candidates:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            return signing.verify(key, signed.signature, prefix + form(fields))
    raise MalformedError(f"the {signer}'s signature does not match its contents")
