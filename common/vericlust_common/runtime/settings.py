"""What the main process of a worker or verifier tells the processes of its slots."""

import os
import re
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import checked_name
from vericlust_common.runtime.cache_folder import CacheSettings
from vericlust_common.runtime.handlers import Handler

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
DRAIN_SIGNAL = signal.SIGUSR2
"""Tells a slot that its service is stopping. Slots block it, so it stays pending for good."""


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """How many tasks run at a time, and how long they get to finish after a signal to stop."""

    slots: int
    min_slots: int | None = None
    """If set, processes start and stop with the load, between this many and `slots`."""
    grace_seconds: float

    def __post_init__(self) -> None:
        if self.min_slots is not None and self.min_slots > self.slots:
            raise InputError("--min-slots cannot be above --slots")


class RuntimeSettings(msgspec.Struct, frozen=True, kw_only=True):
    """All that a slot's process needs to run tasks."""

    credential: Credential
    name: str
    kinds: frozenset[str]
    threads: int
    cache: CacheSettings
    handler: str
    """`module:function`, called with the credential and `handler_options` to make a Handler."""
    handler_options: dict[str, Any]

    @classmethod
    def of(
        cls,
        credential: Credential,
        name: str | None,
        kinds: frozenset[str],
        make_handler: Callable[..., Handler],
        threads: int,
        cache: CacheSettings | None = None,
        **options: Any,
    ) -> Self:
        """Raises InputError for an unusable name."""
        host = re.sub(r"[^A-Za-z0-9]+", "-", socket.gethostname()).strip("-")[:60] or "host"
        return cls(
            credential=credential,
            name=checked_name(name or f"{host}-{os.getpid()}"),
            kinds=kinds,
            threads=threads,
            cache=cache or CacheSettings.choose(credential),
            handler=f"{make_handler.__module__}:{make_handler.__name__}",
            handler_options=options,
        )
