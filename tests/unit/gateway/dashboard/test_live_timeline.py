"""The timeline of a deployment's latest events."""

from hypothesis import given
from hypothesis import strategies as st

from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.monitoring import Activity
from vericlust_common.protocol.records import PoolState, PoolStatus
from vericlust_drills.drills.timeline import LEFT, RIGHT
from vericlust_gateway.dashboard.live_timeline import MAX_LANES, RecentTimeline

NOW = 1000


def event(time, action, job="j", pool="a", worker="w", attempt=1):
    about = {"job": job, "attempt": attempt, "pool": pool, "worker": worker}
    return Event(time=time, action=Action(action), **about)


def pool(name, state="active", workers=("w",)):
    record = {"reason": "", "accepted": 0, "rejected": 0, "lost": 0}
    return PoolStatus(pool=name, state=PoolState(state), workers=list(workers), **record)


def timeline(events, under_way=(), pools=(), complete=True):
    events = sorted(events, key=lambda each: each.time)
    activity = Activity(now=NOW, events=events, complete=complete, under_way=list(under_way))
    return RecentTimeline(activity, 100, list(pools))


def x(time):
    return round(LEFT + (RIGHT - LEFT) * min(max(time - NOW + 100, 0), 100) / 100)


@given(st.lists(st.tuples(st.integers(800, 990), st.integers(1, 300)), max_size=8))
def test_work_is_drawn_for_the_part_of_it_that_lies_in_the_window(tasks):
    events, under_way, expected = [], [], {}
    for job, (began, seconds) in enumerate(tasks):
        events.append(event(began, "task.started", str(job)))
        if (ended := began + seconds) <= NOW:
            events.append(event(ended, "task.finished", str(job)))
        else:
            under_way.append(event(0, "task.started", str(job)))
        if ended >= NOW - 100:
            expected[f"/jobs/{job}"] = x(began), x(ended)
    bars = [bar for lane in timeline(events, under_way).lanes for bar in lane.bars]
    assert sorted(bar.link for bar in bars) == sorted(expected)
    for bar in bars:
        left, right = expected[bar.link]
        assert abs(bar.x - left) <= 1
        assert abs(bar.x + bar.width - right) <= 3


def test_a_task_from_before_the_window_that_a_cancellation_ended_is_drawn():
    events = [event(850, "task.started"), event(950, "attempt.interrupted", worker="")]
    ((bar,),) = [lane.bars for lane in timeline(events).lanes]
    assert (bar.x, bar.x + bar.width, bar.outcome) == (LEFT, x(950), "interrupted")


def test_the_checks_of_a_divided_job_end_with_the_job():
    events = [event(910, "check.started", attempt=0), event(920, "check.finished", attempt=0)]
    events += [event(930, "check.started", "other", attempt=0)]
    events += [
        event(940, "job.accepted", worker=""),
        event(950, "job.cancelled", "other", worker=""),
    ]
    (lane,) = timeline(events).lanes
    ends = [(round(bar.x + bar.width), bar.outcome) for bar in sorted(lane.bars)]
    assert ends == [(x(920), "accepted"), (x(950), "interrupted")]


def test_workers_of_one_name_in_two_pools_and_a_verifier_get_three_lanes():
    events = [event(950, "task.started", pool=name) for name in "ab"]
    lanes = timeline([*events, event(960, "check.started")]).lanes
    assert [(lane.note, len(lane.bars)) for lane in lanes] == [
        ("pool a", 1),
        ("pool b", 1),
        ("verifier", 1),
    ]


def test_a_quarantine_from_before_the_window_is_drawn_from_its_start():
    readmitted = event(950, "pool.readmitted", job="", pool="b", worker="")
    lanes = timeline([readmitted], pools=[pool("a", "quarantined"), pool("b"), pool("c")]).lanes
    bands = [[(band.x, band.x + band.width) for band in lane.bands] for lane in lanes]
    assert bands == [[(LEFT, RIGHT)], [(LEFT, x(950))], []]


def test_among_too_many_workers_the_one_that_lost_a_task_keeps_its_lane():
    names = [f"w{number:03}" for number in range(200)]
    events = [event(950, "task.started", name, worker=name) for name in names]
    events.append(event(960, "task.lost", "w199", worker="w199"))
    drawn = timeline(events, pools=[pool("a", workers=names)])
    assert (len(drawn.lanes), drawn.left_out) == (MAX_LANES, 200 - MAX_LANES)
    assert drawn.lanes[-1].name == "w199"
    assert drawn.arrows == []


def test_the_window_shrinks_to_the_time_that_the_events_cover():
    drawn = timeline([event(990, "task.started")], complete=False)
    assert (drawn.seconds, drawn.cut_short) == (10, True)
