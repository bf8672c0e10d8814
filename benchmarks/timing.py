"""Timing that short and long jobs can share."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

Result = TypeVar("Result")

_PATIENCE = 0.5
"""Seconds to spend on repeats."""


def best_seconds(work: Callable[[], object], at_least: int = 1) -> float:
    """The shortest wall-clock time of as many runs as fit in half a second."""
    times: list[float] = []
    while len(times) < at_least or sum(times) < _PATIENCE:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def show(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function where no earlier import, thread or allocation can affect it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
