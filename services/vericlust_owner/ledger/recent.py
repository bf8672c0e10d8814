"""The ledger's queries about the latest events. Each reads an index backwards, and stops early."""

from typing import Literal

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from vericlust_common.protocol.events import Event
from vericlust_owner.ledger.database import Database


class RecentQueries:
    """The part of the `Ledger` that knows what happened last. Events come newest first."""

    _db: Database

    def latest_events(self, limit: int, client: str | None, job: str = "") -> list[Event]:
        """Those of one job if it is named, or else of one client's jobs, or else all."""
        if job:
            return self._latest("INDEXED BY events_by_job WHERE job = ?", job, limit)
        if client is not None:
            return self._latest("WHERE client = ?", client, limit)
        return self._latest("", limit)

    def latest_setbacks(
        self, outcome: Literal["rejected", "lost"], limit: int, client: str | None
    ) -> list[Event]:
        """The events that ended attempts in this way."""
        # SQLite uses a partial index only if the query repeats its condition. The bytes are the
        # field `action` as msgpack writes it, which no valid text in another field can hold.
        field = encode("action") + encode(f"attempt.{outcome}")
        return self._latest(
            f"INDEXED BY events_{outcome} WHERE instr(event, x'{field.hex()}')"
            " AND client = coalesce(?, client)",
            client,
            limit,
        )

    def _latest(self, condition: str, *values: object) -> list[Event]:
        query = f"SELECT number, event FROM events {condition} ORDER BY number DESC LIMIT ?"
        return [
            replace(decode(event, type=Event), number=number)
            for number, event in self._db.read(query, *values)
        ]
