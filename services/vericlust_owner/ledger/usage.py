"""The ledger's queries about the terms of logins, and the work that pools have done."""

import time

from msgspec.msgpack import decode, encode

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import USAGE_PERIOD_SECONDS, ClientTerms, PoolTerms, Usage
from vericlust_owner.ledger.database import Database

_NO_PRICE = -1
_NO_CLIENT_TERMS, _NO_POOL_TERMS = ClientTerms(), PoolTerms()


class UsageQueries:
    """The part of the `Ledger` that knows terms and usage."""

    _db: Database

    def _forget_usage_caches(self) -> None:
        self._terms: dict[str, bytes] | None = None
        self._unwritten: dict[tuple[int, str, str, float], tuple[float, float]] = {}
        """Work is summed here until the next commit, which saves a write for each job."""
        self._undecided: set[tuple[str, str]] = set()

    def client_terms(self, client: str) -> ClientTerms:
        stored = self._stored_terms(keyspace.login("submitter", client))
        return decode(stored, type=ClientTerms) if stored else _NO_CLIENT_TERMS

    def pool_terms(self, pool: str) -> PoolTerms:
        stored = self._stored_terms(keyspace.login("pool", pool))
        return decode(stored, type=PoolTerms) if stored else _NO_POOL_TERMS

    def put_terms(self, login: str, terms: ClientTerms | PoolTerms) -> None:
        self._db.write("REPLACE INTO terms VALUES (?, ?)", login, encode(terms))
        self._terms = None

    def count_work(self, pool: str, client: str, accepted: float, wasted: float) -> None:
        """Add seconds to the present period, at the pool's present price."""
        if accepted or wasted:
            period, price = _period_of(time.time()), self.pool_terms(pool).price
            key = period, pool, client, _NO_PRICE if price is None else price
            earlier = self._unwritten.get(key, (0.0, 0.0))
            self._unwritten[key] = earlier[0] + accepted, earlier[1] + wasted

    def set_undecided_work(self, job: str, pool: str, client: str, seconds: float) -> None:
        if seconds:
            self._db.write(
                "REPLACE INTO undecided_work VALUES (?, ?, ?, ?)", job, pool, client, seconds
            )
            self._undecided.add((job, pool))
        elif (job, pool) in self._undecided:
            self._db.write("DELETE FROM undecided_work WHERE job = ? AND pool = ?", job, pool)
            self._undecided.remove((job, pool))

    def waste_undecided_work(self) -> None:
        """Count the attempts that a stopped owner left running. Call it before any job runs."""
        if rows := self._db.read("SELECT pool, client, seconds FROM undecided_work"):
            for pool, client, seconds in rows:
                self.count_work(pool, client, 0.0, seconds)
            self._db.write("DELETE FROM undecided_work")

    def usage_page(
        self, since: float, until: float, client: str | None, after: tuple[str, str], size: int
    ) -> list[Usage]:
        """The work of the periods that begin from that of `since`, and before `until`.

        What a pool did before it had a price is charged at its present one.
        """
        self._write_usage()
        rows = self._db.read(
            "SELECT pool, client, sum(accepted), sum(wasted),"
            " sum(accepted * max(price, 0)), sum(wasted * max(price, 0)),"
            " sum(accepted * (price < 0)), sum(wasted * (price < 0)) FROM usage"
            " WHERE period >= ? AND period < ? AND client = coalesce(?, client)"
            " AND (pool, client) > (?, ?) GROUP BY pool, client ORDER BY pool, client LIMIT ?",
            *(_period_of(since), until, client, *after, size),
        )
        return [self._priced(*row) for row in rows]

    def _priced(self, pool: str, client: str, *sums: float) -> Usage:
        seconds, charged, unpriced = sums[:2], sums[2:4], sums[4:]
        price = self.pool_terms(pool).price
        accepted_cost, wasted_cost = (
            None if price is None and any(unpriced) else (cost + rest * (price or 0)) / 3600
            for cost, rest in zip(charged, unpriced, strict=True)
        )
        return Usage(
            pool=pool,
            client=client,
            accepted_seconds=seconds[0],
            wasted_seconds=seconds[1],
            accepted_cost=accepted_cost,
            wasted_cost=wasted_cost,
        )

    def _write_usage(self) -> None:
        unwritten, self._unwritten = self._unwritten, {}
        for key, seconds in unwritten.items():
            self._db.write(
                "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (period, pool, client, price) DO UPDATE"
                " SET accepted = accepted + excluded.accepted, wasted = wasted + excluded.wasted",
                *(*key, *seconds),
            )

    def _stored_terms(self, login: str) -> bytes | None:
        if self._terms is None:
            self._terms = dict(self._db.read("SELECT login, terms FROM terms"))
        return self._terms.get(login)


def _period_of(unix_seconds: float) -> int:
    return int(unix_seconds // USAGE_PERIOD_SECONDS) * USAGE_PERIOD_SECONDS
