"""A job's progress on standard error: a line for each attempt and, on a terminal, a spinner."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vericlust.cli.options import tell
from vericlust_common.protocol.events import Event

_LINES = {
    "attempt.started": "Attempt {attempt}: sent to the pool {pool}.",
    "attempt.rejected": "Attempt {attempt}: the result of {pool} was rejected. {detail}",
    "attempt.lost": "Attempt {attempt} was lost: {detail}",
    "attempt.interrupted": "Attempt {attempt} was interrupted: {detail}",
    "job.waiting": "Waiting: {detail}.",
    "attempt.returned": "Attempt {attempt} was handed back: {detail}",
}
_STAGES = {
    "job.submitted": "waiting for a pool",
    "job.preparing": "choosing the start or the plan, then waiting for a pool",
    "attempt.started": "planning, and waiting for a worker of {pool}",
    "task.started": "{pool} is computing",
    "check.started": "the verifier is checking",
    "attempt.rejected": "waiting for another pool",
    "attempt.accepted": "fetching the result",
}


@contextmanager
def progress() -> Iterator[Callable[[Event], None]]:
    """Yields the function to pass as `on_event`."""
    with _spinner() as show_stage:

        def on_event(event: Event) -> None:
            fields = {"attempt": event.attempt, "pool": event.pool, "detail": event.detail}
            if event.action in _LINES:
                tell(_LINES[event.action].format(**fields))
            if event.action in _STAGES:
                show_stage(_STAGES[event.action].format(**fields))

        yield on_event


@contextmanager
def _spinner() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda stage: None
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("starting")
        yield lambda stage: display.update(task, description=stage)
