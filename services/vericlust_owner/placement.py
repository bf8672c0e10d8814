"""Which pool gets a job. No I/O."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vericlust_common.protocol.records import Attempt, AttemptState

LOSSES_BEFORE_REST = 3


@dataclass(frozen=True)
class Candidate:
    """An active pool that has workers for the job's kind."""

    pool: str
    slots: int
    busy: int
    resting: bool = False


def choose_pool(candidates: Sequence[Candidate], attempts: Sequence[Attempt]) -> str | None:
    """The pool to use now, or None if the job should wait.

    A job goes only where a slot is free, so it never queues behind a long one. It would rather
    wait for a busy pool than go back to one that has failed it, or to one that is resting.
    """
    tries = Counter(each.pool for each in attempts if each.state is not AttemptState.INTERRUPTED)

    def reluctance(candidate: Candidate) -> tuple[bool, int]:
        return candidate.resting, tries[candidate.pool]

    least = min(map(reluctance, candidates), default=None)
    free = [each for each in candidates if reluctance(each) == least and each.busy < each.slots]
    return min(free, key=lambda each: each.busy / each.slots).pool if free else None


class Rests:
    """Repeated losses are no proof of cheating, so they only rest a pool for a while."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._losses: Counter[str] = Counter()
        self._until: dict[str, float] = {}

    def resting(self, pool: str) -> bool:
        return time.monotonic() < self._until.get(pool, 0.0)

    def note(self, pool: str, state: AttemptState) -> bool:
        """Return whether this attempt sends the pool to rest."""
        if state is AttemptState.INTERRUPTED:
            return False
        missed = state in (AttemptState.LOST, AttemptState.RETURNED)
        self._losses[pool] = self._losses[pool] + 1 if missed else 0
        if self._losses[pool] < LOSSES_BEFORE_REST or self.resting(pool):
            return False
        self._until[pool] = time.monotonic() + self._seconds
        return True
