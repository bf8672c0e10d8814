"""kombu's Redis transport, made to survive an entry in its queue that is not a Celery message."""

from kombu.transport import redis

from vericlust_common import logs


class Transport(redis.Transport):  # type: ignore[misc]
    def on_readable(self, fileno: int) -> None:
        """kombu parses the entry in here, and Celery would stop on whatever that raises."""
        try:
            super().on_readable(fileno)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            logs.warning("order.dropped", detail=f"it is not a Celery message: {error!r:.200}")
