"""Managing webhooks, which is for an operator."""

from typing import Annotated

import msgspec
from fastapi import Request, Response
from pydantic import Field

from vericlust_common.protocol.webhooks import TOPICS, Topic, WebhookStatus
from vericlust_gateway.v1.description import returns
from vericlust_gateway.v1.routing import NAME_PATTERN, Name, Strict, client_of, json, new_router

router = new_router("Webhooks")

_Url = Annotated[str, Field(max_length=2000, examples=["https://example.com/hook"])]


class WebhookList(msgspec.Struct, frozen=True):
    """Webhooks, by name."""

    webhooks: list[WebhookStatus]


class WebhookSecret(msgspec.Struct, frozen=True):
    """The secret that verifies a webhook's posts, if it is new. It is shown once."""

    webhook: str
    secret: str | None


class NewWebhook(Strict):
    """A webhook to add."""

    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    url: _Url
    events: tuple[Topic, ...] = TOPICS


class WebhookChange(Strict):
    """What to change. With a new secret, posts are signed with both for a day."""

    url: _Url | None = None
    events: tuple[Topic, ...] | None = None
    new_secret: bool = False


@router.get("/webhooks", **returns(WebhookList))
def list_webhooks(request: Request) -> Response:
    """Each webhook's address, its messages, and why its last post failed."""
    return json(WebhookList(client_of(request).webhooks()))


@router.post("/webhooks", **returns(WebhookSecret, 201))
def add_webhook(request: Request, new: NewWebhook) -> Response:
    """Have later events posted to an address, signed as Standard Webhooks."""
    secret = client_of(request).add_webhook(new.name, new.url, new.events)
    return json(WebhookSecret(new.name, secret), 201)


@router.patch("/webhooks/{name}", **returns(WebhookSecret))
def change_webhook(request: Request, name: Name, change: WebhookChange) -> Response:
    """Change a webhook, and try every waiting message again now."""
    return json(WebhookSecret(name, client_of(request).set_webhook(name, **dict(change))))


@router.post("/webhooks/{name}/ping", status_code=204)
def ping_webhook(request: Request, name: Name) -> None:
    """Queue a message of the type `webhook.ping`."""
    client_of(request).ping_webhook(name)


@router.delete("/webhooks/{name}", status_code=204)
def remove_webhook(request: Request, name: Name) -> None:
    """Delete a webhook, with the messages that wait for it."""
    client_of(request).remove_webhook(name)
