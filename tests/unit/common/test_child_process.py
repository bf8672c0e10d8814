import os
from contextlib import closing

import pytest

from tests.paths import ROOT
from vericlust_common.child_process import ChildProcess
from vericlust_common.errors import InputError, UnfinishedError


def serve(pipe):
    while (number := pipe.receive()) >= 0:
        print("noise", flush=True)
        pipe.send((os.getpid(), 1 / number))
    raise InputError("it is negative")


@pytest.fixture
def child(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    with closing(ChildProcess(serve)) as process:
        yield process


def test_what_a_child_prints_is_no_reply_and_closing_leaves_no_process(child):
    child.send(2)
    pid, reply = child.receive()
    assert reply == 0.5
    child.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize(
    ("number", "error", "message"),
    [(-1, InputError, "it is negative"), (0, UnfinishedError, "died with status 1")],
)
def test_our_errors_are_raised_again_and_any_other_is_a_death(child, number, error, message):
    child.send(number)
    with pytest.raises(error, match=message):
        child.receive()


def test_sending_to_a_killed_child_fails_only_at_the_next_receive(child):
    child.kill()
    child.send(bytes(2**20))
    with pytest.raises(UnfinishedError, match="died with status -9"):
        child.receive()
