"""Lower priority for a pool that keeps losing work."""

from vericlust_common.protocol.records import AttemptState

LOSSES_BEFORE_REST = 3


class PoolBackoff:
    """After three losses in a row, a pool rests: it gets work only if no other pool has workers.

    Losses are no proof of cheating, so they never quarantine it.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._losses = 0
        self._until = 0.0

    def resting(self, now: float) -> bool:
        return now < self._until

    def note(self, state: AttemptState, now: float) -> bool:
        """Count how some work ended, and return whether that sends the pool to rest."""
        if state is AttemptState.INTERRUPTED:
            return False
        missed = state in (AttemptState.LOST, AttemptState.RETURNED)
        self._losses = self._losses + 1 if missed else 0
        if self._losses < LOSSES_BEFORE_REST or self.resting(now):
            return False
        self._until = now + self._seconds
        return True
