"""The history: a page of it, or a stream of server-sent events."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import msgspec
from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from vericlust.client.connection import Connection
from vericlust_common.errors import VericlustError
from vericlust_common.protocol.client_messages import (
    EVENTS_A_PAGE,
    MAX_WAIT_SECONDS,
    JobUpdate,
    WatchJob,
)
from vericlust_common.protocol.events import Event
from vericlust_gateway.access import Gateway, gateway_of
from vericlust_gateway.problems import problem, status_of
from vericlust_gateway.v1.description import returns, returns_bytes
from vericlust_gateway.v1.routing import json, new_router, waiting

router = new_router("Events")
_STREAM = "text/event-stream"
_LAST_NUMBER = 2**62
_GATHER_SECONDS = 0.05
"""A stream then costs a busy owner twenty requests a second, and not one for each event."""
_KEEP_ALIVE_SECONDS = 15

OfJob = Annotated[str, Query(max_length=80, description="Only this job's.")]


class EventPage(msgspec.Struct, frozen=True):
    """Up to 100 events, oldest first. The last one's number is the next page's `after`."""

    events: list[Event]


@router.get("/events", **returns(EventPage))
def list_events(
    request: Request, job: OfJob = "", after: Annotated[int, Query(ge=0, le=_LAST_NUMBER)] = 0
) -> Response:
    """The events of this login's jobs or, for an operator or a viewer, all."""
    connection = gateway_of(request).connection(request.auth)
    return json(EventPage(connection.ask(WatchJob(job=job.lower(), after=after), JobUpdate).events))


@router.get("/events/stream", **returns_bytes([_STREAM]))
async def stream_events(
    request: Request,
    job: OfJob = "",
    after: Annotated[
        int | None,
        Query(
            ge=0,
            le=_LAST_NUMBER,
            description="By default, all of a job's events, or else only new ones.",
        ),
    ] = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=_LAST_NUMBER)] = None,
) -> Response:
    """The same as they happen, as server-sent events. A job's stream ends with the job."""
    connection, job = gateway_of(request).connection(request.auth), job.lower()
    # Asked before the stream begins, so that a refusal has its own status.
    now = await waiting(partial(connection.ask, WatchJob(job=job, after=_LAST_NUMBER), JobUpdate))
    start = next(each for each in (last_event_id, after, now.latest) if each is not None)
    return _LongStream(
        _stream(gateway_of(request), connection, job, start),
        media_type=_STREAM,
        headers={"X-Accel-Buffering": "no"},
    )


class _LongStream(StreamingResponse):
    """Counts as a long request while it is sent."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with gateway_of(Request(scope)).long_request(scope["user"]):
            await super().__call__(scope, receive, send)


async def _stream(
    gateway: Gateway, connection: Connection, job: str, after: int
) -> AsyncIterator[bytes]:
    last_comment = -math.inf
    while True:
        if time.monotonic() > last_comment + _KEEP_ALIVE_SECONDS:
            yield b":\n\n"
            last_comment = time.monotonic()
        watch = WatchJob(job=job, after=after, wait=MAX_WAIT_SECONDS)
        try:
            gateway.require_running()
            update = await waiting(partial(connection.ask, watch, JobUpdate))
        except VericlustError as error:
            failure = msgspec.json.encode(problem(status_of(error), str(error)))
            yield b"event: problem\ndata: %s\n\n" % failure
            return
        if update.events:
            yield b"".join(
                b"id: %d\ndata: %s\n\n" % (event.number, msgspec.json.encode(event))
                for event in update.events
            )
            after = update.events[-1].number
        if len(update.events) < EVENTS_A_PAGE:
            if update.status and update.status.state.final:
                return
            await asyncio.sleep(_GATHER_SECONDS)
