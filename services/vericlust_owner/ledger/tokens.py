"""The ledger's queries about bearer tokens."""

from collections.abc import Iterator

import msgspec
from msgspec.msgpack import decode, encode

from vericlust_common.protocol.access import TokenStatus
from vericlust_owner.ledger.database import Database


class TokenEntry(msgspec.Struct, frozen=True, kw_only=True):
    """A token as the ledger keeps it."""

    status: TokenStatus
    sha256: str
    public_keys: dict[str, bytes]
    """By login, of its client and of its maker. It ends when either of them gets another key."""


class TokenQueries:
    """The part of the `Ledger` that knows the tokens."""

    _db: Database

    def add_token(self, entry: TokenEntry) -> None:
        status = entry.status
        self._db.write(
            "INSERT INTO tokens VALUES (?, ?, ?)", status.id, status.client, encode(entry)
        )

    def remove_token(self, token_id: str) -> None:
        self._db.write("DELETE FROM tokens WHERE id = ?", token_id)

    def token(self, token_id: str) -> TokenEntry | None:
        stored = self._db.read_one("SELECT token FROM tokens WHERE id = ?", token_id)
        return None if stored is None else decode(stored, type=TokenEntry)

    def tokens(self, client: str | None, after: str = "") -> Iterator[TokenEntry]:
        """One client's or all, in the order of their ids. Finish with it before any change."""
        mine, values = ("", ()) if client is None else ("AND client = ?", (client,))
        query = f"SELECT token FROM tokens WHERE id > ? {mine} ORDER BY id"
        for (stored,) in self._db.read_lazily(query, after, *values):
            yield decode(stored, type=TokenEntry)
