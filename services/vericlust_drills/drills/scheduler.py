"""Decides when each fault of a scenario is injected, into which services, and for how long."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from itertools import repeat

from vericlust_common.protocol.events import Event
from vericlust_drills.drills.deployment import DrillDeployment
from vericlust_drills.drills.faults import INJECTORS, FaultContext
from vericlust_drills.drills.history import History, wait_for
from vericlust_drills.drills.record import WORK_FINISHES, WORK_STARTS, Injection, Record
from vericlust_drills.drills.scenario import ANY, STORE, EventName


class FaultScheduler:
    """Carries out one fault. Make it before the first job, so that it misses no event."""

    def __init__(
        self,
        index: int,
        deployment: DrillDeployment,
        history: History,
        record: Record,
        stop: threading.Event,
    ) -> None:
        self.over = threading.Event()
        """Set when the fault has been injected and, if it heals, its target has done new work."""
        self._index = index
        self._fault = record.scenario.faults[index]
        self._deployment = deployment
        self._history = history
        self._record = record
        self._stop = stop
        self._triggered = self._watch(self._fault.on)

    def run(self, previous: "FaultScheduler | None") -> None:
        fault = self._fault
        if previous and fault.after_previous:
            wait_for(previous.over.is_set, self._stop)
        self._stop.wait(fault.at)
        if fault.at or fault.after_previous:
            self._triggered = self._watch(fault.on)
        for target in self._targets():
            if self._stop.is_set() or (fault.on and not wait_for(self._triggered, self._stop)):
                return
            injection = self._inject(self._deployment.services_of(target))
            if not fault.every:
                break
            self._stop.wait(injection.began + fault.every - time.time())
            self._triggered = self._watch(fault.on)
        if fault.awaits_new_work and wait_for(self._new_work(injection), self._stop):
            injection.worked_again = time.time()
        self.over.set()

    def _targets(self) -> Iterator[str]:
        """For "any", the services in a random order, and none twice before all have had a turn."""
        if self._fault.target != ANY:
            yield from repeat(self._fault.target)
        rng = random.Random(self._record.scenario.seed + self._index)
        while True:
            names = list(self._deployment.stack.services)
            yield from rng.sample(names, len(names))

    def _inject(self, services: list[str]) -> Injection:
        fault = self._fault
        injection = Injection(fault=self._index, services=services, began=time.time())
        self._record.injections.append(injection)
        end = injection.began + (math.inf if fault.lasts is None else fault.lasts)
        has_come = self._watch(fault.until)
        if fault.every or not (fault.heals or fault.awaits_new_work):
            self.over.set()  # It has no end to wait for.
        context = FaultContext(
            self._deployment, fault, injection, lambda: time.time() >= end or has_come(), self._stop
        )
        INJECTORS[fault.do](context)
        injection.ended = time.time()
        return injection

    def _watch(self, action: EventName | None) -> Callable[[], bool]:
        scenario, target = self._record.scenario, self._fault.target
        return self._history.watch(
            lambda event: event.action == action and scenario.concerns(target, event)
        )

    def _new_work(self, injection: Injection) -> Callable[[], bool]:
        """Whether work that began after the injection has been finished, by its targets if any."""
        runtimes = set(injection.services) - set(self._record.scenario.servers)
        begun: set[tuple[str, int, str]] = set()

        def is_new_work(event: Event) -> bool:
            work = (event.job, event.attempt, event.worker)
            if runtimes and event.worker not in runtimes:
                return False
            if event.action in WORK_STARTS and event.time >= (injection.ended or 0):
                begun.add(work)
            return event.action in WORK_FINISHES and work in begun

        has_worked, store = self._history.watch(is_new_work), self._deployment.store
        if store and STORE in injection.services:
            # Jobs go on without the store, so they do not show that it is in use again.
            return lambda: has_worked() and store.has_object_since(injection.ended or 0)
        return has_worked
