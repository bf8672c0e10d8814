"""Records of drills that never ran, for trying the judge and the report."""

import msgspec

from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.records import Attempt, AttemptState
from vericlust_drills.drills.judge import judge
from vericlust_drills.drills.record import JobRecord, Record
from vericlust_drills.drills.scenario import Scenario

STAGES = (
    "attempt.started",
    "task.started",
    "task.finished",
    "check.started",
    "check.finished",
    "attempt.accepted",
    "job.accepted",
)


class Script:
    """Writes a history in which one event follows another after a second."""

    def __init__(self, **scenario):
        fields = {"name": "paper", "pools": [{"name": "a"}, {"name": "b"}], "jobs": [{}]}
        self.record = Record(scenario=msgspec.convert(fields | scenario, Scenario), began=0.0)
        self.attempt = 0

    @property
    def now(self):
        return float(len(self.record.events))

    def submit(self, expected="accepted"):
        number = len(self.record.jobs) + 1
        self.record.jobs.append(JobRecord(number=number, expected=expected, job=f"id{number}"))
        return self.say("job.submitted")

    def say(self, *actions, pool="a", detail=""):
        for action in actions:
            stage = action.partition(".")[0]
            self.attempt += action == "attempt.started"
            event = Event(
                number=len(self.record.events) + 1,
                time=self.now + 1,
                action=Action(action),
                job="" if stage == "pool" else self.record.jobs[-1].job,
                attempt=self.attempt,
                pool=pool,
                worker={"task": f"{pool}-1", "check": "verifier-1"}.get(stage, ""),
                detail=detail,
            )
            self.record.events.append(event)
        self.record.ended = self.now + 1
        return self

    def finish(self, pool="a", flaw=""):
        entry = self.record.jobs[-1]
        entry.fetched, entry.flaw = True, flaw
        entry.accepted = Attempt(
            number=1, pool=pool, state=AttemptState.ACCEPTED, started=0, compute_seconds=1
        )
        return self.say(*STAGES, pool=pool)

    def reject(self, pool="a", detail=""):
        return self.say(*STAGES[:5], "attempt.rejected", pool=pool, detail=detail)

    def failures(self):
        return {each.name: each.evidence for each in judge(self.record) if not each.held}
