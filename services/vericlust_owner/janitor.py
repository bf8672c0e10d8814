"""Deletes keys that belong to no running attempt, and notices a pool that keeps making them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis import Redis

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.payloads import CHUNK_BYTES, MAX_BLOBS
from vericlust_owner.flooding import Allowance

# What Redis spends on a key beside its contents, rounded up so that tiny keys count too.
_KEY_BYTES = 2**14
_NAME_BYTES = 200
_LITTER_BYTES = 16 * 2**20


@dataclass(frozen=True)
class InUse:
    attempts: set[str]
    awaited_bytes: dict[str, int]
    """By open ticket."""


class Janitor:
    def __init__(
        self, redis: Redis, in_use: Callable[[], InUse], on_flood: Callable[[str, str], None]
    ) -> None:
        self._redis = redis
        self._in_use = in_use
        self._on_flood = on_flood
        # An honest worker can be late with one large result. Only a flood litters again and again.
        self._littered_sweeps = Allowance(burst=3, per_second=1 / 60)

    def sweep(self) -> None:
        found = [
            (key, match)
            for key in self._redis.scan_iter(count=10_000)
            if (match := keyspace.STATION_KEY.match(key))
        ]
        # Asked after the scan: what a key belongs to is registered before the key is written.
        in_use = self._in_use()
        orphans = []
        results: defaultdict[tuple[str, str | None], list[bytes]] = defaultdict(list)
        for key, match in found:
            login, direction, scope = (part.decode() for part in match.groups())
            awaited = scope in in_use.awaited_bytes
            if direction == "out":
                results[login, scope if awaited else None].append(key)
            elif not awaited and scope not in in_use.attempts:
                orphans.append(key)
        if orphans:
            self._redis.unlink(*orphans)
        litter: Counter[str] = Counter()
        for (login, ticket), keys in results.items():
            size = self._size(keys)
            if ticket is None or not _could_be_result(
                len(keys), size, in_use.awaited_bytes[ticket]
            ):
                self._redis.unlink(*keys)
                litter[login] += size + len(keys) * _KEY_BYTES
        for login, size in litter.items():
            if size > _LITTER_BYTES and self._littered_sweeps.exceeded(login, 1):
                self._on_flood(login, "it flooded Redis with keys")

    def _size(self, keys: list[bytes]) -> int:
        pipeline = self._redis.pipeline(transaction=False)
        for key in keys:
            pipeline.strlen(key)
        lengths: Any = pipeline.execute()
        return int(sum(lengths)) + sum(map(len, keys))


def _could_be_result(keys: int, size: int, result_bytes: int) -> bool:
    return (
        keys <= MAX_BLOBS + result_bytes // CHUNK_BYTES
        and size <= result_bytes + keys * _NAME_BYTES
    )
