"""The geometry of a timeline: a lane for each service, in the units of its SVG."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from vericlust.deployment.stack import VERIFIER
from vericlust_common.protocol.events import JOB_ENDINGS, Action
from vericlust_drills.drills import measures
from vericlust_drills.drills.record import Record, Span, Trace

WIDTH, LEFT, RIGHT = 996, 150, 986
BAR_HEIGHT = 18
_TRACK, _CAPTION, _PADDING, _CURVE = 21, 15, 6, 26
_THINNEST, _CHARACTER = 2.5, 6.6
_MAX_ARROWS, _MAX_CAPTIONS = 16, 3
_MAX_DETAILED_SPANS = 1000


class Bar(NamedTuple):
    """The rectangle that shows one task or check."""

    x: float
    y: float
    width: float
    outcome: str
    label: str
    title: str
    link: str = ""


class Band(NamedTuple):
    """A stretch of a lane during which a fault held, or its pool was out of service."""

    x: float
    width: float
    kind: str
    caption: str = ""
    caption_x: float = 0
    caption_y: float = 0


@dataclass
class Lane:
    """One row of the timeline, and the shapes in it."""

    name: str
    note: str
    top: float
    height: float = 0
    bands: list[Band] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    curves: list[str] = field(default_factory=list)
    """The points of polylines."""


class Timeline:
    """Lays out a trace as lanes, for `timeline.html`. A subclass adds the lanes that it wants."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._detailed = len(trace.spans) <= _MAX_DETAILED_SPANS
        self._placed: dict[int, Bar] = {}
        self.lanes: list[Lane] = []

    @property
    def height(self) -> float:
        return sum(lane.height for lane in self.lanes)

    @property
    def outcomes(self) -> set[str]:
        return {bar.outcome for lane in self.lanes for bar in lane.bars}

    @property
    def ticks(self) -> list[tuple[float, str]]:
        seconds = self._trace.ended - self._trace.began
        decade = 10.0 ** math.floor(math.log10(seconds / 10))
        step = next(decade * each for each in (1, 2, 5, 10) if seconds <= 12 * decade * each)
        times = (step * each for each in range(int(seconds / step) + 1))
        return [(self._x(self._trace.began + time), f"{time:g} s") for time in times]

    @property
    def arrows(self) -> list[tuple[float, float, float, float]]:
        """From work that came to nothing to the place where its job went next."""
        failed = [
            span
            for span in self._trace.spans
            if span.outcome != "accepted" and not (span.answered and span.stage == "check")
        ]
        arrows = []
        for span in failed if self._detailed and len(failed) <= _MAX_ARROWS else []:
            if again := measures.rerun_of(self._trace, span):
                tail, head = self._placed[id(span)], self._placed[id(again)]
                middle = BAR_HEIGHT / 2
                arrows.append((tail.x + tail.width, tail.y + middle, head.x, head.y + middle))
        return arrows

    def _x(self, time: float) -> float:
        share = (time - self._trace.began) / (self._trace.ended - self._trace.began)
        return round(LEFT + min(1.0, max(0.0, share)) * (RIGHT - LEFT), 1)

    def _new_lane(self, name: str, note: str, height: float = 0) -> Lane:
        self.lanes.append(Lane(name, note, self.height, height))
        return self.lanes[-1]

    def _add_service(self, name: str, party: str, note: str, faults: Iterable[Band] = ()) -> None:
        lane = self._new_lane(name, note)
        top = lane.top + _PADDING
        top += _CAPTION * self._place_bands(lane, [*faults, *self._absences(party)])
        track_ends: list[float] = []
        drawn = set()
        for span in self._trace.spans:
            if span.opening.worker == name:
                track = _free_track(track_ends, span.began, span.ended) if self._detailed else 0
                bar = self._placed[id(span)] = self._bar(span, top + track * _TRACK)
                if bar not in drawn:
                    drawn.add(bar)
                    lane.bars.append(bar)
        lane.bars.sort(key=lambda bar: bar.outcome != "accepted")
        lane.height = top - lane.top + max(1, len(track_ends)) * _TRACK + _PADDING
        lane.height = max(lane.height, _CURVE + 2 * _PADDING)

    def _bar(self, span: Span, y: float) -> Bar:
        x, job, outcome = self._x(span.began), span.opening.job, self._outcome(span)
        width = max(_THINNEST, round(self._x(span.ended) - x, 1))
        if not self._detailed:  # Thousands of bars fall on the same few places.
            return Bar(int(x), y, 1 if width == _THINNEST else int(width), outcome, "", "")
        name = f"job {self._name_of(job)}"
        label = next((text for text in (name, name[4:]) if len(text) * _CHARACTER < width - 4), "")
        return Bar(x, y, width, outcome, label, f"{name}, attempt {span.opening.attempt}")

    def _outcome(self, span: Span) -> str:
        return span.outcome

    def _name_of(self, job: str) -> str:
        return job

    def _absences(self, pool: str) -> Iterator[Band]:
        changes = (Action.POOL_QUARANTINED, Action.POOL_EJECTED, Action.POOL_READMITTED)
        events = [e for e in self._trace.events if e.pool == pool and e.action in changes]
        ends = [*(event.time for event in events[1:]), math.inf]
        for event, ended in zip(events, ends, strict=False):
            if event.action != Action.POOL_READMITTED:
                yield self._band(event.time, ended, "absence", event.action.removeprefix("pool."))

    def _band(self, began: float, ended: float, kind: str, caption: str) -> Band:
        x = self._x(began)
        return Band(x, max(_THINNEST, round(self._x(ended) - x, 1)), kind, caption)

    def _place_bands(self, lane: Lane, bands: list[Band]) -> int:
        """Give captions rows in which they do not collide, and return how many rows that takes."""
        row_ends: list[float] = []
        captions = [band.caption for band in bands]
        for index, band in enumerate(bands):
            if captions.count(band.caption) > _MAX_CAPTIONS and band.caption in captions[:index]:
                lane.bands.append(band._replace(caption=""))
                continue
            length = len(band.caption) * _CHARACTER
            x = min(band.x + 5, WIDTH - length)
            y = lane.top + _CAPTION * (1 + _free_track(row_ends, x, x + length + 8))
            lane.bands.append(band._replace(caption_x=x, caption_y=y))
        return len(row_ends)


class DrillTimeline(Timeline):
    """A drill's timeline, which also shows its open jobs, its faults and its memory."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._record = record
        self._wrong = {each.job for each in record.wrong_results()}
        self._add_open_jobs()
        for name, party, note in self._services():
            self._add_service(name, party, note, self._faults(name))
        if record.memory:
            self._add_memory()

    def _outcome(self, span: Span) -> str:
        wrong = span.outcome == "accepted" and span.opening.job in self._wrong
        return "wrong" if wrong else span.outcome

    def _name_of(self, job: str) -> str:
        return str(self._record.numbers.get(job, job))

    def _services(self) -> Iterator[tuple[str, str, str]]:
        """The servers do no work that shows, so they get a lane only for their faults."""
        record = self._record
        struck = {name for injection in record.injections for name in injection.services}
        yield from ((name, name, "") for name in record.scenario.servers if name in struck)
        runtimes = record.scenario.runtimes()
        for pool in record.scenario.pools:
            workers = [name for name, party in runtimes.items() if party == pool.name]
            habits = ", ".join(sorted(pool.habits)) or measures.behaviour_of(record, pool)
            yield from ((name, pool.name, habits) for name in workers or [pool.name])
        yield from ((name, party, "") for name, party in runtimes.items() if party == VERIFIER)

    def _add_open_jobs(self) -> None:
        changes = {Action.JOB_SUBMITTED: 1} | dict.fromkeys(JOB_ENDINGS, -1)
        events = [event for event in self._record.events if event.action in changes]
        counts = list(accumulate(changes[event.action] for event in events))
        most = max([1, *counts])
        lane = self._new_lane("open jobs", f"up to {most:,}", _CURVE + 2 * _PADDING)
        levels = {self._x(each.time): count for each, count in zip(events, counts, strict=True)}
        points, before = [(float(LEFT), 0.0)], 0
        for x, count in (*levels.items(), (RIGHT, 0)):
            points += [(x, before / most), (x, count / most)]
            before = count
        lane.curves.append(_polyline(lane, points))

    def _add_memory(self) -> None:
        lives = measures.lives(self._record)
        for service in dict.fromkeys(service for service, _ in lives):
            own = [samples for (name, _), samples in lives.items() if name == service]
            peak = max(sample.megabytes for samples in own for sample in samples) or 1
            lane = self._new_lane(service, f"memory, 0 to {peak:,.0f} MB", _CURVE + 2 * _PADDING)
            for samples in own:
                points = [(self._x(each.time), each.megabytes / peak) for each in samples]
                floor = [(points[-1][0], 0.0), (points[0][0], 0.0)]
                lane.curves.append(_polyline(lane, points + floor))

    def _faults(self, service: str) -> Iterator[Band]:
        for injection in self._record.injections:
            fault = self._record.scenario.faults[injection.fault]
            if service in (injection.services or [fault.target]):
                for_good = fault.do in ("kill", "terminate") and not fault.heals
                ended = math.inf if for_good or injection.ended is None else injection.ended
                yield self._band(injection.began, ended, "fault", fault.do)


def _free_track(ends: list[float], began: float, ended: float) -> int:
    """Book the first track that is free, or a new one."""
    track = next((index for index, end in enumerate(ends) if end <= began), len(ends))
    ends[track : track + 1] = [ended]
    return track


def _polyline(lane: Lane, points: list[tuple[float, float]]) -> str:
    """Heights are shares of the lane's."""
    floor = lane.top + _PADDING + _CURVE
    return " ".join(f"{x:g},{floor - share * _CURVE:.1f}" for x, share in points)
