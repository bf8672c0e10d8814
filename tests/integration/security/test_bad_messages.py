"""Forged, replayed, malformed and oversized messages change nothing and stop nothing."""

import base64
import json
import time
from dataclasses import replace

import msgpack
import msgspec
import pytest
from vericlust_common.shipping import Depot

from tests.integration.support import eventually, history, running_stack, small_job
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import Order, Presence, Request, SetState
from vericlust_common.protocol.records import PoolState
from vericlust_common.runtime import handlers
from vericlust_owner.settings import OwnerSettings
from vericlust_worker.cheating import Cheater

GARBAGE = [b"", b"\xc1", b"\x91" * 100_000, msgpack.packb({"format": 1}), b"x" * 5_000_000]


class PlayedPool:
    """A pool whose every move the test makes itself."""

    def __init__(self, stack, name):
        credential = Credential.load(stack.layout.pool(name), "pool")
        self.redis, self.link = credential.connect(), credential.channel()

    def push(self, *messages):
        self.redis.lpush(keyspace.outbox(self.link.login), *messages)

    def take_order(self):
        self.push(self.link.pack(Presence(worker="w", slots=1, kinds=["kmeans"])))
        _, raw = eventually(lambda: self.redis.brpop([keyspace.queue(self.link.login)], 1))
        (packed,), _, _ = msgpack.unpackb(base64.b64decode(json.loads(raw)["body"]))
        return self.link.unpack(packed, Order)

    def answer(self, order):
        depot = Depot(self.redis, self.link, keyspace.outbound(self.link.login, order.ticket))
        task = depot.receive(order.task)
        return handlers.answer(
            lambda order, task: Cheater().compute("kmeans", task), order, task, "w", depot.send
        )


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    pools, settings = {"a": None, "b": None}, OwnerSettings(lease_seconds=120)
    with running_stack(tmp_path_factory.mktemp("d"), pools, settings=settings) as running:
        yield running
        assert all(service.running for service in running[0].services.values())


def wait_until_read(stack, *lists):
    redis = stack.credential.connect()
    eventually(lambda: not redis.exists(*lists))
    time.sleep(0.5)


def test_only_the_pools_own_fresh_answer_moves_a_job(deployment):
    stack, client = deployment
    pool, other = PlayedPool(stack, "a"), PlayedPool(stack, "b")
    first = client.submit(small_job(1))
    old_answer = pool.link.pack(pool.answer(pool.take_order()))
    pool.push(old_answer)
    assert client.result(first).accepted
    first_events = list(client.events(first))

    job = client.submit(small_job(2))
    answer = pool.answer(pool.take_order())
    wrong = msgspec.structs.replace(
        answer, result=msgspec.structs.replace(answer.result, params=b"")
    )
    forger = replace(pool.link, signing_key=signing.new_key())
    before = client.status(job)
    pool.push(*GARBAGE, old_answer, forger.pack(wrong), other.link.pack(wrong))
    other.push(other.link.pack(wrong), pool.link.pack(wrong))
    wait_until_read(stack, "pool:a:outbox", "pool:b:outbox")
    assert client.status(job) == before
    assert list(client.events(first)) == first_events
    assert [each.state for each in client.pools()] == ["active", "active"]
    assert "message.dropped" in stack.services["owner"].log.read_text()

    pool.push(pool.link.pack(answer), pool.link.pack(answer))
    assert history(client.wait(job)) == [("a", "accepted")]


def test_a_replayed_or_old_request_changes_nothing(deployment):
    stack, client = deployment
    credential = Credential.load(stack.layout.root / "client.toml", "operator")
    outbox = keyspace.outbox(credential.login)

    def quarantine(sent):
        body = SetState(login="pool:b", state=PoolState.QUARANTINED)
        return credential.channel().pack(Request(id=keyspace.new_id(), sent=sent, body=body))

    recorded = quarantine(time.time())
    credential.connect().lpush(outbox, recorded)
    eventually(lambda: client.pools()[1].state == "quarantined")
    client.set_pool_state("b", PoolState.ACTIVE)
    credential.connect().lpush(outbox, recorded, quarantine(time.time() - 3600), *GARBAGE)
    wait_until_read(stack, outbox)
    assert client.pools()[1].state == "active"


def test_an_open_order_does_not_let_a_pool_store_more_than_its_result(deployment):
    stack, client = deployment
    pool, job = PlayedPool(stack, "a"), client.submit(small_job(4))
    order = pool.take_order()
    key = f"{keyspace.outbound('pool:a', order.ticket)}:hoard"
    pool.redis.set(key, bytes(4_000_000))
    eventually(lambda: not stack.credential.connect().exists(key))
    pool.push(pool.link.pack(pool.answer(order)))
    assert client.result(job).accepted


def test_rubbish_in_its_queue_does_not_stop_a_station(deployment):
    stack, client = deployment
    stack.credential.connect().lpush("verifier:jobs", *GARBAGE[:4], b"{}", b"[]", b'{"body": 1}')
    pool = PlayedPool(stack, "a")
    job = client.submit(small_job(3))
    pool.push(pool.link.pack(pool.answer(pool.take_order())))
    assert client.result(job, timeout=90).accepted
