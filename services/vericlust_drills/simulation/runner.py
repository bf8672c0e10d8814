"""Runs one simulation from start to end, and returns the record that a drill would."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from statistics import mean

import msgspec

from vericlust.deployment.stack import OWNER
from vericlust_drills.drills.record import FleetFigures, Record
from vericlust_drills.simulation.costs import Assumptions
from vericlust_drills.simulation.model.clients import Clients
from vericlust_drills.simulation.model.clock import Clock
from vericlust_drills.simulation.model.faults import FaultProcess
from vericlust_drills.simulation.model.history import History
from vericlust_drills.simulation.model.jobs import Shape
from vericlust_drills.simulation.model.owner import SchedulerCrashedError
from vericlust_drills.simulation.model.services import Services
from vericlust_drills.simulation.model.tally import Tally
from vericlust_drills.simulation.scenario import Simulation

_PROGRESS_SECONDS = 1.0
_EVENTS_HASHED_AT_ONCE = 10_000


def run(
    scenario: Simulation, assumptions: Assumptions, on_progress: Callable[[int], object] = id
) -> Record:
    """The record follows from the arguments alone. `on_progress` gets the jobs that have ended."""
    with _collecting_rarely():
        return _World(scenario.expanded(), assumptions).run(on_progress)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """The history only grows, and walking it again and again takes a fifth of a long run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _World:
    def __init__(self, scenario: Simulation, assumptions: Assumptions) -> None:
        self._scenario, self._assumptions = scenario, assumptions
        self._clock, self._tally = clock, tally = Clock(), Tally()
        self._record = record = Record(scenario=scenario, began=0.0)
        history = History(clock, record.events)
        self._services = services = Services(scenario, assumptions.overheads, clock, history, tally)
        self._faults = [
            FaultProcess(index, services, clock, history, record)
            for index in range(len(scenario.faults))
        ]
        self._liars = {pool.name for pool in scenario.pools if pool.lies}
        self._clients = Clients(
            shapes=[Shape(*each) for each in zip(scenario.jobs, assumptions.batches, strict=True)],
            clock=clock,
            broker=services.broker,
            owner=services.owner,
            record=record,
            tally=tally,
            faults_over=self._faults_over,
        )

    def run(self, on_progress: Callable[[int], object]) -> Record:
        clock, record, limit = self._clock, self._record, self._scenario.time_limit
        for fault, previous in zip(self._faults, [None, *self._faults], strict=False):
            clock.start(fault.run(previous))
        self._clients.start()
        try:
            while not clock.stopped and clock.now < limit:
                clock.run_until(min(limit, clock.now + _PROGRESS_SECONDS))
                on_progress(self._clients.ended)
        except SchedulerCrashedError as error:
            record.deaths[OWNER] = str(error)
        record.timed_out = not (clock.stopped or record.deaths)
        record.ended = max(clock.now, self._services.owner.loop.now)
        for fault in self._faults:
            fault.settle()
        for injection in record.injections:
            injection.ended = record.ended if injection.ended is None else injection.ended
        if clock.stopped:
            record.litter = self._litter()
        record.fleet = self._figures()
        return record

    def _faults_over(self) -> bool:
        """A cheat counts as a fault that is over once it has shown, whether caught or not."""
        return all(fault.over.is_set for fault in self._faults) and self._liars <= self._tally.shown

    def _litter(self) -> list[str]:
        """What is still held although every job has ended."""
        services, scheduler = self._services, self._services.owner.scheduler
        loads = {pool.name: scheduler.pool_load(pool.name) for pool in self._scenario.pools}
        loads["the verifiers"] = scheduler.verifier_load()
        return [
            *(f"the lease {lease}" for lease in sorted(services.broker.leases)),
            *(f"{load.busy} busy slots of {name}" for name, load in loads.items() if load.busy),
        ]

    def _figures(self) -> FleetFigures:
        tally, events, digest = self._tally, self._record.events, sha256()
        for machine in self._services.machines.values():
            machine.kill()
        tally.waste_undecided_work()
        for first in range(0, len(events), _EVENTS_HASHED_AT_ONCE):
            digest.update(msgspec.msgpack.encode(events[first : first + _EVENTS_HASHED_AT_ONCE]))
        return FleetFigures(
            cost=tally.bill,
            wasted=_share(tally.wasted, tally.accepted + tally.wasted),
            time_to_catch=mean(tally.times_to_catch) if tally.times_to_catch else None,
            cheats_released=tally.cheats_released,
            owner_busy=_share(self._services.owner.loop.busy_seconds, self._record.ended),
            verifiers_busy=_share(tally.busy["verifiers"], tally.paid["verifiers"]),
            workers_busy=_share(tally.busy["workers"], tally.paid["workers"]),
            history_sha256=digest.hexdigest(),
            assumptions=msgspec.to_builtins(self._assumptions),
        )


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
