"""Forged, replayed, malformed and oversized messages change nothing and stop nothing."""

import base64
import json
import time
from dataclasses import replace

import msgpack
import msgspec
import pytest

from tests.integration.support import eventually, history, running_stack, small_job
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.client_messages import Request, SetState
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import Presence, TaskMessage
from vericlust_common.protocol.payloads import CHUNK_BYTES
from vericlust_common.protocol.records import PoolState
from vericlust_common.protocol.result_chunks import ChunkAddress, pack_chunk
from vericlust_common.protocol.versions import OLDEST_WORKER
from vericlust_common.runtime.handlers import run_task
from vericlust_common.runtime.lease_store import LeaseStore
from vericlust_common.runtime.outbox import Outbox
from vericlust_owner.settings import OwnerSettings
from vericlust_worker.handler import handle_honestly

GARBAGE = [b"", b"\xc1", b"\x91" * 100_000, msgpack.packb({"format": 1}), b"x" * 3_000_000]


class PlayedPool:
    """A pool whose every move the test makes itself."""

    def __init__(self, stack, name):
        self.outbox = Outbox(Credential.load(stack.layout.pool(name), "pool"))
        self.redis, self.channel = self.outbox.redis, self.outbox.channel

    def push(self, *messages):
        self.redis.lpush(keyspace.outbox(self.channel.login), *messages)

    def take_task(self):
        self.push(
            self.channel.pack(
                Presence(worker="w", slots=1, kinds=["kmeans"], version=OLDEST_WORKER)
            )
        )
        queues = [keyspace.queue(self.channel.login, worker) for worker in ("", "w")]
        _, raw = eventually(lambda: self.redis.brpop(queues, 1))
        (packed,), _, _ = msgpack.unpackb(base64.b64decode(json.loads(raw)["body"]))
        return self.channel.unpack(packed, TaskMessage)

    def compute(self, message):
        """Send the result's large arrays, and return the message that would complete it."""
        store, results = LeaseStore(self.outbox, message.lease, "w"), []

        def send(result, payload):
            store.save(payload)
            results.append(result)

        task = store.load(message.payload)
        run_task(handle_honestly, message, task, worker="w", threads=1, send=send)
        return results[-1]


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


def test_only_the_pools_own_fresh_result_moves_a_job(deployment):
    stack, client = deployment
    pool, other = PlayedPool(stack, "a"), PlayedPool(stack, "b")
    first = client.submit(small_job(1))
    old_result = pool.channel.pack(pool.compute(pool.take_task()))
    pool.push(old_result)
    assert client.result(first).accepted
    first_events = list(client.events(first))

    job = client.submit(small_job(2))
    result = pool.compute(pool.take_task())
    wrong = msgspec.structs.replace(
        result, payload=msgspec.structs.replace(result.payload, params=b"")
    )
    forger = replace(pool.channel, signing_key=signing.new_key())
    before = client.status(job)
    pool.push(*GARBAGE, old_result, forger.pack(wrong), other.channel.pack(wrong))
    other.push(other.channel.pack(wrong), pool.channel.pack(wrong))
    wait_until_read(stack, "pool:a:outbox", "pool:b:outbox")
    assert client.status(job) == before
    assert list(client.events(first)) == first_events
    assert [each.state for each in client.pools()] == ["active", "active"]
    assert "message.dropped" in stack.services["owner"].log.read_text()

    pool.push(pool.channel.pack(result), pool.channel.pack(result))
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


def test_an_open_lease_does_not_let_a_pool_store_more_than_its_result(deployment):
    stack, client = deployment
    pool, job = PlayedPool(stack, "a"), client.submit(small_job(4))
    task = pool.take_task()
    for position in 0, 1:  # Room for a path makes even this small result one chunk long.
        pool.push(pack_chunk(ChunkAddress(task.lease, "0" * 64, position), bytes(CHUNK_BYTES)))
    eventually(lambda: "larger than its task allows" in stack.services["owner"].log.read_text())
    assert not stack.credential.connect().exists("pool:a:outbox")
    pool.push(pool.channel.pack(pool.compute(task)))
    assert client.result(job).accepted


def test_rubbish_in_its_queue_does_not_stop_a_verifier(deployment):
    stack, client = deployment
    stack.credential.connect().lpush("verifier:jobs", *GARBAGE[:4], b"{}", b"[]", b'{"body": 1}')
    pool = PlayedPool(stack, "a")
    job = client.submit(small_job(3))
    pool.push(pool.channel.pack(pool.compute(pool.take_task())))
    assert client.result(job, timeout=90).accepted
