"""The owner touches only its deployment's keys, and a pool cannot make keys at all."""

import signal
from contextlib import suppress

import pytest
from redis import RedisError
from redis.exceptions import NoPermissionError

from tests.integration.support import small_job
from vericlust import Client
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.records import PoolState

FOREIGN = ["pool:db:size", "verifier:x", "client:y"]
CREATING_COMMANDS = [
    *("SET {} x", "SETEX {} 60 x", "MSET {} x", "APPEND {} x", "SETRANGE {} 0 x", "INCR {}"),
    *("LPUSH {} x", "RPUSH {} x", "HSET {} f x", "SADD {} x", "ZADD {} 1 x", "XADD {} * f x"),
    *("LMOVE pool:a:jobs {} LEFT LEFT", "RENAME pool:a:outbox {}", "COPY pool:a:outbox {}"),
]


@pytest.fixture(scope="module")
def deployment(redis_only):
    """Redis holds another application's keys before the owner first starts."""
    with (
        redis_only(["a", "honest", "spare"]) as stack,
        Client(stack.layout.root, patience=10) as client,
    ):
        stack.credential.connect().mset(dict.fromkeys(FOREIGN, "theirs"))
        stack.start_owner()
        stack.start_verifier("--slots", "1")
        stack.start_worker("honest", "--slots", "1")
        stack.wait_until_ready()
        yield stack, client


def log_in(stack):
    return Credential.load(stack.layout.pool("a"), "pool").connect()


def try_long_names(pool, prefix, count):
    for number in range(count):
        with suppress(RedisError):
            pool.set(f"{prefix}{number}:".encode() + b"x" * 3_000_000, "x")  # Nearly the limit.


def test_foreign_keys_survive_a_start_a_job_and_an_ejection(deployment):
    stack, client = deployment
    assert client.result(client.submit(small_job(rows=20_000)), timeout=60).accepted
    client.set_pool_state("spare", PoolState.EJECTED)
    assert client.result(client.submit(small_job()), timeout=60).accepted
    redis = stack.credential.connect()
    kept = {key: (redis.get(key), redis.ttl(key)) for key in FOREIGN}
    assert kept == dict.fromkeys(FOREIGN, (b"theirs", -1))


@pytest.mark.parametrize("command", ["XADD events * order 17", "SET verifier:outbox theirs"])
def test_an_owner_refuses_a_redis_where_one_of_its_names_is_taken(redis_only, command):
    key = command.split()[1]
    with redis_only() as stack:
        redis = stack.credential.connect()
        redis.execute_command(*command.split())
        before = redis.dump(key)
        owner = stack.start_owner()
        owner.wait(20)
        assert (redis.dump(key), redis.ttl(key)) == (before, -1)
        assert owner.process.poll() == 2
        assert key in owner.last_words()


@pytest.mark.parametrize("key", ["pool:a:out:x", "pool:a:out:0123456789abcdef:0", "pool:a:x"])
def test_a_pool_cannot_create_a_key_of_its_own_naming(deployment, key):
    pool, allowed = log_in(deployment[0]), []
    for command in CREATING_COMMANDS:
        with suppress(NoPermissionError):
            pool.execute_command(*command.format(key).split())
            allowed.append(command)
    assert allowed == []


def test_names_that_a_pool_was_denied_take_no_room_in_redis(deployment):
    """By default, Redis's ACL log keeps the last 128 denied names, whatever their length."""
    stack, _ = deployment
    redis = stack.credential.connect()
    before = redis.info("memory")["used_memory"]
    with log_in(stack) as pool:
        try_long_names(pool, "denied:", 10)
    assert redis.info("memory")["used_memory"] - before < 15_000_000


def test_a_pools_try_at_huge_key_names_stops_neither_jobs_nor_a_restart(deployment):
    stack, client = deployment
    owner = stack.services["owner"]
    owner.signal_all(signal.SIGSTOP)  # So that it meets all forty at once.
    try:
        try_long_names(log_in(stack), "pool:a:out:", 40)
    finally:
        owner.signal_all(signal.SIGCONT)
    assert client.result(client.submit(small_job(rows=20_000)), timeout=60).accepted
    owner.terminate()
    owner.wait(30)
    stack.start_owner()
    stack.wait_until_ready(30)
    assert client.result(client.submit(small_job(1, rows=20_000)), timeout=60).accepted
