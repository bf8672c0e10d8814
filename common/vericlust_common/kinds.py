"""The kinds of job, and what each must provide to the owner, a worker and a verifier.

A kind's functions know neither the ledger nor Redis. Another package can add a kind by naming a
`JobKind` in the entry point group `vericlust.kinds`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

from vericlust_common.errors import InputError
from vericlust_common.plans import CheckOutput, Plan
from vericlust_common.protocol import signing
from vericlust_common.protocol.payloads import Payload

ENTRY_POINT_GROUP = "vericlust.kinds"


class Admitted(NamedTuple):
    """A request that passed validation."""

    job: Payload
    rows: int
    """The job's size, for listings."""
    quick: bool = False
    """Preparing and planning take a few milliseconds at most, so they need no thread."""


@dataclass
class PlanContext:
    """What the owner gives a plan beside its job."""

    secret: bytes
    """32 bytes, unique to the attempt. The verifier has them too, and no pool does."""
    checkpoint: Payload | None = None
    caught: dict[int, str] = field(default_factory=dict)
    """The pool of each of the job's attempts that has been rejected so far, by its number."""
    worker_slots: int = 1
    verifier_slots: int = 1
    """The owner updates both counts before each step."""


@dataclass(frozen=True)
class TaskContext:
    """What a worker gives a task beside its payload."""

    threads: int = 1
    report: Callable[[Payload], None] | None = None
    """Returns a part of the result now. Without it, everything goes into the final result."""
    draining: Callable[[], bool] = lambda: False
    """Whether the worker was told to stop, so that the task should report as often as it can."""


@dataclass(frozen=True)
class CheckContext:
    """What a verifier gives a check beside its claim."""

    secret: bytes
    threads: int = 1


def attempt_secret(seal_key: bytes, job: str, attempt: int) -> bytes:
    """Derive an attempt's secret from the key that the owner and the verifier share."""
    return signing.derive_key(seal_key, f"attempt {job} {attempt}")


class OwnerPart(Protocol):
    """A kind's module on the owner. Each function raises InputError for an impossible job.

    It may also have `admit_dataset(request, tops)`, which then takes the place of `admit` for a job
    on a dataset. Those rows are valid, and `tops` has each column's largest magnitude.
    """

    def admit(self, request: Payload) -> Admitted:
        """Validate a request. The client waits for this, so it makes a pass or two at most."""

    def prepare(self, job: Payload, raise_if_cancelled: Callable[[], None]) -> Payload:
        """Fix the job's free choices, once, so that every attempt does the same work."""

    def plan(self, job: Payload, context: PlanContext) -> Plan:
        """The job's steps. A MalformedError from it rejects the pool's result for its form."""


class WorkerPart(Protocol):
    """A kind's module on a worker."""

    CHEATS: Mapping[str, Callable[..., Payload]]
    """Dishonest variants of `compute`, for drills. Each is called with the task and a generator."""

    def compute(self, task: Payload, context: TaskContext) -> Payload: ...


class VerifierPart(Protocol):
    """A kind's module on a verifier."""

    def check(self, claim: Payload, context: CheckContext) -> CheckOutput:
        """A MalformedError from it rejects the pool's result for its form."""


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """A kind's name and its three modules. A service imports only its own, and on first use."""

    name: str
    owner_module: str
    worker_module: str
    verifier_module: str
    worker_needs: str | None = None
    """An optional package without which a worker does not offer this kind."""
    isolated: bool = False
    """Each plan runs in a process of its own, and `max_encrypted` limits their number."""

    @cached_property
    def owner(self) -> OwnerPart:
        part: OwnerPart = resolve_name(self.owner_module)
        return part

    @cached_property
    def worker(self) -> WorkerPart:
        part: WorkerPart = resolve_name(self.worker_module)
        return part

    @cached_property
    def verifier(self) -> VerifierPart:
        part: VerifierPart = resolve_name(self.verifier_module)
        return part


def _built_in(name: str, **options: Any) -> JobKind:
    return JobKind(
        name=name,
        owner_module=f"vericlust_owner.{name}",
        worker_module=f"vericlust_worker.{name}",
        verifier_module=f"vericlust_verifier.{name}",
        **options,
    )


_BUILT_IN = {
    "kmeans": _built_in("kmeans"),
    # Pyfhel holds the GIL and never returns memory, and the secret key dies with the process.
    "meanshift": _built_in("meanshift", worker_needs="Pyfhel", isolated=True),
    "study": _built_in("study", worker_needs="Pyfhel", isolated=True),
}


@cache
def all_kinds() -> Mapping[str, JobKind]:
    """The built-in kinds and those of installed packages, by name."""
    from importlib.metadata import entry_points

    added = (entry.load() for entry in entry_points(group=ENTRY_POINT_GROUP))
    return {kind.name: kind for kind in added} | _BUILT_IN


def find_kind(name: str) -> JobKind:
    """Raises InputError."""
    # Looking through the installed packages would slow down a small embedded job.
    if kind := _BUILT_IN.get(name) or all_kinds().get(name):
        return kind
    raise InputError(f"there is no job kind {name[:80]!r}; choose from {', '.join(all_kinds())}")
