"""The owner's settings, from `settings.toml`."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from vericlust_common.protocol.credentials import read_toml

_Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**8)]
_Count = Annotated[int, msgspec.Meta(ge=1, le=10**8)]


class OwnerSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: Literal[1] = 1
    lease_seconds: Annotated[float, msgspec.Meta(ge=2, le=3600)] = 8.0
    """Silence after which a worker counts as gone. Heartbeats come four times as often."""
    task_seconds: _Seconds = 3600.0
    """The longest that a pool may take to answer. It doubles with each lost attempt of a job."""
    rest_seconds: _Seconds = 30.0
    max_running: _Count = 256
    max_encrypted: _Count = 8
    """Each encrypted attempt has a process on the owner, of some hundred megabytes."""
    max_queued: _Count = 1_000_000
    stream_length: _Count = 10_000

    @classmethod
    def load(cls, path: Path) -> "OwnerSettings":
        return read_toml(path, cls, "a file of settings")
