"""The ledger's queries about webhooks, and about the messages that wait for them."""

import msgspec
from msgspec.msgpack import decode, encode

from vericlust_common.protocol.webhooks import Topic, WebhookStatus
from vericlust_owner.ledger.database import Database


class Webhook(msgspec.Struct, frozen=True, kw_only=True):
    """Where to post which events, and what to sign them with."""

    name: str
    url: str
    events: tuple[Topic, ...]
    key: bytes
    earlier_key: bytes = b""
    earlier_key_until: float = 0.0

    def __repr__(self) -> str:
        return f"<Webhook {self.name}>"

    def keys(self, now: float) -> list[bytes]:
        return [self.key, self.earlier_key] if now < self.earlier_key_until else [self.key]


class WebhookQueries:
    """The part of the `Ledger` that knows the webhooks."""

    _db: Database
    _webhooks: dict[str, Webhook] | None

    def webhooks(self) -> dict[str, Webhook]:
        """By name. Every job's end asks for them."""
        if self._webhooks is None:
            rows = self._db.read("SELECT name, webhook FROM webhooks")
            self._webhooks = {name: decode(stored, type=Webhook) for name, stored in rows}
        return self._webhooks

    def webhook_statuses(self) -> list[WebhookStatus]:
        rows = self._db.read(
            "SELECT name, (SELECT count(*) FROM webhook_messages AS m WHERE m.webhook = name),"
            " delivered, abandoned, error FROM webhooks ORDER BY name"
        )
        return [
            WebhookStatus(
                name=name,
                url=self.webhooks()[name].url,
                events=self.webhooks()[name].events,
                waiting=waiting,
                delivered=delivered,
                abandoned=abandoned,
                error=error,
            )
            for name, waiting, delivered, abandoned, error in rows
        ]

    def put_webhook(self, webhook: Webhook) -> None:
        self._webhooks = None
        self._db.write(
            "INSERT INTO webhooks (name, webhook) VALUES (?, ?)"
            " ON CONFLICT (name) DO UPDATE SET webhook = excluded.webhook",
            *(webhook.name, encode(webhook)),
        )

    def remove_webhook(self, name: str) -> None:
        self._webhooks = None
        self._db.write("DELETE FROM webhooks WHERE name = ?", name)

    def add_message(self, message: str, webhook: str, body: bytes, due: float) -> None:
        self._db.write(
            "INSERT INTO webhook_messages (id, webhook, body, due) VALUES (?, ?, ?, ?)",
            *(message, webhook, body, due),
        )

    def due_messages(self, webhook: str, now: float, limit: int) -> list[tuple[str, bytes]]:
        """The id and the body of each, starting with the one that has been due longest."""
        return self._db.read(
            "SELECT id, body FROM webhook_messages WHERE webhook = ? AND due <= ?"
            " ORDER BY due LIMIT ?",
            *(webhook, now, limit),
        )

    def postpone_message(self, message: str, due: float) -> None:
        self._db.write("UPDATE webhook_messages SET due = ? WHERE id = ?", due, message)

    def make_messages_due(self, webhook: str, now: float) -> None:
        self._db.write(
            "UPDATE webhook_messages SET due = ? WHERE webhook = ? AND due > ?", now, webhook, now
        )

    def count_failure(self, message: str, error: str) -> int:
        """Return how often the message has failed, or 0 if it waits no more."""
        self._db.write("UPDATE webhook_messages SET failures = failures + 1 WHERE id = ?", message)
        self._update_webhook_of(message, "error = ?", error)
        query = "SELECT failures FROM webhook_messages WHERE id = ?"
        return self._db.read_one(query, message) or 0

    def end_message(self, message: str, *, delivered: bool) -> None:
        change = (
            "delivered = delivered + 1, error = ''" if delivered else "abandoned = abandoned + 1"
        )
        self._update_webhook_of(message, change)
        self._db.write("DELETE FROM webhook_messages WHERE id = ?", message)

    def _update_webhook_of(self, message: str, change: str, *values: object) -> None:
        self._db.write(
            f"UPDATE webhooks SET {change}"
            " WHERE name = (SELECT webhook FROM webhook_messages WHERE id = ?)",
            *(*values, message),
        )
