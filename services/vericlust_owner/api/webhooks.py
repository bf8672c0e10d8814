"""Keeps webhooks and their messages, and hands the gateway signed posts to make."""

import random
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from vericlust_common import logs
from vericlust_common.errors import InputError
from vericlust_common.protocol import webhooks as wire
from vericlust_common.protocol.client_messages import Changed
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.refusals import ConflictError, NotFoundError
from vericlust_owner.api.requests import Caller, Route, fitting, once
from vericlust_owner.ledger import Ledger
from vericlust_owner.ledger.webhooks import Webhook

MAX_FAILURES = 90
"""With the pauses of `retry_seconds`, that is about three days."""
OUTCOME_SECONDS = wire.POST_SECONDS + 5
"""A post without an outcome after so long was lost with its gateway."""
EARLIER_KEY_SECONDS = 86400
_MAX_REASON_CHARACTERS = 2000


def retry_seconds(failures: int) -> float:
    """Each pause is about half of all those before it, up to an hour."""
    return min(1.5 ** (failures - 1), 3600) * random.uniform(0.9, 1.1)


@dataclass(kw_only=True)
class WebhookApi:
    """A message is committed with the event that it reports, and kept until it is acknowledged."""

    ledger: Ledger

    def routes(self) -> dict[type, Route]:
        return {
            wire.AddWebhook: once(self.ledger, self._add),
            wire.ChangeWebhook: once(self.ledger, self._change),
            wire.PingWebhook: once(self.ledger, self._ping),
            wire.RemoveWebhook: once(self.ledger, self._remove),
            wire.ListWebhooks: self._list,
            wire.TakePosts: self._take_posts,
        }

    def on_event(self, event: Event) -> None:
        for webhook in self.ledger.webhooks().values():
            if event.action in webhook.events:
                self._queue(webhook, event.action, event.time, self._describe(event))

    def _describe(self, event: Event) -> dict[str, object]:
        common = {"event": event.number, "reason": event.detail[:_MAX_REASON_CHARACTERS]}
        if event.action.subject == "pool":
            return {"pool": event.pool, **common}
        job = self.ledger.submission(event.job)
        return {
            "job": job.job,
            "client": job.client,
            "kind": job.kind,
            "name": job.options.name,
            **common,
        }

    def _queue(self, webhook: Webhook, type: str, when: float, data: dict[str, object]) -> None:
        timestamp = datetime.fromtimestamp(when, UTC)
        body = msgspec.json.encode({"type": type, "timestamp": timestamp, "data": data})
        self.ledger.add_message(f"msg_{secrets.token_hex(16)}", webhook.name, body, time.time())

    def _add(self, caller: Caller, add: wire.AddWebhook) -> Changed:
        if add.name in self.ledger.webhooks():
            raise ConflictError(f"there already is a webhook named {add.name!r}")
        if len(self.ledger.webhooks()) >= wire.MAX_WEBHOOKS:
            raise ConflictError(f"a deployment can have at most {wire.MAX_WEBHOOKS} webhooks")
        url = _checked_url(add.url)
        self.ledger.put_webhook(Webhook(name=add.name, url=url, events=add.events, key=add.key))
        logs.info("webhook.added", webhook=add.name, by=caller.name)
        return Changed(count=1)

    def _change(self, caller: Caller, change: wire.ChangeWebhook) -> Changed:
        old, now = self._find(change.name), time.time()
        url = old.url if change.url is None else _checked_url(change.url)
        new = replace(old, url=url, events=change.events or old.events)
        if change.key:
            until = now + EARLIER_KEY_SECONDS
            new = replace(new, key=change.key, earlier_key=old.key, earlier_key_until=until)
        self.ledger.put_webhook(new)
        self.ledger.make_messages_due(new.name, now)
        logs.info("webhook.changed", webhook=new.name, by=caller.name)
        return Changed(count=1)

    def _ping(self, caller: Caller, ping: wire.PingWebhook) -> Changed:
        self._queue(self._find(ping.name), "webhook.ping", time.time(), {"webhook": ping.name})
        return Changed(count=1)

    def _remove(self, caller: Caller, remove: wire.RemoveWebhook) -> Changed:
        self.ledger.remove_webhook(self._find(remove.name).name)
        logs.info("webhook.removed", webhook=remove.name, by=caller.name)
        return Changed(count=1)

    def _list(self, caller: Caller, _: wire.ListWebhooks) -> wire.Webhooks:
        return wire.Webhooks(webhooks=self.ledger.webhook_statuses())

    def _find(self, name: str) -> Webhook:
        if name not in self.ledger.webhooks():
            raise NotFoundError(f"there is no webhook named {name!r}; see `vericlust webhook list`")
        return self.ledger.webhooks()[name]

    def _take_posts(self, caller: Caller, take: wire.TakePosts) -> wire.Posts:
        now = time.time()
        for message, error in take.outcomes.items():
            self._settle(message, error, now)
        posts = fitting(self._due_posts(take.under_way, now))
        for post in posts:
            self.ledger.postpone_message(post.id, now + OUTCOME_SECONDS)
        return wire.Posts(posts=posts)

    def _due_posts(self, under_way: dict[str, int], now: float) -> Iterator[wire.Post]:
        """Each webhook has its own share, so a receiver that hangs holds up no other."""
        for name, webhook in self.ledger.webhooks().items():
            room = max(0, wire.POSTS_AT_ONCE - under_way.get(name, 0))
            for message, body in self.ledger.due_messages(name, now, room):
                headers = wire.signed_headers(webhook.keys(now), message, int(now), body)
                yield wire.Post(
                    id=message, webhook=name, url=webhook.url, headers=headers, body=body
                )

    def _settle(self, message: str, error: str, now: float) -> None:
        if not error:
            self.ledger.end_message(message, delivered=True)
        elif (failures := self.ledger.count_failure(message, error)) < MAX_FAILURES:
            self.ledger.postpone_message(message, now + retry_seconds(failures))
        else:
            self.ledger.end_message(message, delivered=False)
            logs.warning("webhook.abandoned", message=message, detail=error)


def _checked_url(url: str) -> str:
    """Raises InputError."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise InputError(f"{url[:200]!r} is no address such as https://example.com/hook")
    return url
