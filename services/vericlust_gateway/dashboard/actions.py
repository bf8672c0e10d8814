"""What the dashboard's buttons do. The owner decides whether the reader may."""

from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from vericlust_common.protocol.records import JobState, PoolState
from vericlust_common.protocol.refusals import ConflictError
from vericlust_gateway.dashboard.responses import PageRoute
from vericlust_gateway.dashboard.signing_in import SignedIn

router = APIRouter(route_class=PageRoute)


@router.post("/jobs/{job}/cancel")
def cancel(session: SignedIn, job: str) -> Response:
    status = session.client.cancel(job)
    if status.state is not JobState.CANCELLED:
        raise ConflictError(f"the job had already ended, as {status.state}")
    return RedirectResponse(f"/jobs/{status.job}", 303)


@router.post("/pools/{pool}/quarantine")
def quarantine(session: SignedIn, pool: str) -> Response:
    session.client.set_pool_state(pool, PoolState.QUARANTINED)
    return RedirectResponse(f"/pools/{quote(pool)}", 303)


@router.post("/pools/{pool}/readmit")
def readmit(session: SignedIn, pool: str) -> Response:
    session.client.set_pool_state(pool, PoolState.ACTIVE)
    return RedirectResponse(f"/pools/{quote(pool)}", 303)
