"""A deployment's public keys, present and retired, and which receipts they vouch for."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from vericlust_common.errors import MalformedError
from vericlust_common.protocol import canonical, signing
from vericlust_common.protocol.receipts import PublicKeys, Receipt
from vericlust_common.protocol.verdicts import VERDICT_PREFIX, Verdict, signed_form

_FINGERPRINT_BYTES = 16


class RetiredKeys(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A pair of keys that a rotation replaced."""

    owner: bytes
    verifier: bytes
    retired: datetime
    leaked: bool = False
    """Whoever has the private keys can sign anything, so they vouch only for `receipts`."""
    receipts: list[bytes] = []
    """The fingerprints of those that the owner held then. A credential leaves them out."""


class Keyring(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The contents of public-keys.json."""

    owner: bytes
    verifier: bytes
    retired: list[RetiredKeys] = []
    """Oldest first."""

    @property
    def identity(self) -> bytes:
        """The owner's first key, which names the deployment for good."""
        return self.retired[0].owner if self.retired else self.owner

    def retirement_of(self, keys: PublicKeys) -> RetiredKeys | None:
        pair = keys.owner, keys.verifier
        return next((each for each in self.retired if (each.owner, each.verifier) == pair), None)

    def recognized(self, keys: PublicKeys) -> PublicKeys:
        """`keys` if all of them are or were the deployment's, and otherwise its present ones.

        This is enough for a receipt that comes straight from the owner.
        """
        present = PublicKeys(self.owner, self.verifier)
        pair_known = PublicKeys(keys.owner, keys.verifier) == present or self.retirement_of(keys)
        earlier_known = set(keys.earlier_verifiers) <= {each.verifier for each in self.retired}
        return keys if pair_known and earlier_known else present

    def keys_for(self, receipt: Receipt) -> PublicKeys:
        """The keys against which to verify a receipt from anywhere. Raises MalformedError."""
        old = self.retirement_of(receipt.keys)
        if old and old.leaked and fingerprint(receipt.signature) not in old.receipts:
            raise MalformedError(
                f"its keys were retired as leaked on {old.retired:%Y-%m-%d}, and "
                + (
                    "it is not among the receipts that the owner held then"
                    if old.receipts
                    else "these keys list no receipt that the owner held then; only the "
                    "deployment's public-keys.json can"
                )
            )
        return self.recognized(receipt.keys)


def fingerprint(signature: bytes) -> bytes:
    """Names a receipt however it is laid out. Even the signer cannot reuse a signature."""
    return hashlib.sha256(signature).digest()[:_FINGERPRINT_BYTES]


def signers_among(verifiers: Sequence[bytes], verdicts: Sequence[Verdict]) -> tuple[bytes, ...]:
    """Those of these public keys that signed at least one of the verdicts."""
    return tuple(key for key in verifiers if any(_signed_by(key, each) for each in verdicts))


def _signed_by(key: bytes, verdict: Verdict) -> bool:
    with suppress(MalformedError):
        text = signed_form(canonical.loads(bytes(verdict.in_receipt())))
        signing.verify(key, verdict.signature, VERDICT_PREFIX + text)
        return True
    return False
