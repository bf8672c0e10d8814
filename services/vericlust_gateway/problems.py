"""Errors as HTTP responses, in the format of RFC 9457."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from vericlust_common.errors import InputError, VericlustError
from vericlust_common.protocol import refusals

MEDIA_TYPE = "application/problem+json"
NO_TOKEN = "send `Authorization: Bearer TOKEN`; `vericlust client token NAME` makes a token"

_STATUSES = {
    refusals.TokenError: 401,
    refusals.ForbiddenError: 403,
    refusals.NotFoundError: 404,
    refusals.ConflictError: 409,
    refusals.NoResultError: 409,
    refusals.LimitError: 429,
    InputError: 422,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


class Problem(msgspec.Struct, frozen=True):
    """Why a request failed. `detail` is written for a person."""

    status: int
    title: str
    detail: str


def status_of(error: VericlustError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def problem(status: int, detail: str) -> Problem:
    # What a detail quotes from a request may hold half of a surrogate pair.
    return Problem(status, HTTPStatus(status).phrase, detail.encode(errors="replace").decode())


def problem_response(
    status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    body = msgspec.json.encode(problem(status, detail))
    return Response(body, status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    """Answer the errors that a route leaves uncaught."""

    @app.exception_handler(VericlustError)
    async def refused(_: Request, error: VericlustError) -> Response:
        return problem_response(status_of(error), str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return problem_response(422, "; ".join(map(_describe, error.errors()[:10])))

    @app.exception_handler(HTTPException)
    async def failed(request: Request, error: HTTPException) -> Response:
        anonymous = "authorization" not in request.headers and not request.cookies
        if anonymous and error.status_code == 404:
            return problem_response(401, NO_TOKEN)
        detail = error.detail
        if error.status_code in (404, 405):  # The router's own, which say no more than the title.
            asked = f"{request.method} {request.url.path[:200]}"
            detail = f"there is no route {asked}; /openapi.json lists them"
        return problem_response(error.status_code, detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, error: ClientDisconnect) -> Response:
        return problem_response(400, "the connection closed before the body had arrived")

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> Response:
        return problem_response(500, "the gateway failed; its log has the cause")


def _describe(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors."""
    place, *path = map(str, fault["loc"])
    name = ".".join(path)[:100] or place
    if fault["type"] == "missing" and path:
        return f"the {place} lacks {name}"
    if name == "body" and isinstance(fault.get("input"), bytes):
        return "the body needs `Content-Type: application/json`, as curl --json sends it"
    return f"{name}: {fault['msg'].removeprefix('Value error, ')}"
