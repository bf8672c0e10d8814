"""A job's progress on standard error: a line for each attempt and, on a terminal, a spinner."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import msgspec

from vericlust.cli.options import tell
from vericlust.wording import counted, duration, pace, sentence
from vericlust_common.protocol.events import Action, Event

_LINE_SECONDS = 10
"""How often a pipe or a log, which has no spinner, is told how far the job has come."""
_LINES = {
    Action.ATTEMPT_STARTED: "Attempt {attempt}: sent to the pool {pool}.",
    Action.ATTEMPT_REJECTED: "Attempt {attempt}: the result of {pool} was rejected. {detail}",
    Action.ATTEMPT_LOST: "Attempt {attempt} was lost: {detail}",
    Action.ATTEMPT_INTERRUPTED: "Attempt {attempt} was interrupted: {detail}",
    Action.JOB_WAITING: "Waiting: {detail}.",
    Action.ATTEMPT_RETURNED: "Attempt {attempt} was handed back: {detail}",
}
_STAGES = {
    Action.JOB_UPLOADING: "uploading: {detail}",
    Action.JOB_SUBMITTED: "waiting for a pool",
    Action.JOB_PREPARING: "choosing the start or the plan, then waiting for a pool",
    Action.ATTEMPT_STARTED: "planning, and waiting for a worker of {pool}",
    Action.TASK_STARTED: "{pool} is computing",
    Action.CHECK_STARTED: "the verifier is checking",
    Action.ATTEMPT_REJECTED: "waiting for another pool",
    Action.ATTEMPT_ACCEPTED: "fetching the result",
}


@contextmanager
def progress() -> Iterator[Callable[[Event], None]]:
    """Yields the function to pass as `on_event`."""
    with _spinner() as show_stage:
        show, iterating = _also_in_logs(show_stage), False

        def on_event(event: Event) -> None:
            nonlocal iterating
            if event.action is Action.JOB_PROGRESS:
                show(pace(event.iteration, event.moving or 0.0, event.seconds_left))
                iterating = True
            fields = {"attempt": event.attempt, "pool": event.pool, "detail": event.detail}
            if event.action in _LINES:
                tell(_LINES[event.action].format(**fields))
            # Tasks and checks take turns in every iteration, and would hide the progress.
            recurring = iterating and event.action.subject in ("task", "check")
            if event.action in _STAGES and not recurring:
                show_stage(_STAGES[event.action].format(**fields))

        yield on_event


@contextmanager
def stages() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows how far the work is: on a spinner, or now and then as a line."""
    with _spinner() as show_stage:
        yield _also_in_logs(show_stage)


@contextmanager
def sweep_progress() -> Iterator[tuple[Callable[[Event], None], Callable[[int, int, int], None]]]:
    """Yields `on_event` and `on_trial`. Of a sweep's many attempts, only mishaps get a line."""
    with stages() as show:
        trial = "starting"

        def on_trial(k: int, done: int, starts: int) -> None:
            nonlocal trial
            trial = f"trying k = {k:,}: {done} of {counted(starts, 'start')} checked"
            show(trial)

        def on_event(event: Event) -> None:
            fields = {"attempt": event.attempt, "pool": event.pool, "detail": event.detail}
            if event.action is Action.JOB_PROGRESS:
                show(f"{trial}; {pace(event.iteration, event.moving or 0.0, None)}")
            elif event.action is Action.JOB_UPLOADING:
                show(_STAGES[event.action].format(**fields))
            elif event.action in _LINES and event.action is not Action.ATTEMPT_STARTED:
                tell(_LINES[event.action].format(**fields))

        yield on_event, on_trial


@contextmanager
def study_progress() -> Iterator[
    tuple[Callable[[Event], None], Callable[[int, float, float | None], None]]
]:
    """Yields `on_event`, and a function for the question's number, the budget and the time left."""
    with stages() as show:

        def on_event(event: Event) -> None:
            if event.action in _LINES and event.action is not Action.ATTEMPT_STARTED:
                tell(_LINES[event.action].format(**msgspec.structs.asdict(event)))

        def on_question(question: int, spent: float, seconds_left: float | None) -> None:
            left = f", about {duration(seconds_left)} left" if seconds_left else ""
            show(f"question {question}, with {spent:.0%} of the budget spent{left}")

        yield on_event, on_question


@contextmanager
def reading_progress() -> Iterator[Callable[[int, int], None]]:
    """Yields the function to pass as `on_part`. Data of one part shows nothing."""
    with ExitStack() as stack:
        start = cache(lambda: stack.enter_context(_spinner()))
        yield lambda done, count: start()(f"reading part {done + 1:,} of {count:,}")


def _also_in_logs(show_stage: Callable[[str], None]) -> Callable[[str], None]:
    """Show a stage on the spinner or, where there is none, now and then as a line."""
    told = time.monotonic()

    def show(text: str) -> None:
        nonlocal told
        show_stage(text)
        if not sys.stderr.isatty() and time.monotonic() - told >= _LINE_SECONDS:
            tell(sentence(text))
            told = time.monotonic()

    return show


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
