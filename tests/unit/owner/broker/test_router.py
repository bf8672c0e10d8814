"""Which traffic gets a pool ejected."""

from itertools import count
from unittest.mock import Mock

import pytest

from vericlust_common.protocol.messages import Presence, TaskResult
from vericlust_common.protocol.payloads import CHUNK_BYTES, MAX_BLOBS, Payload
from vericlust_common.protocol.result_chunks import MARK, ChunkAddress, pack_chunk
from vericlust_owner.broker import router as routing
from vericlust_owner.broker.rate_limit import RateLimiter
from vericlust_owner.scheduling.decisions import CloseLease

LEASE = "1" * 16


@pytest.fixture
def router(channels, queues, monkeypatch):
    """A router for which time stands still."""
    monkeypatch.setattr(routing, "RateLimiter", lambda *a, **k: RateLimiter(*a, **k, clock=float))
    mocked = ["redis", "executor", "blobs", "download_memory"]
    mocked += ["on_request", "on_dropped", "on_flood", "on_outage"]
    return routing.MessageRouter(channels=channels, tasks=queues, **{n: Mock() for n in mocked})


def floods(router, entries, login="pool:a"):
    for entry in entries:
        router.route((f"{login}:outbox".encode(), [entry]))
    return router.on_flood.called


def chunks(positions, size=CHUNK_BYTES, blob=0):
    return (pack_chunk(ChunkAddress(LEASE, f"{blob:064x}", at), bytes(size)) for at in positions)


def part(owner, number, size=0):
    payload = Payload(bytes(size)).wire
    result = TaskResult(
        lease=LEASE, worker="w", payload=payload, seconds=0, part=number, final=False
    )
    return owner.pool.channel().pack(result)


def test_a_whole_result_that_comes_late_is_no_flood_but_more_is(router, queues):
    queues.close(CloseLease(LEASE, unclaimed=False))
    assert not floods(router, chunks(range(50)))
    assert floods(router, chunks(range(100)))


def test_the_chunks_after_one_that_redis_lost_are_no_flood(router):
    assert not floods(router, chunks(range(1, 50)))


def test_parts_of_many_arrays_are_no_flood(router, owner):
    for number in range(2):
        entries = [each for blob in range(MAX_BLOBS) for each in chunks([0], 100, blob)]
        assert not floods(router, [*entries, part(owner, number)])
    assert not router.on_dropped.called


def test_many_parts_are_no_flood(router, owner):
    assert not floods(router, (part(owner, number, 90_000) for number in range(1000)))


def test_a_result_in_chunks_of_one_byte_is_a_flood(router):
    assert floods(router, chunks(range(20_000), size=1))


def test_one_pools_lease_covers_nothing_of_anothers(router):
    assert floods(router, chunks(range(50)), "pool:b")
    router.on_flood.assert_called_once_with("pool:b")


def test_rubbish_and_forgeries_are_dropped_and_enough_of_them_is_a_flood(router, owner):
    presence = Presence(worker="w", slots=1, kinds=frozenset())
    forged = owner.credential("pool", "a").channel().pack(presence)
    rubbish = [b"", MARK, MARK * 100, b"\x91" * 10_000, forged]
    assert not floods(router, rubbish)
    assert (router.on_dropped.call_count, router.executor.mock_calls) == (len(rubbish), [])
    assert floods(router, [b"x"] * 5000)


@pytest.mark.parametrize(("leases", "flood"), [(2000, False), (0, True)])
def test_the_heartbeats_of_a_large_busy_pool_are_no_flood(router, queues, leases, flood):
    for number in range(leases):
        queues.allowances.grant("pool:a", f"{number:016x}", 0, 0)
    ticks = (step / 1500 for step in count())
    router._traffic._clock = lambda: next(ticks)
    assert floods(router, [b"x"] * 20_000) == flood
