"""How a pool's workers treat a task: honestly, late, never, or with a cheat."""

import inspect
import math
from random import Random
from typing import NamedTuple

from vericlust_drills.drills.scenario import Pool
from vericlust_drills.simulation.model.jobs import Honesty, Shape
from vericlust_worker.cheating import name_of
from vericlust_worker.fault_injection import Faults

_SLOW_SECONDS = inspect.signature(Faults().by_name()["slow"]).parameters["seconds"].default


class Treatment(NamedTuple):
    """What a worker does with one task."""

    pause: float = 0.0
    """The seconds before it begins, which may be endless."""
    crashes: bool = False
    honesty: Honesty = Honesty.HONEST
    effort: float = 1.0


HONEST = Treatment()


def choose_treatment(pool: Pool, shape: Shape, rng: Random) -> Treatment:
    """As a `Cheater` chooses. A cheat's fate is drawn from what the real check made of it."""
    if rng.random() >= pool.probability:
        return HONEST
    cheat = rng.choice(pool.cheats)
    if detection := shape.cheats.get(cheat):
        draw = rng.random()
        honesty = Honesty.CAUGHT if draw < detection.caught else Honesty.WRONG
        if draw >= detection.caught + detection.wrong:
            honesty = Honesty.TOLERATED
        return Treatment(honesty=honesty, effort=detection.effort)
    option = cheat.partition("=")[2].strip(" ,")  # Each of the others has one at most.
    match name_of(cheat):
        case "slow":
            return Treatment(pause=float(option or _SLOW_SECONDS))
        case "hang":
            return Treatment(pause=math.inf)
        case _:
            return Treatment(crashes=not option or float(option) == shape.batch.rows)
