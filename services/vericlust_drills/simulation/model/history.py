"""The events of a simulation, and the means to wait for one."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from vericlust_common.protocol.events import Event
from vericlust_drills.drills.history import POLL_SECONDS
from vericlust_drills.simulation.model.clock import Clock, Signal

_Matches = Callable[[Event], bool]


class History:
    """Numbers the owner's events, and tells those who wait as late as a drill would learn."""

    def __init__(self, clock: Clock, events: list[Event]) -> None:
        self._clock, self._events = clock, events
        self._watches: dict[str, list[tuple[_Matches, Signal]]] = {}

    def add(self, event: Event) -> None:
        self._events.append(replace(event, number=len(self._events) + 1))
        if event.action in self._watches:
            for matches, signal in self._watches.pop(event.action):
                if matches(event):
                    self._clock.after(POLL_SECONDS, signal.set)
                elif not signal.is_set:
                    self._watches.setdefault(event.action, []).append((matches, signal))

    def watch(self, actions: Collection[str], matches: _Matches) -> Signal:
        """A signal for the next event that has one of these actions, and matches."""
        signal = Signal(self._clock)
        for action in actions:
            self._watches.setdefault(action, []).append((matches, signal))
        return signal
