"""A running task learns that its worker was told to stop."""

import dataclasses
import os

import numpy as np

from tests.integration import toy_kind
from tests.integration.support import eventually, history, running_stack, wait_for_event
from tests.packages import install, job
from tests.paths import ROOT

KIND = dataclasses.replace(toy_kind.KIND, worker_module=__name__)


def compute(task, context):
    eventually(context.draining, seconds=20)
    return toy_kind.compute(task, context)


def test_a_task_sees_that_its_worker_is_draining(tmp_path, monkeypatch):
    for path in (str(ROOT), install(tmp_path, "sort", f"{__name__}:KIND")):
        monkeypatch.setenv("PYTHONPATH", path, prepend=os.pathsep)
    with running_stack(tmp_path / "deployment", {"a": []}) as (stack, client):
        name = client.submit(job(np.arange(9)))
        wait_for_event(client, name, "task.started")
        assert client.status(name).state == "running"
        stack.services["worker-a"].terminate()
        assert history(client.wait(name, timeout=15)) == [("a", "accepted")]
