"""Structured logs: one JSON object a line on standard error."""

import json
import logging
from datetime import UTC, datetime

_logger = logging.getLogger("vericlust")


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name == _logger.name
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "action": record.msg if ours else record.name,
            **(vars(record)["fields"] if ours else {"detail": record.getMessage()}),
        }
        if record.exc_info and record.levelno >= logging.ERROR:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(service: str) -> None:
    """Log our own events, and other libraries' warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(service))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _logger.setLevel(logging.INFO)


def info(action: str, /, **fields: object) -> None:
    _logger.info(action, extra={"fields": fields})


def warning(action: str, /, **fields: object) -> None:
    _logger.warning(action, extra={"fields": fields})


def exception(action: str, /, **fields: object) -> None:
    _logger.exception(action, extra={"fields": fields})
