"""The drills' timeline, drawn from a deployment's latest events."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from vericlust_common.protocol.events import JOB_ENDINGS, Action, Event
from vericlust_common.protocol.monitoring import Activity
from vericlust_common.protocol.records import JobStatus, PoolState, PoolStatus
from vericlust_drills.drills.record import WORK_STARTS, Span, Trace
from vericlust_drills.drills.timeline import Bar, Timeline

MAX_LANES = 40
_FILLED_LANES = 12
_TICK_SECONDS = (0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600)
_MAX_TICKS = 6
_SHORTEST_SECONDS = 0.01
_ENDINGS = {
    Action.JOB_ACCEPTED: Action.ATTEMPT_ACCEPTED,
    Action.JOB_REJECTED: Action.ATTEMPT_REJECTED,
}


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
        """Only from one lane or track to another."""
        if len(self._placed) < len(self._trace.spans):  # An arrow needs both of its ends.
            return []
        return [(x1, y1, x2, y2) for x1, y1, x2, y2 in super().arrows if y1 != y2]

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
        super().__init__(_trace(activity, activity.now - self.seconds, activity.now, pools))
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
        super().__init__(_trace(activity, began, ended, []))
        self._add_lanes([])


def _trace(activity: Activity, began: float, ended: float, pools: list[PoolStatus]) -> Trace:
    """The work and the quarantines that reach into the time from `began` to `ended`."""
    events = [
        _with_lane(event)
        for event in activity.events
        if event.time >= began or event.action.subject != "pool"
    ]
    starts = _missing_starts(events, [_with_lane(each) for each in activity.under_way])
    leading = [
        replace(each, time=began) for each in (*_earlier_quarantines(events, pools), *starts)
    ]
    # The checks of a divided job belong to no attempt, so the job's end must decide them.
    endings = [
        replace(event, action=_ENDINGS.get(event.action, Action.ATTEMPT_INTERRUPTED), attempt=0)
        for event in events
        if event.action in JOB_ENDINGS
    ]
    trace = Trace(began=began, ended=ended, events=[*leading, *events, *endings])
    trace.spans = [span for span in trace.spans if span.ended >= began]
    return trace


def _missing_starts(events: list[Event], under_way: list[Event]) -> Iterator[Event]:
    """A start for each piece of work that began before these events."""
    running = Counter[tuple[str, int, str]]()
    for index, event in enumerate((*events, *under_way)):
        work = event.job, event.attempt, event.worker
        if event.action in WORK_STARTS and index < len(events):
            running[work] += 1
        elif running[work]:
            running[work] -= 1
        elif event.worker:
            yield replace(event, action=Action.of(event.action.subject, "started"))


def _with_lane(event: Event) -> Event:
    """Two pools may each have a worker of one name, so a lane is "POOL/WORKER", or "/VERIFIER"."""
    if not event.worker:
        return event
    pool = "" if event.action.subject == "check" else event.pool
    return replace(event, worker=f"{pool}/{event.worker}")


def _earlier_quarantines(events: list[Event], pools: list[PoolStatus]) -> Iterator[Event]:
    """A quarantine for each pool that was in one before these events."""
    changes = (Action.POOL_QUARANTINED, Action.POOL_READMITTED)
    first = {each.pool: each.action for each in reversed(events) if each.action in changes}
    for pool in pools:
        unchanged = pool.pool not in first and pool.state is PoolState.QUARANTINED
        if unchanged or first.get(pool.pool) is Action.POOL_READMITTED:
            yield Event(action=Action.POOL_QUARANTINED, pool=pool.pool)
