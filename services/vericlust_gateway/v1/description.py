"""The OpenAPI description. FastAPI describes the requests, and msgspec the responses."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec
from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi

from vericlust_gateway import problems

_REFERENCE = "#/components/schemas/{name}"
_BYTES = {"type": "string", "format": "binary"}
_INTRODUCTION = (
    "Clustering on machines you do not trust. Submit a file, follow its job, and fetch the labels "
    "with a signed receipt. `vericlust client token NAME` makes a token. Times are Unix seconds."
)
_PROBLEMS = {
    "4XX": "401: no valid token. 403: it lacks the right. 404: there is no such thing, or it is "
    "another login's. 409: it contradicts what is there, or the job has no result. 413: the body "
    "is too large. 422: an option or the data cannot be used. 429: a limit is reached.",
    "5XX": "503: the deployment cannot do it now. 507: the gateway's disk is full.",
}
_described: list[type] = [problems.Problem]


def returns(body: type, status: int = 200) -> dict[str, Any]:
    """A route's arguments for a JSON response, which is a msgspec struct."""
    _described.append(body)
    content = {"application/json": {"schema": {"$ref": _REFERENCE.format(name=body.__name__)}}}
    return {"status_code": status, "responses": {status: {"content": content}}}


def returns_bytes(media_types: Iterable[str]) -> dict[str, Any]:
    content: dict[str, Any] = {each: {} for each in media_types}
    return {"response_class": Response, "responses": {200: {"content": content}}}


def takes_files(
    *others: str, required: bool = True, parameters: Iterable[object] = ()
) -> dict[str, Any]:
    """A route's argument for a body that is one file, or a form of `data` and `others`.

    `parameters` are those that the route parses itself.
    """
    files = {"data": {"type": "array", "items": _BYTES}} | dict.fromkeys(others, _BYTES)
    body = {
        "description": "A file in any format that vericlust reads, or a form with several.",
        "required": required,
        "content": {
            "application/octet-stream": {"schema": _BYTES},
            "multipart/form-data": {"schema": {"type": "object", "properties": files}},
        },
    }
    return {"openapi_extra": {"requestBody": body, "parameters": list(parameters)}}


def install(app: FastAPI) -> None:
    app.openapi = cache(lambda: _describe(app))  # type: ignore[method-assign]


def _describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, description=_INTRODUCTION, routes=app.routes
    )
    components = document["components"]
    for unused in "HTTPValidationError", "ValidationError":
        del components["schemas"][unused]
    components["schemas"] |= msgspec.json.schema_components(_described, ref_template=_REFERENCE)[1]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(name="Problem")}}}
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)
            for statuses, text in _PROBLEMS.items():
                operation["responses"][statuses] = {"description": text, "content": content}
    return document
