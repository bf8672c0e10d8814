"""Connections through a throttling proxy."""

import os

import pytest
from msgspec.structs import replace
from redis import TimeoutError

from tests.integration.connections.support import SlowLink, running_redis

CHUNK = os.urandom(2 * 2**20)
MODULE = "vericlust_common.protocol.redis_connection"


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "tls"])
def server(request, tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("d"), tls=request.param) as running:
        yield running


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(f"{MODULE}.SOCKET_TIMEOUT", 0.5)


def link_to(server, rate, **options):
    return SlowLink(server[0].credential.redis.host_and_port()[1], rate, **options)


def connect(server, link):
    credential = server[0].credential
    return replace(credential, redis=replace(credential.redis, address=link.address)).connect()


@pytest.mark.parametrize("server", [False], indirect=True)
def test_a_chunk_crosses_at_300_kilobytes_a_second(server):
    with link_to(server, 300_000) as link, connect(server, link) as redis:
        assert redis.rpush("once", CHUNK) == 1
    assert server[1].lrange("once", 0, -1) == [CHUNK]


def test_a_reply_may_take_longer_than_the_timeout(server, short_timeout):
    server[1].set("chunk", CHUNK)
    with link_to(server, 2_000_000) as link, connect(server, link) as redis:
        assert redis.get("chunk") == CHUNK


def test_each_reply_of_a_pipeline_waits_for_bytes_in_a_tunnel(server, short_timeout):
    with link_to(server, 2_000_000) as link, connect(server, link) as redis:
        pipeline = redis.pipeline(transaction=False).ping()
        assert pipeline.rpush("piped", memoryview(CHUNK)).llen("piped").execute() == [True, 1, 1]


def test_a_send_that_makes_progress_has_no_time_limit(server, short_timeout, monkeypatch):
    monkeypatch.setattr(f"{MODULE}._MAX_BUFFERED_BYTES", 0)
    with link_to(server, 40_000_000, tunnel=False) as link, connect(server, link) as redis:
        connection = redis.connection_pool.get_connection()
        # hiredis packs this into one piece, which is far more than the sockets can hold.
        connection.send_command("EXISTS", *[CHUNK] * 24)
        assert connection.read_response(timeout=30) == 0


@pytest.mark.timeout(20)
def test_a_dead_link_is_noticed_soon_even_after_a_large_command(server, short_timeout):
    with link_to(server, 10**9) as link, connect(server, link) as redis:
        redis.set("chunk", CHUNK)
        link.rate = 0
        with pytest.raises(TimeoutError):
            redis.ping()
