"""Add, change and remove a deployment's webhooks."""

from collections.abc import Iterable

from vericlust.client.connection import Connection
from vericlust_common.errors import InputError
from vericlust_common.protocol import webhooks as wire
from vericlust_common.protocol.client_messages import Changed
from vericlust_common.protocol.messages import checked_name


class WebhookClient:
    """The part of `Client` that is about webhooks. It is for an operator."""

    _connection: Connection

    def add_webhook(self, name: str, url: str, events: Iterable[str] = wire.TOPICS) -> str:
        """Have the gateway post later events to `url`. Returns the secret that verifies them."""
        key = wire.new_key()
        add = wire.AddWebhook(name=checked_name(name), url=url, events=_topics(events), key=key)
        self._connection.ask(add, Changed)
        return wire.as_secret(key)

    def set_webhook(
        self,
        name: str,
        *,
        url: str | None = None,
        events: Iterable[str] | None = None,
        new_secret: bool = False,
    ) -> str | None:
        """Change what is given, and try every waiting message again now.

        Returns the new secret, if one was asked for. For a day, posts are signed with both.
        """
        key = wire.new_key() if new_secret else None
        topics = None if events is None else _topics(events)
        change = wire.ChangeWebhook(name=checked_name(name), url=url, events=topics, key=key)
        self._connection.ask(change, Changed)
        return wire.as_secret(key) if key else None

    def ping_webhook(self, name: str) -> None:
        """Queue a message of the type `webhook.ping`."""
        self._connection.ask(wire.PingWebhook(name=checked_name(name)), Changed)

    def remove_webhook(self, name: str) -> None:
        """The messages that wait for it are dropped."""
        self._connection.ask(wire.RemoveWebhook(name=checked_name(name)), Changed)

    def webhooks(self) -> list[wire.WebhookStatus]:
        return self._connection.ask(wire.ListWebhooks(), wire.Webhooks).webhooks


def _topics(events: Iterable[str]) -> tuple[wire.Topic, ...]:
    named = {each.strip().lower() for each in ([events] if isinstance(events, str) else events)}
    if (unknown := named.difference(wire.TOPICS)) or not named:
        problem = f"there is no event {min(unknown)!r}" if unknown else "name an event"
        raise InputError(f"{problem}; a webhook can have {', '.join(wire.TOPICS)}")
    return tuple(each for each in wire.TOPICS if each in named)
