"""A worker that imports this is honest, but pauses in each pass while the file $BRAKE exists.

So a job lasts until a test is done with it, on any machine.
"""

import os
import time
from pathlib import Path

from vericlust_common.kmeans import lloyd
from vericlust_worker.kmeans import tasks

_fit, _assign = lloyd.fit, tasks.assign_with_bounds


def never_called(task, rng):
    """`--cheat` must name a function, and `--cheat-probability 0` keeps the worker honest."""
    raise AssertionError


def _braked(function):
    def call(*arguments):
        time.sleep(0.15 * Path(os.environ["BRAKE"]).exists())
        return function(*arguments)

    return call


lloyd.fit = lambda *given, on_pass, **options: _fit(*given, on_pass=_braked(on_pass), **options)
tasks.assign_with_bounds = _braked(_assign)
