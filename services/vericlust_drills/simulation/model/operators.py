"""What happens to a pool in the ordinary course: preemption, autoscaling and readmission."""

import math
from collections import deque
from collections.abc import Callable, Sequence

from vericlust_common.protocol.events import Action
from vericlust_drills.simulation.model.broker import CLIENTS
from vericlust_drills.simulation.model.clock import Process
from vericlust_drills.simulation.model.history import History
from vericlust_drills.simulation.model.host import Site
from vericlust_drills.simulation.model.machine import Machine
from vericlust_drills.simulation.scenario import SimulatedPool


def keep_preempting(
    machine: Machine, pool: SimulatedPool, lives: Callable[[float], float]
) -> Process:
    """Take a machine away at random moments. Another, with an empty disk, starts in its place."""
    assert pool.preempt_every
    while True:
        yield lives(1 / pool.preempt_every)
        if not machine.running or machine.draining:
            continue
        machine.drain(pool.notice) if pool.notice else machine.kill()
        yield machine.stopped
        machine.cache.clear()
        machine.start()


def keep_scaling(
    machines: Sequence[Machine], pool: SimulatedPool, slots_wanted: Callable[[], dict[str, int]]
) -> Process:
    """Follow the recent peak of the slots that the owner wants."""
    scale = pool.autoscale
    assert scale
    recent: deque[int] = deque(maxlen=1 + int(scale.linger / scale.interval))
    while True:
        yield scale.interval
        if not (wanted := slots_wanted()):
            continue  # The owner is away.
        recent.append(math.ceil(wanted[pool.name] / pool.slots))
        count = max(scale.min_workers, *recent)
        serving = [each for each in machines if each.running and not each.draining]
        for machine in serving[count:]:
            machine.drain(pool.grace)
        spare = [each for each in machines if not each.running]
        for machine in spare[: max(0, count - len(serving))]:
            machine.cache.clear()
            machine.start()


def keep_readmitting(site: Site, history: History) -> Process:
    pool = site.pool
    assert pool
    assert pool.readmit_after is not None
    while True:
        yield history.watch([Action.POOL_QUARANTINED], lambda event: event.pool == pool.name)
        yield pool.readmit_after
        site.clock.after(0, lambda _: site.broker.post(CLIENTS, (site.owner.readmit, pool.name)))
