"""Webhooks, and the requests about them. The owner keeps and signs; the gateway only posts."""

import base64
import hmac
import secrets
from collections.abc import Iterable
from typing import Annotated, Literal, get_args

import msgspec

from vericlust_common.protocol.messages import Key, Message, Name

MAX_WEBHOOKS = 20
POSTS_AT_ONCE = 16
"""To one webhook, from one gateway."""
POST_SECONDS = 10
"""How long a receiver may take to answer."""
MAX_ERROR_CHARACTERS = 300

Topic = Literal["job.accepted", "job.rejected", "job.failed", "job.cancelled", "pool.quarantined"]
TOPICS: tuple[Topic, ...] = get_args(Topic)
_Topics = Annotated[tuple[Topic, ...], msgspec.Meta(min_length=1, max_length=len(TOPICS))]
_Url = Annotated[str, msgspec.Meta(max_length=2000)]


def new_key() -> bytes:
    return secrets.token_bytes(32)


def as_secret(key: bytes) -> str:
    """A key as the Standard Webhooks libraries take it."""
    return f"whsec_{base64.b64encode(key).decode()}"


def signed_headers(keys: Iterable[bytes], id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """The headers of the Standard Webhooks specification, with one signature for each key."""
    content = f"{id}.{timestamp}.".encode() + body
    digests = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return {
        "webhook-id": id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(f"v1,{digest}" for digest in digests),
    }


class WebhookStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A webhook as `vericlust webhook list` shows it."""

    name: str
    url: str
    events: tuple[Topic, ...]
    waiting: int
    delivered: int
    abandoned: int
    error: str
    """Why the last post failed, if it did."""


# From an operator.


class AddWebhook(Message, frozen=True, kw_only=True):
    """Have later events posted to an address."""

    name: Name
    url: _Url
    events: _Topics
    key: Key


class ChangeWebhook(Message, frozen=True, kw_only=True):
    """Change what is given, and try all that waits again at once."""

    name: Name
    url: _Url | None = None
    events: _Topics | None = None
    key: Key | None = None


class PingWebhook(Message, frozen=True, kw_only=True):
    """Have a message of the type `webhook.ping` posted."""

    name: Name


class RemoveWebhook(Message, frozen=True, kw_only=True):
    """Delete a webhook, with the messages that wait for it."""

    name: Name


class ListWebhooks(Message, frozen=True, kw_only=True):
    """Ask for all webhooks."""


class Webhooks(Message, frozen=True, kw_only=True):
    """All webhooks, in the order of their names."""

    webhooks: list[WebhookStatus]


# From the gateway.


class TakePosts(Message, frozen=True, kw_only=True):
    """Report how earlier posts went, and ask for those that are due."""

    outcomes: dict[str, Annotated[str, msgspec.Meta(max_length=MAX_ERROR_CHARACTERS)]]
    """By message id: why it failed, or nothing."""
    under_way: dict[str, Annotated[int, msgspec.Meta(ge=0)]]
    """By webhook: how many posts have no outcome yet."""


class Post(msgspec.Struct, frozen=True, kw_only=True):
    """One attempt to deliver a message."""

    id: str
    webhook: str
    url: str
    headers: dict[str, str]
    body: bytes


class Posts(Message, frozen=True, kw_only=True):
    """Posts to make now. One whose outcome is not reported is handed out again."""

    posts: list[Post]


WebhookRequest = AddWebhook | ChangeWebhook | PingWebhook | RemoveWebhook | ListWebhooks | TakePosts
WebhookReply = Webhooks | Posts
