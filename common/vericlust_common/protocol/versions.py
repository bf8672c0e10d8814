"""Which releases of a worker or verifier this owner can work with."""

import re

OLDEST_WORKER = "0.2.0"
"""Raise it with any change to tasks or results that earlier workers would get wrong."""


def is_older(version: str, than: str) -> bool:
    """Compare by the leading numbers, so "0.2.0rc1" counts as "0.2.0", and "" as the oldest."""
    return _numbers(version) < _numbers(than)


def _numbers(version: str) -> tuple[int, ...]:
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", version)
    return tuple(map(int, found.groups("0"))) if found else ()
