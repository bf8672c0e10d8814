"""The drills' timeline, drawn from a deployment's latest events."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.monitoring import Activity
from vericlust_common.protocol.records import JobStatus, PoolState, PoolStatus
from vericlust_drills.drills.record import WORK_STARTS, Span, Trace
from vericlust_drills.drills.timeline import Bar, Timeline

MAX_LANES = 40
_FILLED_LANES = 12
_TICK_SECONDS = (0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600)
_MAX_TICKS = 6
_SHORTEST_SECONDS = 0.01


class _LiveTimeline(Timeline):
    """A lane for each worker and verifier, up to a limit, with bars that link to their jobs."""

    left_out = 0
    """How many lanes were past the limit."""

    def _add_lanes(self, idle: list[str], only: str = "") -> None:
        """Past the limit, setbacks are preferred to other work. A few `idle` lanes fill it up."""
        spans = sorted(self._trace.spans, key=lambda span: span.outcome in ("accepted", "open"))
        lanes = (span.opening.worker for span in spans)
        busy = dict.fromkeys(each for each in lanes if only in ("", each.partition("/")[0]))
        wanted = [*busy, *(each for each in idle if each not in busy)]
        shown = wanted[: min(max(len(busy), _FILLED_LANES), MAX_LANES)]
        self.left_out = len(wanted) - len(shown)
        for lane in sorted(shown, key=lambda each: (each.startswith("/"), each)):
            pool, _, worker = lane.partition("/")
            self._add_service(lane, pool or lane, f"pool {pool}" if pool else "verifier")
            self.lanes[-1].name = worker

    @property
    def arrows(self) -> list[tuple[float, float, float, float]]:
        """An arrow needs both its ends, so there are none unless all work has a lane."""
        return super().arrows if len(self._placed) == len(self._trace.spans) else []

    def _bar(self, span: Span, y: float) -> Bar:
        bar = super()._bar(span, y)
        return bar._replace(link=f"/jobs/{span.opening.job}") if bar.title else bar

    def _name_of(self, job: str) -> str:
        return job[:8]


class RecentTimeline(_LiveTimeline):
    """The last `seconds`, or less if the owner sent only the events of a shorter time."""

    def __init__(
        self, activity: Activity, seconds: float, pools: list[PoolStatus], only: str = ""
    ) -> None:
        known_since = 0 if activity.complete else activity.events[0].time
        self.seconds = max(min(seconds, activity.now - known_since), _SHORTEST_SECONDS)
        self.cut_short = self.seconds < seconds
        began = activity.now - self.seconds
        trace = _trace(activity, began, activity.now)
        trace.events[:0] = _earlier_quarantines(trace, pools)
        super().__init__(trace)
        present = [each for each in pools if each.state is not PoolState.EJECTED]
        idle = [f"{each.pool}/{worker}" for each in present for worker in each.workers]
        self._add_lanes(idle, only)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = next(each for each in _TICK_SECONDS if self.seconds <= _MAX_TICKS * each)
        agos = [step * each for each in range(1, int(self.seconds / step) + 1)]
        unit, name = (60, "min") if step >= 60 else (1, "s")
        ticks = [(self._x(self._trace.ended - ago), f"{ago / unit:g} {name} ago") for ago in agos]
        return [(self._x(self._trace.ended), "now"), *ticks]


class JobTimeline(_LiveTimeline):
    """One job from its first attempt, or its latest work if it has had very many events."""

    def __init__(self, activity: Activity, job: JobStatus) -> None:
        self.cut_short = not activity.complete
        began = job.attempts[0].started if job.attempts else job.submitted
        began = activity.events[0].time if self.cut_short else began
        ended = max(job.ended or activity.now, began + _SHORTEST_SECONDS)
        super().__init__(_trace(activity, began, ended))
        self._add_lanes([])


def _trace(activity: Activity, began: float, ended: float) -> Trace:
    """The events since `began`, led by a start for each piece of work that was under way then."""
    events = [_with_lane(event) for event in activity.events if event.time >= began]
    starts, running = [], Counter[tuple[str, int, str]]()
    # Work is under way now if its end is yet to come, so it is counted like work that ended.
    for event in (*events, *(replace(_with_lane(each), number=-1) for each in activity.under_way)):
        if event.action.subject in ("task", "check") and event.worker:
            work = event.job, event.attempt, event.worker
            if event.action in WORK_STARTS and event.number >= 0:
                running[work] += 1
            elif running[work]:
                running[work] -= 1
            else:
                start = Action.of(event.action.subject, "started")
                starts.append(replace(event, action=start, time=began))
    return Trace(began=began, ended=ended, events=starts + events)


def _with_lane(event: Event) -> Event:
    """Two pools may each have a worker of one name, so a lane is "POOL/WORKER", or "/VERIFIER"."""
    if not event.worker:
        return event
    pool = "" if event.action.subject == "check" else event.pool
    return replace(event, worker=f"{pool}/{event.worker}")


def _earlier_quarantines(trace: Trace, pools: list[PoolStatus]) -> Iterator[Event]:
    """A quarantine at the start of the trace, for each pool that was in one by then."""
    changes = (Action.POOL_QUARANTINED, Action.POOL_READMITTED)
    first = {each.pool: each.action for each in reversed(trace.events) if each.action in changes}
    for pool in pools:
        unchanged = pool.pool not in first and pool.state is PoolState.QUARANTINED
        if unchanged or first.get(pool.pool) is Action.POOL_READMITTED:
            yield Event(time=trace.began, action=Action.POOL_QUARANTINED, pool=pool.pool)
