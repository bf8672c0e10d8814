"""What is pushed, and pushed again, when Redis refuses a command or does not reply."""

from redis import Redis
from redis.exceptions import OutOfMemoryError

from vericlust_owner.scheduling.decisions import CloseLease

LEASE, FULL = "1" * 16, OutOfMemoryError()


def commands(queues):
    """The next round trip's commands. The pipeline is never executed, so it never connects."""
    pipeline = Redis().pipeline(transaction=False)
    queues.add_changes(pipeline)
    return [arguments[0] for arguments, _ in pipeline.command_stack]


def test_a_task_that_redis_refused_is_pushed_until_it_is_taken(queues):
    for replies in ([FULL, FULL], [1, FULL], [1, 1]):
        assert commands(queues) == ["SADD", "LPUSH"]
        queues.flushed(replies)
    assert commands(queues) == []


def test_a_task_is_not_pushed_twice_because_a_response_was_refused(queues):
    commands(queues)
    queues.flushed([1, 1, FULL])
    assert commands(queues) == []


def test_a_task_that_may_have_arrived_is_not_pushed_twice(queues):
    commands(queues)
    assert commands(queues) == []


def test_a_task_that_is_closed_is_never_pushed_and_is_withdrawn_until_that_has_worked(queues):
    queues.close(CloseLease(LEASE, unclaimed=True))
    commands(queues)
    for replies in ([FULL, 1], [1, 1]):
        assert commands(queues) == ["SREM", "LREM"]
        queues.flushed(replies)
    assert commands(queues) == []
