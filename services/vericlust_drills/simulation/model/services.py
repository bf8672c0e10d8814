"""Every service of a simulation, and what each kind of fault does to one."""

from collections import Counter
from functools import lru_cache
from random import Random

from vericlust.deployment.stack import OWNER, REDIS, VERIFIER
from vericlust_drills.simulation.costs import Overheads
from vericlust_drills.simulation.model import operators
from vericlust_drills.simulation.model.broker import Broker, Link
from vericlust_drills.simulation.model.clock import Clock, Signal
from vericlust_drills.simulation.model.history import History
from vericlust_drills.simulation.model.host import Site
from vericlust_drills.simulation.model.machine import Machine
from vericlust_drills.simulation.model.owner import Owner
from vericlust_drills.simulation.model.tally import Tally
from vericlust_drills.simulation.scenario import SimulatedPool, Simulation

_VERIFIER_GRACE_SECONDS = 25.0


class Services:
    """Redis, the owner and the machines, by the names that a scenario has for them."""

    def __init__(
        self, scenario: Simulation, costs: Overheads, clock: Clock, history: History, tally: Tally
    ) -> None:
        self._scenario, self._costs, self._clock, self._tally = scenario, costs, clock, tally
        parties = [OWNER, VERIFIER, *(pool.name for pool in scenario.pools)]
        self.links = {party: Link(Random(f"{scenario.seed} link {party}")) for party in parties}
        self.broker = Broker(clock, costs.bandwidth)
        self.owner = Owner(scenario, costs, clock, self.broker, self.links[OWNER], history, tally)
        self.machines: dict[str, Machine] = {}
        self._members: dict[str, list[Machine]] = {}
        self._sites = {VERIFIER: self._site(VERIFIER, None)}
        self._states: Counter[str] = Counter()
        """How many faults now kill, freeze or fill each server."""
        for _ in range(scenario.verifiers):
            self.add_machine(VERIFIER).start(at_once=True)
        # Every autoscaler asks at the same moments, and the answer covers all pools.
        self._slots_wanted_at = lru_cache(1)(lambda _: self.owner.scheduler.slots_wanted())
        for pool in scenario.pools:
            self._add_pool(pool, history)

    def add_machine(self, party: str) -> Machine:
        """The next worker of a pool, or the next verifier. It has yet to be started."""
        members, site = self._members.setdefault(party, []), self._sites[party]
        machine = Machine(f"{party}-{len(members) + 1}", site)
        members.append(machine)
        self.machines[machine.name] = machine
        if site.pool and site.pool.preempt_every:
            lives = Random(f"{self._scenario.seed} lives {machine.name}").expovariate
            self._clock.start(operators.keep_preempting(machine, site.pool, lives))
        return machine

    def named(self, target: str) -> list[str]:
        """The service of this name, or those of this pool or of the verifier."""
        if target in (REDIS, OWNER) or target in self.machines:
            return [target]
        return [machine.name for machine in self._members.get(target, ())]

    def is_running(self, name: str) -> bool:
        if name in self.machines:
            return self.machines[name].running
        return not self._states[f"{name} stopped"]

    def stop(self, name: str, *, gently: bool) -> Signal:
        """The signal is set once it has stopped."""
        if machine := self.machines.get(name):
            pool = machine.site.pool
            grace = pool.grace if pool else _VERIFIER_GRACE_SECONDS
            machine.drain(grace) if gently else machine.kill()
            return machine.stopped
        self._states[f"{name} stopped"] = 1
        if name == OWNER:
            self.owner.kill()
        else:
            self.broker.wipe()
            self._update_servers()
        stopped = Signal(self._clock)
        stopped.set()
        return stopped

    def start(self, name: str) -> None:
        if name in self.machines:
            self.machines[name].start()
        else:
            self._clock.after(self._costs.startup * (name == OWNER), self._start_server, name)

    def set_frozen(self, name: str, frozen: bool) -> None:
        if machine := self.machines.get(name):
            machine.freeze() if frozen else machine.thaw()
        else:
            self._states[f"{name} frozen"] += 1 if frozen else -1
            self._update_servers()

    def set_full(self, full: bool) -> None:
        self._states["full"] += 1 if full else -1
        self._update_servers()

    def _start_server(self, name: str) -> None:
        self._states[f"{name} stopped"] = 0
        if name == OWNER:
            self.owner.restart()
        self._update_servers()

    def _update_servers(self) -> None:
        states = self._states
        self.broker.up = not (states[f"{REDIS} stopped"] or states[f"{REDIS} frozen"])
        self.broker.writable = not states["full"]
        self.owner.loop.running = self.owner.alive and not states[f"{OWNER} frozen"]
        self.owner.notice_redis()

    def _site(self, party: str, pool: SimulatedPool | None) -> Site:
        return Site(
            pool=pool,
            hardware=pool.hardware if pool else self._scenario.verifier,
            link=self.links[party],
            rng=Random(f"{self._scenario.seed} conduct {party}"),
            heartbeat_seconds=self._scenario.owner.lease_seconds / 4,
            costs=self._costs,
            clock=self._clock,
            broker=self.broker,
            owner=self.owner,
            tally=self._tally,
        )

    def _add_pool(self, pool: SimulatedPool, history: History) -> None:
        site = self._sites[pool.name] = self._site(pool.name, pool)
        machines = [self.add_machine(pool.name) for _ in range(pool.most_workers)]
        for machine in machines[: pool.workers]:
            machine.start(at_once=True)
        if pool.autoscale:
            self._clock.start(operators.keep_scaling(machines, pool, self._slots_wanted))
        if pool.readmit_after is not None:
            self._clock.start(operators.keep_readmitting(site, history))

    def _slots_wanted(self) -> dict[str, int]:
        return self._slots_wanted_at(self._clock.now) if self.owner.loop.running else {}
