import json
import re

from hypothesis import given
from hypothesis import strategies as st

from tests.unit.drills.helpers import Script
from vericlust_drills.drills.report import Summary, write_report
from vericlust_drills.drills.timeline import LEFT, WIDTH, DrillTimeline

HOSTILE = '<script src="x">'


def page_of(script, folder):
    return write_report(script.record, Summary.of(script.record), folder).read_text("utf-8")


def test_a_report_opens_with_what_failed_and_keeps_text_as_text(tmp_path):
    script = Script(description=HOSTILE).submit().reject(detail=HOSTILE).finish("b", flaw="off")
    page = page_of(script, tmp_path)
    banner = page[page.index("<header") : page.index("</header>")]
    assert "Failed: paper" in banner
    assert "Not met: no wrong result" in banner
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="([^"]*)', page) == ["data:,"]
    document = json.loads((tmp_path / "paper.json").read_text("utf-8"))
    assert (document["format"], document["passed"]) == (1, False)
    assert len(document["record"]["events"]) == len(script.record.events)


def test_a_drill_in_which_nothing_happened_still_gets_a_report(tmp_path):
    assert "only 0 of 1 job" in page_of(Script().say(), tmp_path)


def test_a_long_drill_gets_a_small_page(tmp_path):
    script = Script()
    for _ in range(5000):
        script.submit().finish()
    assert len(page_of(script, tmp_path)) < 400_000


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), min_size=1, max_size=8))
def test_each_task_is_drawn_in_its_workers_lane_with_its_outcome(jobs):
    script, expected = Script(), {"a-1": [], "b-1": []}
    for pool, lost_first in jobs:
        script.submit()
        if lost_first:
            script.say("attempt.started", "task.started", "task.lost", "attempt.lost", pool=pool)
        script.finish(pool)
        expected[f"{pool}-1"] += ["lost"] * lost_first + ["accepted"]
    timeline = DrillTimeline(script.record)
    lanes = {lane.name: lane for lane in timeline.lanes}
    for worker, outcomes in expected.items():
        lane = lanes[worker]
        assert [bar.outcome for bar in sorted(lane.bars)] == outcomes
        assert all(LEFT <= bar.x < bar.x + bar.width <= WIDTH for bar in lane.bars)
        assert all(lane.top < bar.y < lane.top + lane.height for bar in lane.bars)
    assert len(timeline.arrows) == sum(lost_first for _, lost_first in jobs)
