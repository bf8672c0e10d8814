"""The one thread that writes the ledger. Other threads hand it calls."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import ParamSpec

P = ParamSpec("P")
_BATCH = 256


class Loop:
    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._after_commit: list[Callable[[], object]] = []

    def call(self, function: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        """Have the loop's thread make this call. Safe from any thread."""
        self._calls.put(partial(function, *args, **kwargs))

    def wake(self) -> None:
        self.call(lambda: None)

    def after_commit(
        self, function: Callable[P, object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Put off what must not happen unless the ledger's changes so far last."""
        self._after_commit.append(partial(function, *args, **kwargs))

    def run_calls(self, timeout: float) -> None:
        """Wait for a call, then make those that are waiting, so that they share one commit."""
        with suppress(Empty):
            self._calls.get(timeout=timeout)()
            for _ in range(_BATCH):
                self._calls.get_nowait()()

    @property
    def awaits_commit(self) -> bool:
        return bool(self._after_commit)

    def committed(self) -> None:
        effects, self._after_commit = self._after_commit, []
        for effect in effects:
            effect()
