"""Hands work between the owner's one loop and other threads."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from vericlust_common import logs

P = ParamSpec("P")
T = TypeVar("T")
_MAX_THREADS = 1024


class Loop:
    """The calls that wait for the loop's thread, which alone uses the ledger and the scheduler."""

    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        """`wake` ends the loop's wait for messages."""
        self.sleeping = False
        """The loop sets this before it looks at `idle` and waits."""
        self._wake = wake
        self._thread = threading.current_thread()
        self._calls: deque[Callable[[], object]] = deque()
        self._after_commit: list[Callable[[], object]] = []
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "background")

    def call(self, function: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        """Have the loop's thread make this call. Safe from any thread."""
        self._calls.append(partial(function, *args, **kwargs))
        if self.sleeping and threading.current_thread() is not self._thread:
            self._wake()

    def in_background(self, work: Callable[[], T], then: Callable[[T], object]) -> None:
        """Do `work`, which must not raise, on another thread, and `then` on the loop's."""

        def run() -> None:
            try:
                self.call(then, work())
            except Exception:
                logs.exception("thread.crashed")

        self._threads.submit(run)

    def after_commit(
        self, function: Callable[P, object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Put off what must not happen unless the ledger's changes so far last."""
        self._after_commit.append(partial(function, *args, **kwargs))

    @property
    def idle(self) -> bool:
        return not self._calls

    @property
    def awaits_commit(self) -> bool:
        return bool(self._after_commit)

    def run_calls(self) -> None:
        """Make the calls that wait now. Those that they add wait for the next turn."""
        for _ in range(len(self._calls)):
            self._calls.popleft()()

    def committed(self) -> None:
        effects, self._after_commit = self._after_commit, []
        for effect in effects:
            effect()

    def rolled_back(self) -> None:
        self._after_commit = []

    def close(self) -> None:
        self._threads.shutdown()
