"""What the routes of the API share."""

from collections.abc import Callable, Coroutine
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

import msgspec
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict

from vericlust.client import Client
from vericlust_common.protocol.access import Identity
from vericlust_common.protocol.refusals import ForbiddenError
from vericlust_gateway.access import gateway_of
from vericlust_gateway.settings import MAX_JSON_BYTES, MAX_LONG_REQUESTS, MAX_WAIT_SECONDS

T = TypeVar("T")
_WAITING_THREADS = CapacityLimiter(MAX_LONG_REQUESTS)

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}$"
Name = Annotated[str, Path(pattern=NAME_PATTERN)]
JobId = Annotated[str, Path(max_length=80, examples=["7d6fd5cafb7fb3f4"])]
Wait = Annotated[
    float,
    Query(
        ge=0,
        le=MAX_WAIT_SECONDS,
        description="First wait up to so many seconds for the job to end.",
    ),
]


class Strict(BaseModel):
    """Options, or a JSON body. A misspelt name is an error, and never a silent default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class _Route(APIRoute):
    """Refuses what FastAPI would let pass: an unknown option, and a JSON body of any size."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = {each.alias for each in self.dependant.query_params}
        known |= {each["name"] for each in (self.openapi_extra or {}).get("parameters", ())}

        async def checked(request: Request) -> Response:
            if unknown := request.query_params.keys() - known:
                name = min(unknown)[:100]
                hint = "".join(f"; did you mean {e}?" for e in get_close_matches(name, known, n=1))
                route = f"{request.method} {self.path}"
                raise HTTPException(422, f"{name}: there is no such option for {route}{hint}")
            if self.body_field:
                _require_small_body(request)
            return await handle(request)

        return checked


def _require_small_body(request: Request) -> None:
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "a JSON body needs a Content-Length")
    if int(request.headers.get("content-length", 0)) > MAX_JSON_BYTES:
        raise HTTPException(413, f"a JSON body may have at most {MAX_JSON_BYTES:,} bytes")


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=_Route,
        generate_unique_id_function=lambda route: route.name,
    )


def client_of(request: Request) -> Client:
    return gateway_of(request).client(request.auth)


def require_may_change(request: Request) -> None:
    """Spare an upload that the owner would refuse. Raises ForbiddenError."""
    identity: Identity = request.user
    if not identity.may_change:
        raise ForbiddenError("this token is read-only")


async def waiting(call: Callable[[], T]) -> T:
    """Make a call that the owner may hold, on a thread that no brief request needs."""
    return await to_thread.run_sync(call, abandon_on_cancel=True, limiter=_WAITING_THREADS)


def json(value: object, status: int = 200, location: str = "") -> Response:
    headers = {"Location": location} if location else None
    return Response(msgspec.json.encode(value) + b"\n", status, headers, "application/json")
