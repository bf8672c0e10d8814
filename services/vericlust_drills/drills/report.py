"""A drill's verdict, as JSON and as one HTML page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from vericlust.results.reports import pages
from vericlust.wording import duration, listed
from vericlust_common.protocol.events import Action
from vericlust_drills.drills import timeline
from vericlust_drills.drills.expectation import Expectation
from vericlust_drills.drills.judge import invariants, judge
from vericlust_drills.drills.measures import Figures, measure
from vericlust_drills.drills.record import Record

REPORT_FORMAT = 1
_MAX_SIMULATED_EVENTS, _MAX_SHOWN_EXPECTATIONS = 20_000, 24
_GRAVE, _FAULT, _CHEAT, _SETBACK, _ROUTINE = range(5)
_HEADLINES = {
    Action.JOB_FAILED: (_GRAVE, "job {job} failed"),
    Action.JOB_REJECTED: (_GRAVE, "job {job} rejected for good"),
    Action.POOL_EJECTED: (_GRAVE, "{pool} ejected"),
    Action.ATTEMPT_REJECTED: (_CHEAT, "job {job} rejected from {pool}"),
    Action.ATTEMPT_LOST: (_SETBACK, "job {job} lost on {pool}"),
    Action.CHECK_LOST: (_SETBACK, "the check of job {job} lost"),
    Action.ATTEMPT_RETURNED: (_SETBACK, "job {job} returned by {pool}"),
    Action.ATTEMPT_INTERRUPTED: (_ROUTINE, "job {job} interrupted on {pool}"),
}


class _Line(NamedTuple):
    rank: int
    """A long story keeps only its weightiest lines."""
    second: float
    headline: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A drill's verdict: its expectations and its figures."""

    name: str
    description: str
    passed: bool
    expectations: list[Expectation]
    figures: Figures

    @classmethod
    def of(cls, record: Record, *, only_invariants: bool = False) -> Self:
        expectations = invariants(record) if only_invariants else judge(record)
        return cls(
            name=record.scenario.name,
            description=record.scenario.description,
            passed=all(expectation.held for expectation in expectations),
            expectations=expectations,
            figures=measure(record),
        )

    @property
    def failures(self) -> list[Expectation]:
        return [expectation for expectation in self.expectations if not expectation.held]

    @property
    def shown(self) -> list[Expectation]:
        """A fleet with many cheating pools has an expectation for each. Failures are kept first."""
        kept = sorted(self.expectations, key=lambda each: each.held)[:_MAX_SHOWN_EXPECTATIONS]
        return [each for each in self.expectations if each in kept]


def write_report(record: Record, summary: Summary, out: Path) -> Path:
    """Write NAME.json and NAME.html, and return the page's path."""
    out.mkdir(parents=True, exist_ok=True)
    # A simulation can be run again, so its history need not fill a disk.
    whole = not record.fleet or len(record.events) <= _MAX_SIMULATED_EVENTS
    observed = msgspec.to_builtins(record if whole else replace(record, events=[], jobs=[]))
    del observed["fleet"]  # The figures have it.
    observed["strikes"] = observed.pop("injections")  # Their name in the report's format.
    document = {"format": REPORT_FORMAT, **msgspec.to_builtins(summary), "record": observed}
    (out / f"{summary.name}.json").write_bytes(msgspec.json.encode(document) + b"\n")
    page = out / f"{summary.name}.html"
    contents = pages.render(
        "drill.html",
        "vericlust_drills.drills",
        summary=summary,
        figures=summary.figures,
        scenario=record.scenario,
        timeline=timeline.DrillTimeline(record),
        frame=timeline,
        # A pause that a scenario adds to tasks would flatter the cost of checking.
        slowed=any("slow" in pool.habits for pool in record.scenario.pools),
        story=sorted(_story(record)),
        whole_history=whole,
    )
    page.write_text(contents, encoding="utf-8")
    return page


def _story(record: Record) -> Iterator[_Line]:
    for injection in record.injections:
        fault = record.scenario.faults[injection.fault]
        headline = f"{fault.do} {listed(injection.services) or fault.target}"
        lasted = (
            fault.heals and injection.ended and f"for {duration(injection.ended - injection.began)}"
        )
        yield _Line(_FAULT, injection.began - record.began, headline, lasted or "")
    for entry in record.wrong_results():
        released = record.endings[entry.job][0].time - record.began
        yield _Line(_GRAVE, released, f"job {entry.number} released, though wrong", entry.flaw)
    for action, (rank, template) in _HEADLINES.items():
        for event in record.by_action[action]:
            headline = template.format(job=record.numbers.get(event.job), pool=event.pool)
            yield _Line(rank, event.time - record.began, headline, event.detail)
