"""kombu's Redis transport, on our connections, and made to survive rubbish in its queue."""

from kombu.transport import redis

from vericlust_common import logs
from vericlust_common.protocol.redis_connection import Connection, TlsConnection


class _Channel(redis.Channel):  # type: ignore[misc]
    connection_class = Connection
    connection_class_ssl = TlsConnection

    def _brpop_start(self, timeout: float | None = None) -> None:
        """A busy worker does not poll, so its connection can have been idle for long."""
        if self.client.connection.is_stale:
            self.client.connection.disconnect()  # kombu connects again at its next turn.
        else:
            super()._brpop_start(timeout)


class Transport(redis.Transport):  # type: ignore[misc]
    """Drops an entry that is not a Celery message, instead of stopping."""

    Channel = _Channel

    def on_readable(self, fileno: int) -> None:
        """kombu parses the entry in here, and Celery would stop on whatever that raises."""
        try:
            super().on_readable(fileno)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            logs.warning("task.dropped", detail=f"it is not a Celery message: {error!r:.200}")
