"""What a station's main process tells the processes that it spawns."""

import os
import re
import socket
from collections.abc import Callable
from typing import Any, Self

import msgspec

from vericlust_common.kinds import Kind
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import checked_name
from vericlust_common.runtime.handlers import Handler


class RuntimeSettings(msgspec.Struct, frozen=True, kw_only=True):
    credential: Credential
    name: str
    kinds: list[Kind]
    handler: str
    """`module:function`, called with the credential and `handler_options` to make a Handler."""
    handler_options: dict[str, Any]

    @classmethod
    def of(
        cls,
        credential: Credential,
        name: str | None,
        kinds: list[Kind],
        make_handler: Callable[..., Handler],
        **options: Any,
    ) -> Self:
        """Raises InputError for an unusable name."""
        host = re.sub(r"[^A-Za-z0-9]+", "-", socket.gethostname()).strip("-")[:60] or "host"
        return cls(
            credential=credential,
            name=checked_name(name or f"{host}-{os.getpid()}"),
            kinds=kinds,
            handler=f"{make_handler.__module__}:{make_handler.__name__}",
            handler_options=options,
        )
