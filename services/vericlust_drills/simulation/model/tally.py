"""What only a simulation can count: the bill, the waste, and each cheat from its first moment."""

from collections import defaultdict

from vericlust_owner.scheduling.decisions import CountWork


class Tally:
    """Sums over a whole simulation. Times are in seconds."""

    def __init__(self) -> None:
        self.bill = 0.0
        self.paid: defaultdict[str, float] = defaultdict(float)
        self.busy: defaultdict[str, float] = defaultdict(float)
        """Both are the time of slots, under "workers" and "verifiers"."""
        self.accepted = self.wasted = 0.0
        self.cheats_released = 0
        self.times_to_catch: list[float] = []
        self.shown: set[str] = set()
        """The pools that have been caught, or have had a wrong result released."""
        self._undecided: dict[tuple[str, str], float] = {}
        self._cheating_since: dict[str, float] = {}

    def count_work(self, work: CountWork) -> None:
        """Take the scheduler's own metering, which is what `vericlust usage` shows."""
        self.accepted += work.accepted
        self.wasted += work.wasted
        if work.undecided:
            self._undecided[work.job, work.pool] = work.undecided
        elif self._undecided:
            self._undecided.pop((work.job, work.pool), None)

    def waste_undecided_work(self) -> None:
        self.wasted += sum(self._undecided.values())
        self._undecided.clear()

    def note_cheat(self, pool: str, now: float) -> None:
        self._cheating_since.setdefault(pool, now)

    def note_quarantine(self, pool: str, now: float) -> None:
        self.shown.add(pool)
        if pool in self._cheating_since:
            self.times_to_catch.append(now - self._cheating_since.pop(pool))
