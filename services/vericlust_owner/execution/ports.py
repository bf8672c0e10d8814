"""What the executor needs from its surroundings. A deployment and an embedded job each have one."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from vericlust_common.protocol.payloads import Manifest
from vericlust_common.storage import BlobStore
from vericlust_owner.scheduling.decisions import CloseLease, SendTask

T = TypeVar("T")


class Transport(Protocol):
    """Takes tasks to workers and verifiers. Neither method waits or raises."""

    def send(self, task: SendTask) -> None: ...

    def close(self, closing: CloseLease) -> None: ...


class Files(Protocol):
    """Where jobs' large arrays are kept."""

    def of_job(self, job: str) -> BlobStore: ...

    def of_checkpoint(self, job: str, checkpoint: Manifest) -> BlobStore: ...

    def delete_checkpoint(self, job: str, checkpoint: Manifest) -> None: ...

    def tidy(self, job: str) -> None:
        """Delete what the job no longer needs, if it has ended."""


class Background(Protocol):
    """Does slow work without holding up the executor's thread."""

    def in_background(self, work: Callable[[], T], then: Callable[[T], object]) -> None:
        """Do `work`, and then call `then` with its outcome on the executor's thread."""
