"""Structured logs: one JSON object a line on standard error."""

import json
import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime

_logger = logging.getLogger("vericlust")
_service = ""


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ours = record.name == _logger.name
        fields = dict(vars(record)["fields"]) if ours else {"detail": record.getMessage()}
        if record.exc_info and record.levelno >= logging.ERROR:
            fields["traceback"] = self.formatException(record.exc_info)
        return _line(record.levelname.lower(), record.msg if ours else record.name, fields)


def configure(service: str) -> None:
    """Log our own events, and other libraries' warnings."""
    global _service
    _service = service
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def info(action: str, /, **fields: object) -> None:
    """Write a routine line, if this process is a service.

    The owner writes four for each job, so they skip `logging`, whose records cost more.
    """
    if _service:
        with suppress(OSError):  # A full disk must not stop the service.
            sys.stderr.write(_line("info", action, fields) + "\n")


def warning(action: str, /, **fields: object) -> None:
    _logger.warning(action, extra={"fields": fields})


def exception(action: str, /, **fields: object) -> None:
    _logger.exception(action, extra={"fields": fields})


def _line(level: str, action: str, fields: dict[str, object]) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps(
        {"time": time, "level": level, "service": _service, "action": action, **fields}
    )
