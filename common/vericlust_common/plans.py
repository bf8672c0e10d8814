"""The steps by which a job kind tells the owner what to do next.

A plan is a generator. It yields a step, is sent the step's reply, and returns `Done`:

    def plan(job, context):
        (output,) = yield Send([job], result_bytes=1000)
        yield Check([output.payload])
        return Done(output.payload)
"""

from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import Progress
from vericlust_common.protocol.verdicts import Verdict


class TaskOutput(NamedTuple):
    """What a pool returned for one task, copied out of its reach and not yet checked."""

    task: int
    """The task's place in its `Send`."""
    payload: Payload
    final: bool = True
    attempt: int = 0


class CheckOutput(NamedTuple):
    """What a verifier found, and anything that it computed on the way."""

    finding: Finding
    payload: Payload = Payload(b"")
    verdict: Verdict | None = None
    """The finding as the verifier signed it. Only a plan gets this."""


@dataclass(frozen=True)
class Send:
    """Have the attempt's pool compute these tasks. The reply is a list of TaskOutput, in order."""

    tasks: Sequence[Payload]
    result_bytes: int
    """The most that the blobs of one output may hold. A larger output is rejected."""
    streams: bool = False
    """Tasks may return parts as they go. The reply then comes early, with what has arrived."""
    spread: bool = False
    """Any pool may take any task. Each pool then has an attempt of its own."""
    cache_keys: Sequence[str] = ()
    """For each task, what a worker has cached after it. A worker that has that is preferred."""
    cached_blobs: Collection[str] = ()
    """The names of the blobs that later tasks will need again, which a worker keeps on its disk."""
    silence_seconds: float | None = None
    """The longest that a slow but honest worker could take to return a part, if that is known."""


@dataclass(frozen=True)
class Receive:
    """Wait for more parts from the tasks of the last `Send`. The reply is as for that."""


@dataclass(frozen=True)
class Check:
    """Have verifiers check these claims. The reply is a list of CheckOutput, in order.

    A rejection ends the plan, unless its tasks were spread: it must then `Reject` the right pool.
    """

    claims: Sequence[Payload]
    cache_keys: Sequence[str] = ()
    cached_blobs: Collection[str] = ()
    in_receipt: bool = True
    """If False, only a rejection goes into the receipt, and the verdicts that `Done` names."""


@dataclass(frozen=True)
class Reject:
    """End one attempt of a spread job as rejected, and quarantine its pool. The plan goes on."""

    attempt: int
    reason: str


@dataclass(frozen=True)
class Checkpoint:
    """Store checked progress. Any later plan for this job finds it in its context."""

    state: Payload
    progress: Progress | None = None


@dataclass(frozen=True)
class Done:
    """Release this result. It is refused unless a check has accepted since the last output."""

    result: Payload
    verdicts: Sequence[Verdict] = ()
    """Verdicts for the receipt, from checks that were not put `in_receipt`."""


Step = Send | Receive | Check | Reject | Checkpoint
Plan = Generator[Step, Any, Done]
