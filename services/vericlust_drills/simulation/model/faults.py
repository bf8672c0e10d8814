"""Injects a scenario's faults at the moments that a drill would."""

from collections.abc import Callable, Iterator
from itertools import repeat
from random import Random

from vericlust.deployment.stack import OWNER, REDIS
from vericlust_common.protocol.events import Event
from vericlust_drills.drills.record import WORK_FINISHES, WORK_STARTS, Injection, Record
from vericlust_drills.drills.scenario import ANY, EventName
from vericlust_drills.simulation.model.clock import Clock, Process, Signal
from vericlust_drills.simulation.model.history import History
from vericlust_drills.simulation.model.services import Services


class FaultProcess:
    """Carries out one fault."""

    def __init__(
        self, index: int, services: Services, clock: Clock, history: History, record: Record
    ) -> None:
        self.over = Signal(clock)
        """Set when the fault has been injected and, if it heals, its target has done new work."""
        self._index, self._fault = index, record.scenario.faults[index]
        self._services, self._clock, self._history = services, clock, history
        self._record = record
        self._counted: tuple[Injection, Callable[[], int]] | None = None

    def run(self, previous: "FaultProcess | None") -> Process:
        fault, clock = self._fault, self._clock
        if previous and fault.after_previous:
            yield previous.over
        if fault.at:
            yield fault.at
        for target in self._targets():
            if fault.on:
                yield self._watch(fault.on)
            names = self._services.named(target)
            injection = Injection(fault=self._index, services=names, began=clock.now)
            self._record.injections.append(injection)
            if fault.every or not (fault.heals or fault.awaits_new_work):
                self.over.set()  # It has no end to wait for.
            yield from self._inject(injection)
            injection.ended = clock.now
            self.settle()
            if not fault.every:
                break
            yield injection.began + fault.every - clock.now
        if fault.awaits_new_work:
            yield self._new_work(injection)
            injection.worked_again = clock.now
        self.over.set()

    def _inject(self, injection: Injection) -> Process:
        fault, services = self._fault, self._services
        end = self._watch(fault.until)
        if fault.lasts is not None:
            self._clock.after(fault.lasts, end.set)
        running = list(filter(services.is_running, injection.services))
        match fault.do:
            case "kill" | "terminate":
                injection.effect = len(running)
                yield from [services.stop(name, gently=fault.do != "kill") for name in running]
                if fault.heals:
                    yield end
                    for name in running:
                        services.start(name)
            case "freeze":
                injection.effect = len(running)
                for name in running:
                    services.set_frozen(name, True)
                yield end
                for name in running:
                    services.set_frozen(name, False)
            case "join":
                machine = services.add_machine(fault.target)
                machine.start()
                injection.services, injection.effect = [machine.name], 1
            case "wipe":
                injection.effect = services.broker.wipe() * services.is_running(REDIS)
                services.owner.notice_redis(disturbed=True)
            case "fill":
                self._count_effect(injection, lambda: services.broker.refusals)
                services.set_full(True)
                yield end
                services.set_full(False)
            case _:
                link = services.links[fault.target]
                self._count_effect(injection, lambda: link.affected[fault.do])
                link.harm(fault.do, fault.share)
                services.owner.notice_redis()
                yield end
                link.mend(fault.do, fault.share)
                services.owner.notice_redis()

    def _count_effect(self, injection: Injection, total: Callable[[], int]) -> None:
        before = total()
        self._counted = injection, lambda: total() - before

    def settle(self) -> None:
        """Note the effect of the present injection, which has ended or outlasts the simulation."""
        if self._counted:
            (injection, effect), self._counted = self._counted, None
            injection.effect = effect()

    def _targets(self) -> Iterator[str]:
        """For "any", the services in a random order, and none twice before all have had a turn."""
        if self._fault.target != ANY:
            yield from repeat(self._fault.target)
        rng = Random(self._record.scenario.seed + self._index)
        while True:
            names = [REDIS, OWNER, *self._services.machines]
            yield from rng.sample(names, len(names))

    def _watch(self, action: EventName | None) -> Signal:
        scenario, target = self._record.scenario, self._fault.target
        actions = [action] if action else []
        return self._history.watch(actions, lambda event: scenario.concerns(target, event))

    def _new_work(self, injection: Injection) -> Signal:
        """Work that began after the injection has been finished, by its targets if any."""
        machines = set(injection.services) - {REDIS, OWNER}
        begun: set[tuple[str, int, str]] = set()

        def is_new_work(event: Event) -> bool:
            work = (event.job, event.attempt, event.worker)
            if event.action in WORK_STARTS and (not machines or event.worker in machines):
                begun.add(work)
            return event.action in WORK_FINISHES and work in begun

        return self._history.watch(sorted(WORK_STARTS | WORK_FINISHES), is_new_work)
