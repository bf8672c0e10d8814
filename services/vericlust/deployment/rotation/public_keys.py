"""public-keys.json through a rotation: the retired keys, and the receipts of leaked ones."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from vericlust.deployment import layout
from vericlust.deployment.rotation.journal import replace_file
from vericlust_common.protocol.keyring import Keyring, fingerprint
from vericlust_common.protocol.receipts import PublicKeys
from vericlust_owner.ledger.inspection import snapshot

MAX_LISTED_RECEIPTS = 500_000
"""With these, the file stays under the 16 MiB that `vericlust receipt` reads."""
_Lists = dict[tuple[bytes, bytes], list[bytes]]


class _Signed(msgspec.Struct):
    signature: bytes
    keys: PublicKeys


def encode_keyring(root: Path, keyring: Keyring) -> bytes:
    """The file for these keys, with the receipts that the present file lists."""
    listed: _Lists = {}
    with suppress(OSError, msgspec.DecodeError):  # Then the ledger's receipts are listed anew.
        listed = {(each.owner, each.verifier): each.receipts for each in _read(root).retired}
    return _encode(keyring, listed)


def list_receipts(root: Path, ledger_file: Path | None) -> None:
    """Add the ledger's receipts to those that leaked keys still vouch for."""
    with suppress(FileNotFoundError, msgspec.DecodeError):  # This rotation did not write it.
        keyring = _read(root)
        leaked = {(each.owner, each.verifier): each for each in keyring.retired if each.leaked}
        if not (leaked and ledger_file):
            return
        held: _Lists = defaultdict(list)
        with snapshot(ledger_file) as ledger:
            for text in ledger.receipts():
                receipt = msgspec.json.decode(text, type=_Signed)
                pair = receipt.keys.owner, receipt.keys.verifier
                held[pair].append(fingerprint(receipt.signature))
        listed: _Lists = {}
        room = MAX_LISTED_RECEIPTS
        for pair, old in reversed(leaked.items()):
            listed[pair] = list(islice(dict.fromkeys(held[pair] + old.receipts), room))
            room -= len(listed[pair])
        replace_file(root / layout.PUBLIC_KEYS, _encode(keyring, listed))


def _read(root: Path) -> Keyring:
    return msgspec.json.decode((root / layout.PUBLIC_KEYS).read_bytes(), type=Keyring)


def _encode(keyring: Keyring, listed: _Lists) -> bytes:
    retired = [
        replace(each, receipts=listed.get((each.owner, each.verifier), []))
        for each in keyring.retired
    ]
    return msgspec.json.encode(replace(keyring, retired=retired)) + b"\n"
