from unittest.mock import Mock

import pytest

from vericlust_common.protocol import signing
from vericlust_common.protocol.credentials import Credential, Endpoint, owner_channel
from vericlust_common.protocol.messages import RuntimeMessage, TaskFailure, TaskMessage, TaskResult
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.receipts import PublicKeys
from vericlust_common.runtime.runner import Runner
from vericlust_common.runtime.settings import RuntimeSettings

OWNER_KEY = signing.new_key()
POOL = Credential.issue(
    "pool", "a", Endpoint(address=""), PublicKeys(signing.public_key(OWNER_KEY), b"")
)


def make_handler(credential):
    return lambda message, task, context: Payload.of(1 / task.params_as(int))


@pytest.fixture
def run(monkeypatch):
    """Give one runner a task that divides by a number, and return what it sends."""
    redis = Mock()
    monkeypatch.setattr(Credential, "connect", lambda _: redis)
    monkeypatch.setattr(Runner, "_send_heartbeats", lambda _: None)
    runner = Runner(RuntimeSettings.of(POOL, "w", frozenset(), make_handler, 1))

    def run(number, key=OWNER_KEY):
        redis.reset_mock()
        channel, about = owner_channel(key, POOL.party()), {"lease": "1" * 16, "job": "2" * 16}
        task = TaskMessage(**about, attempt=1, pool="a", kind="k", payload=Payload.of(number).wire)
        runner.run(channel.pack(task))
        return [channel.unpack(call.args[1], RuntimeMessage) for call in redis.lpush.call_args_list]

    return run


def test_a_handlers_error_reaches_the_owner_and_the_next_task_runs(run):
    (failure,), (result,) = run(0), run(2)
    assert (type(failure), type(result)) == (TaskFailure, TaskResult)
    assert failure.error.startswith("ZeroDivisionError")
    assert result.payload == Payload.of(0.5).wire


def test_a_task_that_the_owner_did_not_sign_is_not_run(run):
    assert run(2, signing.new_key()) == []
