"""Estimates how long a job will still take."""

import math
import time
from collections.abc import Callable, Sequence

from vericlust_common.kmeans.paths import PassCounter
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.records import Progress


class Pace:
    """Multiplies the time that a pass has taken so far by the passes that seem to be left."""

    def __init__(
        self, spec: KMeansSpec, rows: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._spec, self._rows, self._clock = spec, rows, clock
        self._began = 0.0
        self._first_passes: Sequence[int] | None = None

    def measure_from(self, open_runs: Sequence[PassCounter]) -> None:
        """Count time and passes from here, as a plan that resumes does at once."""
        self._began, self._first_passes = self._clock(), [each.passes for each in open_runs]

    def after(self, iteration: int, moved: int, open_runs: Sequence[PassCounter]) -> Progress:
        """The progress after a pass in which so many rows moved."""
        length, seconds_left = self._run_length(iteration, moved), None
        if self._first_passes is None:
            # Until now, the time went mostly into downloading rows and compiling kernels.
            self.measure_from(open_runs)
        elif length:
            left = sum(max(length - each.passes, 1) for each in open_runs)
            done = sum(length - passes for passes in self._first_passes) - left
            seconds_left = round((self._clock() - self._began) * left / max(done, 1), 1)
        iteration = min(iteration, self._spec.max_iter or iteration)
        return Progress(iteration, moved / self._rows, seconds_left)

    def _run_length(self, passes: int, moved: int) -> float | None:
        """How many passes a run will take, if its moves go on falling as they have on average."""
        cap = self._spec.max_iter + 1 if self._spec.max_iter else None
        if not moved:
            return passes
        if moved >= self._rows:
            return cap
        length = 1 + (passes - 1) * math.log(self._rows) / math.log(self._rows / moved)
        # Moves fall fastest at first, so this is too short, and a near cap is the better guess.
        return cap if cap and cap <= 10 * length else length
