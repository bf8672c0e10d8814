"""What the scheduler tells the dashboard."""

from tests.unit.owner.scheduling.support import World, rounds
from vericlust_common.protocol.monitoring import Shard


def reasons(world, client=None):
    groups = world.scheduler.survey().waiting(client)
    return [(group.why.cause, group.jobs, group.oldest) for group in groups]


def test_waiting_jobs_are_grouped_by_their_reason_and_a_client_gets_only_its_own():
    world = World()
    running, first, _, second = (world.submit(client=client) for client in "xxxy")
    stuck = world.submit(client="y", kind="other")
    assert reasons(world) == [("busy", 3, first), ("no_pool", 1, stuck)]
    assert sorted(reasons(world, "y")) == [("busy", 1, second), ("no_pool", 1, stuck)]
    survey = world.scheduler.survey()
    assert survey.loads() == {None: (1, 4), "x": (1, 2), "y": (0, 2)}
    assert (survey.running("x"), survey.running("y")) == ([running], [])


def test_a_running_job_that_lacks_a_verifier_counts_as_waiting():
    world = World()
    world.leave("v1")
    job = world.submit()
    assert reasons(world) == []
    world.answer(world.tasks[0])
    assert reasons(world) == [("no_verifier", 1, job)]


def test_each_shard_is_shown_with_the_pool_that_has_it_or_has_done_it():
    world = World("ab")
    job = world.submit(rounds(4), client="x")
    world.answer(next(task for task in world.tasks if task.pool == "a"))
    for task in world.tasks:
        world.take(task)
    survey = world.scheduler.survey()
    expected = [Shard(True, "a"), Shard(False, "a", "a1"), Shard(False, "b", "b1"), Shard(False)]
    assert sorted(survey.shards(job), key=repr) == sorted(expected, key=repr)
    assert sorted(event.worker for event in survey.under_way("x")) == ["a1", "b1"]
    assert list(survey.under_way("y")) == []
    assert [(each.name, each.busy) for each in survey.workers()] == [
        ("v1", 0),
        ("a1", 1),
        ("b1", 1),
    ]
