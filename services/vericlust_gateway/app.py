"""The gateway's parts, put together as one ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI, Request, Response

from vericlust_common.errors import UnfinishedError
from vericlust_gateway import dashboard, problems, v1
from vericlust_gateway.access import NO_OWNER, Gateway, gateway_of
from vericlust_gateway.guard import HEALTH, Guard
from vericlust_gateway.webhooks import WebhookSender


def create_app(gateway: Gateway) -> FastAPI:
    """Raises InputError."""
    # FastAPI's own pages for the description load their scripts from another site.
    app = FastAPI(
        title="vericlust",
        version=version("vericlust"),
        docs_url=None,
        redoc_url=None,
        lifespan=partial(_sending, WebhookSender(gateway.own)),
    )
    app.state.gateway = gateway
    app.add_middleware(Guard, gateway=gateway)
    app.add_api_route(HEALTH, _health, include_in_schema=False)
    problems.install(app)
    v1.install(app)
    dashboard.install(app)
    return app


@asynccontextmanager
async def _sending(webhooks: WebhookSender, _: FastAPI) -> AsyncIterator[None]:
    sender = asyncio.create_task(webhooks.run())
    yield
    sender.cancel()
    with suppress(asyncio.CancelledError):
        await sender


def _health(request: Request) -> Response:
    own = gateway_of(request).own
    try:
        own.persist(own.owner, deadline=0)
    except UnfinishedError:
        return problems.problem_response(503, NO_OWNER)
    return Response(b'{"status":"ok"}', media_type="application/json")
