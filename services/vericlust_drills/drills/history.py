"""The owner's events as they arrive, for the threads that wait on them."""

import threading
from collections.abc import Callable
from contextlib import suppress

from vericlust.client import Client
from vericlust_common.errors import UnfinishedError
from vericlust_common.protocol.events import JOB_ENDINGS, Action, Event

POLL_SECONDS = 0.05


class History:
    """Collects the owner's events, and lets other threads wait for one."""

    def __init__(self, client: Client, events: list[Event]) -> None:
        self.events = events
        self.endings: dict[str, Action] = {}
        """The first ending of each job that has one."""
        self.caught: set[str] = set()
        """The pools that have had a result rejected."""
        self._client = client

    def catch_up(self) -> bool:
        """Return whether the owner answered. One thread at a time may call this."""
        with suppress(UnfinishedError):
            for event in self._client.events(after=self.events[-1].number if self.events else 0):
                self.events.append(event)
                if event.action in JOB_ENDINGS:
                    self.endings.setdefault(event.job, event.action)
                elif event.action == Action.ATTEMPT_REJECTED:
                    self.caught.add(event.pool)
            return True
        return False

    def watch(self, matches: Callable[[Event], bool]) -> Callable[[], bool]:
        """A test of whether such an event has arrived since this call."""
        position = len(self.events)

        def arrived() -> bool:
            nonlocal position
            while position < len(self.events):
                if matches(self.events[position]):
                    return True
                position += 1
            return False

        return arrived


def wait_for(condition: Callable[[], object], stop: threading.Event) -> bool:
    """Return True once the condition holds, or False once told to stop."""
    while not condition():
        if stop.wait(POLL_SECONDS):
            return False
    return True
