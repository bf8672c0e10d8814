"""A submit-only login sees all events of its own jobs, and others' only when granted."""

from contextlib import suppress

import pytest
from redis.exceptions import NoPermissionError

from tests.integration.support import eventually, running_stack, small_job
from vericlust import Client
from vericlust.cli import main
from vericlust_common.protocol.credentials import Credential


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """`robot`, `rival` and the operator have each run two jobs, in turns."""
    with running_stack(tmp_path_factory.mktemp("d"), {"a": []}) as (stack, client):
        for name in ("robot", "rival"):
            client.add_submitter(name, file_of(stack, name))
        for name in ("robot", "rival", "client") * 2:
            with Client(file_of(stack, name)) as each:
                assert each.result(each.submit(small_job()), timeout=60).accepted
        yield stack, client


def file_of(stack, name):
    return stack.layout.root / f"{name}.toml"


def log_in(stack, name):
    return Credential.load(file_of(stack, name), "submitter").connect()


def events_of(client, name):
    jobs = {each.job for each in client.jobs() if each.client == name}
    assert len(jobs) == 2
    return [event for event in client.events() if event.job in jobs]


def assert_stream_holds(redis, stream, group, events):
    """Both for a plain reader and for a consumer group."""
    expected = [(event.number, event.action) for event in events]
    eventually(lambda: redis.xlen(stream) >= len(events), seconds=20)
    redis.xgroup_create(stream, group, id="0", mkstream=True)
    for reply in (redis.xread({stream: 0}), redis.xreadgroup(group, "one", {stream: ">"})):
        ((_, entries),) = reply
        assert [(int(each[b"number"]), each[b"action"].decode()) for _, each in entries] == expected
    assert redis.xack(stream, group, *(identifier for identifier, _ in entries)) == len(events)


@pytest.mark.parametrize("stream", ["events", "client:rival:events"])
def test_a_submitter_cannot_read_others_streams_or_move_their_groups(deployment, stream):
    stack, _ = deployment
    stack.credential.connect().xgroup_create(stream, "theirs", id="0", mkstream=True)
    robot, allowed = log_in(stack, "robot"), []
    for command in (
        "XREAD STREAMS {} 0",
        "XREADGROUP GROUP theirs robot STREAMS {} >",
        "XRANGE {} - +",
        "XAUTOCLAIM {} theirs robot 0 0",
        "XACK {} theirs 1-0",
        "XGROUP CREATE {} mine 0",
    ):
        with suppress(NoPermissionError):
            robot.execute_command(*command.format(stream).split())
            allowed.append(command)
    assert allowed == []


@pytest.mark.parametrize("name", ["robot", "rival"])
def test_without_a_job_a_submitter_gets_the_events_of_its_own_jobs(deployment, name):
    stack, client = deployment
    expected = events_of(client, name)
    with Client(file_of(stack, name)) as submitter:
        assert list(submitter.events()) == expected
        assert list(submitter.events(after=expected[2].number)) == expected[3:]


@pytest.mark.parametrize("name", ["robot", "rival"])
def test_a_submitters_own_stream_holds_the_events_of_its_own_jobs(deployment, name):
    stack, client = deployment
    stream = f"client:{name}:events"
    assert_stream_holds(log_in(stack, name), stream, "billing", events_of(client, name))


@pytest.mark.parametrize("name", ["by-command", "by-python"])
def test_all_events_grants_the_whole_history_and_the_shared_stream(deployment, name):
    stack, client = deployment
    path = file_of(stack, name)
    if name == "by-python":
        client.add_submitter(name, path, all_events=True)
    else:
        where = ["--deployment", str(stack.layout.root), "--out", str(path)]
        assert main(["client", "add", name, "--all-events", *where]) == 0
    everything = list(client.events())
    with Client(path) as follower:
        assert list(follower.events()) == everything
    assert_stream_holds(log_in(stack, name), "events", name, everything)
