import pytest

from vericlust_common.protocol.credentials import owner_channel
from vericlust_common.protocol.payloads import Payload
from vericlust_owner.broker.cache_scopes import CacheScopes
from vericlust_owner.broker.task_queues import TaskQueues
from vericlust_owner.scheduling.decisions import SendTask


@pytest.fixture
def channels(owner):
    parties = [owner.pool.party(), owner.credential("pool", "b").party()]
    return {party.login: owner_channel(owner.key, party) for party in parties}


@pytest.fixture
def queues(owner, channels):
    """The transport, with pool a's lease `111...` open for a result of up to 100 MiB."""
    queues = TaskQueues(None, channels, 8, CacheScopes(owner.ledger), has_store=False)
    task = SendTask(
        lease="1" * 16,
        login="pool:a",
        worker="",
        job="2" * 16,
        kind="sort",
        attempt=1,
        pool="a",
        payload=Payload(b""),
        result_bytes=100 * 2**20,
    )
    queues.send(task)
    return queues
