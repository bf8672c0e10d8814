"""What the processes of one machine share: its timers, its connection and its disk."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import Heartbeat, TaskFailure, WorkerLeaving
from vericlust_drills.simulation.costs import Overheads
from vericlust_drills.simulation.model.broker import Broker, Link, Message
from vericlust_drills.simulation.model.clock import Clock
from vericlust_drills.simulation.model.owner import Owner
from vericlust_drills.simulation.model.tally import Tally
from vericlust_drills.simulation.scenario import Hardware, SimulatedPool
from vericlust_owner.scheduling.stimuli import MessageReceived

_Step = Callable[[Any], None]


@dataclass(frozen=True, kw_only=True)
class Site:
    """What the machines of one pool, or all verifiers, have in common."""

    pool: SimulatedPool | None
    hardware: Hardware
    link: Link
    rng: Random
    heartbeat_seconds: float
    costs: Overheads
    clock: Clock
    broker: Broker
    owner: Owner
    tally: Tally


class Activity:
    """Something that a machine does until it is `over`. Its timers then come to nothing."""

    over = False


class Host:
    """One machine, as its processes see it."""

    def __init__(self, name: str, site: Site) -> None:
        self.name, self.site = name, site
        self.login = keyspace.login("pool", site.pool.name) if site.pool else keyspace.VERIFIER
        self.draining = False
        self.warm_slots = 0
        """The idle ones that have loaded their kernels."""
        self.cache: set[str] = set()
        self._clock, self._broker = site.clock, site.broker
        self._link_busy_until = self._frozen_seconds = 0.0
        self._frozen_at: float | None = None
        self._held: list[tuple[float, _Step, Activity]] = []

    @property
    def connected(self) -> bool:
        return self._broker.up and not self.site.link.cut and self._frozen_at is None

    def tell(self, message: Heartbeat | TaskFailure | WorkerLeaving) -> None:
        self.post((self.site.owner.hear, MessageReceived(self.login, message)))

    def post(self, message: Message) -> bool:
        """Return whether Redis took it."""
        broker, link = self._broker, self.site.link
        if link.cut or not broker.up:
            return False
        if not broker.writable:
            broker.refusals += 1
            return False
        for _ in range(link.deliveries()):
            broker.post(self.login, message)
        return True

    def transfer(self, size: int) -> float:
        """Book so many bytes on its own link and through Redis, and return the seconds."""
        now, seconds = self._clock.now, self._broker.carry(size)
        if bandwidth := self.site.hardware.bandwidth:
            self._link_busy_until = max(now, self._link_busy_until) + size / (bandwidth * 1e6)
            seconds = max(seconds, self._link_busy_until - now)
        return seconds + self.site.costs.transfer_delay

    def after(self, seconds: float, step: _Step, activity: Activity) -> None:
        """Call `step(activity)` later. The time stands still while the machine is frozen."""
        self._clock.after(seconds, self._fire, (step, activity, self._frozen_seconds))

    def freeze(self) -> None:
        if self._frozen_at is None:
            self._frozen_at = self._clock.now

    def thaw(self) -> None:
        if self._frozen_at is not None:
            self._frozen_seconds += self._clock.now - self._frozen_at
            held, self._held, self._frozen_at = self._held, [], None
            for seconds, step, activity in held:
                self.after(seconds, step, activity)

    def _fire(self, timer: tuple[_Step, Activity, float]) -> None:
        step, activity, frozen_before = timer
        if activity.over:
            return
        if self._frozen_at is not None:
            self._held.append((self._clock.now - self._frozen_at, step, activity))
        elif frozen_before < self._frozen_seconds:
            self.after(self._frozen_seconds - frozen_before, step, activity)
        else:
            step(activity)
