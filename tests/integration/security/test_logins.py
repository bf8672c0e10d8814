"""What a pool's login can do in a real Redis."""

import pytest
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoPermissionError

from tests.integration.support import running_stack
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.records import PoolState

FOREIGN = [
    *("verifier:jobs", "verifier:outbox", "verifier:in:x", "verifier:out:x"),
    *("pool:a.b:jobs", "pool:a.b:outbox", "pool:a.b:in:x", "pool:a.b:out:x"),
    *("client:operator:outbox", "client:operator:in:x", "client:operator:out:x", "events"),
]
READS = [("GET",), ("EXISTS",), ("BRPOP", 1), ("BLPOP", 1), ("LRANGE", 0, -1), ("DUMP",)]
WRITES = [("SET", "x"), ("LPUSH", "x"), ("DEL",), ("APPEND", "x"), ("EXPIRE", 1), ("SADD", "x")]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("d"), {"a": None, "a.b": None}) as running:
        yield running


def log_in(deployment, pool):
    return Credential.load(deployment[0].layout.pool(pool), "pool").connect()


def assert_denied(redis, key, commands):
    for name, *arguments in commands:
        with pytest.raises(NoPermissionError):
            redis.execute_command(name, key, *arguments)


def test_a_pool_can_do_its_own_work(deployment):
    pool = log_in(deployment, "a")
    assert pool.blpop(["pool:a:in:x"], 0.01) is None
    assert pool.brpop(["pool:a:jobs"], 0.01) is None
    assert not pool.sismember("pool:a:leases", "x")
    assert pool.lpush("pool:a:outbox", "message")


@pytest.mark.parametrize("key", FOREIGN)
def test_a_pool_cannot_touch_what_belongs_to_others(deployment, key):
    assert_denied(log_in(deployment, "a"), key, READS + WRITES)


@pytest.mark.parametrize(
    "key", ["pool:a:in:x", "pool:a:out:x", "pool:a:jobs", "pool:a:leases", "owner:alive"]
)
def test_a_pool_can_write_no_key_but_its_outbox(deployment, key):
    assert_denied(log_in(deployment, "a"), key, WRITES)


@pytest.mark.parametrize(
    "command",
    [
        "KEYS *",
        "SCAN 0",
        "FLUSHALL",
        "INFO",
        "ACL LIST",
        "CONFIG GET *",
        "PUBLISH c m",
        "EVAL 1 0",
        "SELECT 1",
    ],
)
def test_a_pool_has_no_command_that_reaches_beyond_its_keys(deployment, command):
    with pytest.raises(NoPermissionError):
        log_in(deployment, "a").execute_command(*command.split())


def test_ejecting_a_pool_closes_its_open_connections(deployment):
    pool = log_in(deployment, "a.b")
    assert pool.ping()
    deployment[1].set_pool_state("a.b", PoolState.EJECTED)
    with pytest.raises(RedisConnectionError):
        pool.ping()
