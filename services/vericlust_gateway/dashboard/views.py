"""The dashboard's pages: what each asks the owner, and which template shows it."""

import time
from collections import defaultdict
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import monitoring
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.monitoring import Step
from vericlust_common.protocol.records import JobState, JobStatus, PoolState, PoolStatus
from vericlust_common.protocol.refusals import NotFoundError
from vericlust_drills.drills import timeline as frame
from vericlust_gateway.dashboard import charts, health
from vericlust_gateway.dashboard.live_timeline import JobTimeline, RecentTimeline
from vericlust_gateway.dashboard.responses import PageRoute, page
from vericlust_gateway.dashboard.signing_in import Session, SignedIn
from vericlust_gateway.job_files import file_response

router = APIRouter(route_class=PageRoute)

_STEPS = {"5min": Step.FIVE_MINUTES, "hour": Step.HOUR, "day": Step.DAY}
_WINDOWS = {"minute": 60, "10min": 600, "hour": 3600}
_LISTED_EVENTS = 30
_KINDS_WITH_REPORTS = {"kmeans", "meanshift"}


@router.get("/")
def overview(
    request: Request, session: SignedIn, last: Literal["5min", "hour", "day"] = "5min"
) -> Response:
    step = _STEPS[last]
    seen = session.connection.ask(monitoring.GetOverview(step=step), monitoring.Overview)
    return page(
        request,
        "overview.html",
        seen=seen,
        now=seen.now,
        last=last,
        pools=_worst_first(seen.pools),
        problems=health.problems(seen),
        charts=charts.charts(seen, step),
    )


@router.get("/jobs")
def jobs(
    request: Request,
    session: SignedIn,
    state: JobState | None = None,
    before: Annotated[str, Query(max_length=80)] = "",
    job: Annotated[str, Query(max_length=80)] = "",
) -> Response:
    if job.strip():
        return RedirectResponse(f"/jobs/{session.client.status(job).job}", 303)
    listed = session.connection.ask(wire.ListJobs(state=state, before=before), wire.Jobs).jobs
    return page(
        request,
        "jobs.html",
        jobs=listed,
        now=time.time(),
        states=list(JobState),
        state=state,
        before=before,
        more=len(listed) >= wire.JOBS_A_PAGE,
    )


@router.get("/jobs/{job}")
def job(request: Request, session: SignedIn, job: str) -> Response:
    status = session.client.status(job)
    activity = session.connection.ask(monitoring.GetActivity(job=status.job), monitoring.Activity)
    told = [event for event in activity.events if _is_worth_telling(event)]
    return page(
        request,
        "job.html",
        job=status,
        activity=activity,
        now=activity.now,
        events=told[::-1][:_LISTED_EVENTS],
        has_report=session.me.role != "viewer" and _has_report(status),
        timeline=JobTimeline(activity, status),
        frame=frame,
    )


@router.get("/jobs/{job}/report")
def report(session: SignedIn, job: str) -> Response:
    return file_response(session.client, job, "report.html")


@router.get("/pools")
def pools(request: Request, session: SignedIn) -> Response:
    return _pools_page(request, session, session.client.pools())


@router.get("/pools/{pool}")
def pool(request: Request, session: SignedIn, pool: str) -> Response:
    return _pools_page(request, session, [_find_pool(session.client.pools(), pool)], pool)


@router.get("/timeline")
def timeline(
    request: Request,
    session: SignedIn,
    last: Literal["minute", "10min", "hour"] = "minute",
    pool: str = "",
) -> Response:
    known = session.client.pools() if session.me.sees_all or pool else []
    shown = [_find_pool(known, pool)] if pool else _worst_first(known)
    activity = session.connection.ask(monitoring.GetActivity(), monitoring.Activity)
    return page(
        request,
        "live_timeline.html",
        timeline=RecentTimeline(activity, _WINDOWS[last], shown, only=pool),
        frame=frame,
        last=last,
        pool=pool,
        pools=[each.pool for each in known if each.state is not PoolState.EJECTED],
    )


def _pools_page(
    request: Request, session: Session, pools: list[PoolStatus], only: str = ""
) -> Response:
    reply = session.connection.ask(monitoring.ListWorkers(pool=only), monitoring.Workers)
    workers = defaultdict(list)
    for worker in sorted(reply.workers, key=lambda each: (not each.too_old, -each.lost)):
        workers[worker.pool].append(worker)
    return page(request, "pools.html", pools=_worst_first(pools), workers=workers, only=only)


def _find_pool(pools: list[PoolStatus], name: str) -> PoolStatus:
    for pool in pools:
        if pool.pool == name:
            return pool
    raise NotFoundError(f"there is no pool named {name[:80]!r}")


def _worst_first(pools: list[PoolStatus]) -> list[PoolStatus]:
    """Quarantined pools first and ejected ones last, and otherwise in the order of joining."""
    order = [PoolState.QUARANTINED, PoolState.ACTIVE, PoolState.EJECTED]
    return sorted(pools, key=lambda pool: order.index(pool.state))


def _has_report(job: JobStatus) -> bool:
    return job.kind in _KINDS_WITH_REPORTS and job.state in (JobState.ACCEPTED, JobState.REJECTED)


def _is_worth_telling(event: Event) -> bool:
    """Tasks and checks that went well are on the timeline, and progress is in the banner."""
    routine = event.action.subject in ("task", "check") or event.action is Action.JOB_PROGRESS
    return bool(event.detail) or not routine
