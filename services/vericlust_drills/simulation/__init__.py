"""Simulations: a drill's scenario on a virtual clock, around the owner's real scheduler.

    record = simulate(find("bad-day"))
    print(Summary.of(record).figures)

`model/` stands in for the other services, at the costs of a `CostBook`. The result is a drill's
`Record`, so the drills' judge and report serve it too.
"""

from collections.abc import Callable

from vericlust_drills.drills.record import Record
from vericlust_drills.drills.report import Summary, write_report
from vericlust_drills.simulation import runner
from vericlust_drills.simulation.catalog import find, from_document, shipped
from vericlust_drills.simulation.costs import CostBook
from vericlust_drills.simulation.random_scenarios import random_scenario, try_random
from vericlust_drills.simulation.scenario import Simulation
from vericlust_drills.simulation.sweeping import sweep, write_sweep

__all__ = [
    "CostBook",
    "Simulation",
    "Summary",
    "find",
    "from_document",
    "random_scenario",
    "shipped",
    "simulate",
    "sweep",
    "try_random",
    "write_report",
    "write_sweep",
]


def simulate(
    scenario: Simulation, costs: CostBook | None = None, on_progress: Callable[[int], object] = id
) -> Record:
    """Run a scenario once, leaving any sweep aside. `on_progress` gets the jobs that have ended.

    The same scenario, seed and costs give the same record. Raises InputError, or UnfinishedError
    if a cost cannot be measured.
    """
    return runner.run(scenario, (costs or CostBook()).assumptions(scenario), on_progress)
