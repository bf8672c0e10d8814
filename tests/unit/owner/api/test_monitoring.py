"""The owner's answers to the dashboard."""

import pytest

from vericlust_common.protocol import monitoring
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.monitoring import PoolTasks
from vericlust_owner.api import MonitoringApi


@pytest.fixture(autouse=True)
def _monitored(api, owner):
    parts = {"requests": api.requests, "ledger": owner.ledger, "executor": owner.executor}
    watching = MonitoringApi(**parts, pools=list, has_room=lambda size: True)
    api.requests.add_routes(watching.routes())
    owner.listeners.append(watching.on_event)


def test_a_long_job_gets_its_latest_events_and_a_count_of_all_its_tasks(api, owner):
    job = api.submit()
    for asked in (1, 2):
        for action in [Action.TASK_FINISHED] * 1200 + [Action.TASK_LOST]:
            last = owner.ledger.add_event(Event(action=action, job=job, pool="b", worker="w"))
        activity = api.ask(monitoring.GetActivity(job=job), by="x")
        assert activity.tasks == [PoolTasks(pool="b", finished=1200 * asked, unfinished=asked)]
        assert (len(activity.events), activity.events[-1], activity.complete) == (1000, last, False)


def test_a_pools_text_cannot_pass_for_a_rejection(api, owner):
    job = api.submit()
    forged = "¦action°attempt.rejected attempt.rejected"
    lost = owner.ledger.add_event(Event(action=Action.ATTEMPT_LOST, job=job, detail=forged))
    seen = api.ask(monitoring.GetOverview())
    assert (seen.rejections, seen.losses) == ([], [lost])


def test_a_worker_and_a_verifier_of_one_name_have_separate_records(api, owner):
    owner.finish(api.submit())
    workers = api.ask(monitoring.ListWorkers()).workers
    assert [(each.pool, each.name, each.finished) for each in workers] == [
        ("", "w", 1),
        ("a", "w", 1),
    ]


def test_a_submitter_gets_no_workers_and_nothing_of_anothers_job(api):
    job = api.submit(by="y")
    assert api.ask(monitoring.ListWorkers(), by="x").code == "forbidden"
    assert api.ask(monitoring.GetActivity(job=job), by="x").code == "not_found"
    assert api.ask(monitoring.GetActivity(), by="x").events == []
    running = [api.ask(monitoring.GetOverview(), by=each).running for each in ("x", "y", "boss")]
    assert running == [0, 1, 1]
