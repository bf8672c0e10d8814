"""The verifier's signed verdict on one claim, and how it is written into a receipt."""

import base64
import json
from typing import Any, Self

import msgspec
from msgspec import UNSET, UnsetType

from vericlust_common.protocol import canonical, signing
from vericlust_common.protocol.findings import Finding, Scope
from vericlust_common.protocol.payloads import BlobRef

VERDICT_PREFIX = b"vericlust verdict\n"
_FORMAT_1_CHECKS_OF_RELEASED_ARRAYS = ("exact", "replay", "sample", "steps")


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """The verifier's word on one claim.

    A verdict of format 1 is signed over its fields as they are here, so a field that is added
    to this class or to Finding must be UNSET by default.
    """

    signature: bytes = b""
    job: str
    kind: str | UnsetType = UNSET
    attempt: int
    pool: str
    finding: Finding
    checked: dict[str, BlobRef]
    """The arrays that the verifier saw."""
    claim_sha256: str
    signed_text: str | UnsetType = UNSET
    """The JSON that was signed. It carries fields that the owner does not know to the receipt."""

    def signed(self, signing_key: bytes) -> Self:
        text = canonical.dumps(self._signed_fields())
        signature = signing.sign(signing_key, VERDICT_PREFIX + text)
        return msgspec.structs.replace(self, signature=signature, signed_text=text.decode())

    def in_receipt(self) -> msgspec.Raw:
        """The JSON that stands for this verdict in a receipt of format 2."""
        if self.signed_text is not UNSET:
            return msgspec.Raw(with_signature(self.signed_text.encode(), self.signature))
        fields = self._signed_fields()
        text = format_1_text(fields)
        # The receipt writes 4.0 as 4, which loses what a verifier of format 1 signed.
        if self.kind is UNSET and canonical.dumps(fields) != text:
            fields["signed_text"] = text.decode()
        return msgspec.Raw(with_signature(msgspec.json.encode(fields), self.signature))

    @property
    def scope(self) -> Scope:
        """What an accepting verdict vouches for. In format 1, it follows from the check's name."""
        finding = self.finding
        if finding.scope is not UNSET:
            return finding.scope
        best = finding.figures.get("best_start")
        if finding.check not in _FORMAT_1_CHECKS_OF_RELEASED_ARRAYS or not isinstance(best, int):
            return Scope()
        return Scope(
            inputs=[name for name in ("rows", "weights") if name in self.checked],
            released={name: f"{name}_{best}" if best else name for name in ("labels", "centers")},
        )

    def _signed_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return without(fields, "signature", "signed_text")


def signed_form(fields: dict[str, Any]) -> bytes:
    """What the verifier signed, given a verdict in a receipt of format 2. Raises ValueError."""
    text = canonical.dumps(without(fields, "signature", "signed_text"))
    if "signed_text" not in fields:
        return text
    if canonical.dumps(canonical.loads(fields["signed_text"])) != text:
        raise ValueError("the verdict differs from its signed text")
    return str(fields["signed_text"]).encode()


def format_1_text(fields: dict[str, Any]) -> bytes:
    """What was signed of a verdict or a receipt in format 1."""
    return json.dumps(without(fields, "signature"), sort_keys=True, separators=(",", ":")).encode()


def with_signature(text: bytes, signature: bytes) -> bytes:
    """A JSON object, with `signature` as its first field."""
    return b'{"signature":"%b",%b' % (base64.b64encode(signature), text[1:])


def without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
