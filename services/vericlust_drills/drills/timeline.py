"""The geometry of a timeline: a lane for each service, in the units of its SVG."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from vericlust.deployment.stack import VERIFIER
from vericlust_common.protocol.events import JOB_ENDINGS, Action
from vericlust_common.protocol.payloads import Array
from vericlust_drills.drills import measures
from vericlust_drills.drills.record import Record, Span, Trace
from vericlust_drills.drills.scenario import Pool

WIDTH, LEFT, RIGHT = 996, 150, 986
BAR_HEIGHT = 18
_TRACK, _CAPTION, _PADDING, _CURVE = 21, 15, 6, 26
_THINNEST, _CHARACTER = 2.5, 6.6
_MAX_ARROWS, _MAX_CAPTIONS = 16, 3
_MAX_DETAILED_SPANS, _MAX_LANES, _MAX_BANDS_APART = 1000, 32, 100
_MARK_HEIGHT = 6


class Bar(NamedTuple):
    """The rectangle that shows one task or check."""

    x: float
    y: float
    width: float
    outcome: str
    label: str
    title: str
    link: str = ""
    height: float = BAR_HEIGHT


class Band(NamedTuple):
    """A stretch of a lane during which a fault held, or its pool was out of service."""

    x: float
    width: float
    kind: str
    caption: str = ""
    caption_x: float = 0
    caption_y: float = 0


_Shape = TypeVar("_Shape", Bar, Band)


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
        self._by_worker: defaultdict[str, list[Span]] = defaultdict(list)
        for span in trace.spans:
            self._by_worker[span.opening.worker].append(span)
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
            if span.outcome not in ("accepted", "open")
            and not (span.answered and span.stage == "check")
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
        for span in self._by_worker[name]:
            track = _free_track(track_ends, span.began, span.ended) if self._detailed else 0
            self._placed[id(span)] = bar = self._bar(span, top + track * _TRACK)
            lane.bars.append(bar)
        lane.bars = lane.bars if self._detailed else _merged(lane.bars)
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
        own = (e for action in changes for e in self._trace.by_action[action] if e.pool == pool)
        events = sorted(own, key=lambda event: (event.number, event.time))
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
        bands = bands if len(bands) <= _MAX_BANDS_APART else _merged(bands)
        counts, seen = Counter(band.caption for band in bands), Counter[str]()
        for band in bands:
            seen[band.caption] += 1
            if counts[band.caption] > _MAX_CAPTIONS and seen[band.caption] > 1:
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
        struck = {name for injection in record.injections for name in injection.services}
        # The servers do no work that shows, so they get a lane only for their faults.
        for name in filter(struck.__contains__, record.scenario.servers):
            self._add_service(name, name, "", self._faults({name}))
        self._add_runtimes()
        if record.memory:
            self._add_memory()

    def _outcome(self, span: Span) -> str:
        wrong = span.outcome == "accepted" and span.opening.job in self._wrong
        return "wrong" if wrong else span.outcome

    def _name_of(self, job: str) -> str:
        return str(self._record.numbers.get(job, job))

    def _add_runtimes(self) -> None:
        """A lane for each worker and verifier or, if they are many, for each group of them."""
        scenario = self._record.scenario
        members = defaultdict(list)
        for name, party in scenario.runtimes().items():
            members[party].append(name)
        groups = [
            (label, [pool.name for pool in pools], self._habits(pools[0]))
            for label, pools in scenario.pool_groups().items()
        ]
        for label, parties, note in (*groups, ("verifiers", [VERIFIER], "")):
            if len(scenario.runtimes()) > _MAX_LANES:
                names = {name for party in parties for name in members[party]}
                self._add_group(label, parties, names, note)
                continue
            for party in parties:
                for name in members[party] or [party]:
                    self._add_service(name, party, note, self._faults({name}))

    def _habits(self, pool: Pool) -> str:
        return ", ".join(sorted(pool.habits)) or measures.behaviour_of(self._record, pool)

    def _add_group(self, label: str, parties: list[str], names: set[str], note: str) -> None:
        """A curve of how many slots are busy, and under it a mark where work came to nothing."""
        spans = [span for name in sorted(names) for span in self._by_worker[name]]
        busy = self._busy_slots(spans)
        most = max(busy.max(), 1.0)
        lane = self._new_lane(label, ", ".join(filter(None, [f"0 to {most:,.0f} busy", note])))
        absences = self._absences(parties[0]) if len(parties) == 1 else ()
        captions = _CAPTION * self._place_bands(lane, [*self._faults(names), *absences])
        lane.height = captions + _CURVE + _MARK_HEIGHT + 3 * _PADDING
        levels = [(LEFT + x, each / most) for x, each in enumerate(busy.tolist())]
        lane.curves.append(_polyline(lane, [(LEFT, 0), *levels, (RIGHT, 0)], captions))
        y = lane.top + captions + _PADDING + _CURVE + 2
        marks = [
            Bar(int(self._x(span.ended)) - 1, y, 2, outcome, "", "", height=_MARK_HEIGHT)
            for span in spans
            if (outcome := self._outcome(span)) != "accepted"
        ]
        # The rarest are drawn last, or the others would hide them.
        counts = Counter(mark.outcome for mark in marks)
        lane.bars = sorted(_merged(marks), key=lambda mark: -counts[mark.outcome])

    def _busy_slots(self, spans: list[Span]) -> Array:
        """On average, during each unit of the timeline's width."""
        edges = np.linspace(self._record.began, self._record.ended, RIGHT - LEFT + 1)

        def seconds_since(times: list[float]) -> Array:
            """Summed over the times that lie before each edge."""
            ordered = np.sort(np.array(times)) - edges[0]
            before = np.searchsorted(ordered, edges - edges[0])
            totals: Array = before * (edges - edges[0]) - np.append(0, ordered.cumsum())[before]
            return totals

        worked = seconds_since([span.began for span in spans])
        worked -= seconds_since([span.ended for span in spans])
        return np.diff(worked) / np.diff(edges)

    def _add_open_jobs(self) -> None:
        changes = {Action.JOB_SUBMITTED: 1} | dict.fromkeys(JOB_ENDINGS, -1)
        events = [event for event in self._record.events if event.action in changes]
        counts = list(accumulate(changes[event.action] for event in events))
        most = max([1, *counts])
        lane = self._new_lane("open jobs", f"up to {most:,}", _CURVE + 2 * _PADDING)
        # Many thousands of changes fall on each unit of the width, and the last of them counts.
        places = (
            self._x(each.time) if self._detailed else int(self._x(each.time)) for each in events
        )
        levels = dict(zip(places, counts, strict=True))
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

    def _faults(self, services: set[str]) -> Iterator[Band]:
        for injection in self._record.injections:
            fault = self._record.scenario.faults[injection.fault]
            if services.intersection(injection.services or [fault.target]):
                for_good = fault.do in ("kill", "terminate") and not fault.heals
                ended = math.inf if for_good or injection.ended is None else injection.ended
                yield self._band(injection.began, ended, "fault", fault.do)


def _merged(shapes: list[_Shape]) -> list[_Shape]:
    """Join those that touch, and differ only in their place along the lane."""
    runs: defaultdict[_Shape, list[_Shape]] = defaultdict(list)
    for shape in sorted(set(shapes)):
        run = runs[shape._replace(x=0, width=0)]
        if run and shape.x <= run[-1].x + run[-1].width:
            width = max(run[-1].width, round(shape.x + shape.width - run[-1].x, 1))
            run[-1] = run[-1]._replace(width=width)
        else:
            run.append(shape)
    return [shape for run in runs.values() for shape in run]


def _free_track(ends: list[float], began: float, ended: float) -> int:
    """Book the first track that is free, or a new one."""
    track = next((index for index, end in enumerate(ends) if end <= began), len(ends))
    ends[track : track + 1] = [ended]
    return track


def _polyline(lane: Lane, points: Iterable[tuple[float, float]], lowered: float = 0) -> str:
    """Heights are shares of the lane's."""
    floor = lane.top + lowered + _PADDING + _CURVE
    return " ".join(f"{x:g},{floor - share * _CURVE:.1f}" for x, share in points)
