"""The owner's settings, from `settings.toml`."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from vericlust_common.kinds import all_kinds
from vericlust_common.protocol.credentials import read_toml
from vericlust_common.protocol.versions import OLDEST_WORKER
from vericlust_common.storage.objects import parse_address
from vericlust_owner.scheduling import Policy

_Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**8)]
_Count = Annotated[int, msgspec.Meta(ge=1, le=10**8)]


class OwnerSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The timeouts and limits that an operator can change."""

    format: Literal[1] = 1
    lease_seconds: Annotated[float, msgspec.Meta(ge=2, le=3600)] = 8.0
    """Silence after which a worker counts as gone. Heartbeats come four times as often."""
    task_seconds: _Seconds = 3600.0
    """The longest that a pool may take to answer. It doubles with each lost attempt of a job."""
    stall_seconds: _Seconds = 60.0
    """The least time without progress after which a worker loses its task to an idle one."""
    rest_seconds: _Seconds = 30.0
    """How long a pool has lower priority after repeated losses."""
    max_running: _Count = 256
    max_encrypted: _Count = 8
    """Each encrypted attempt has a process on the owner, of some hundred megabytes."""
    max_queued: _Count = 1_000_000
    stream_length: _Count = 10_000
    store: str = ""
    """`s3://BUCKET/PREFIX`, if cached blobs are to travel through an object store."""

    def __post_init__(self) -> None:
        if self.store:
            parse_address(self.store)

    @classmethod
    def load(cls, path: Path) -> "OwnerSettings":
        return read_toml(path, cls, "a file of settings")

    def policy(self) -> Policy:
        isolated = [kind.name for kind in all_kinds().values() if kind.isolated]
        return Policy(
            lease_seconds=self.lease_seconds,
            task_seconds=self.task_seconds,
            stall_seconds=self.stall_seconds,
            rest_seconds=self.rest_seconds,
            max_running=self.max_running,
            max_running_by_kind=dict.fromkeys(isolated, self.max_encrypted),
            oldest_worker=OLDEST_WORKER,
        )
