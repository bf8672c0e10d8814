"""`vericlust backup` and `vericlust restore`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

import vericlust
from vericlust.cli.options import Json, option, print_json, tell
from vericlust.deployment.archive import OnProgress
from vericlust.deployment.stack import ending_on_signals
from vericlust.wording import counted, listed

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The deployment's folder.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]
State = Annotated[
    Path | None, option("The owner's state folder, if it is not DIR/state.", metavar="FOLDER")
]


def backup(directory: Directory, file: File, state: State = None, json: Json = False) -> None:
    """Write a whole deployment to one file, whether it is running or not.

    The file holds every key, and the rows of open jobs. Only you can read it.
    """
    with ending_on_signals(), _progress("Backing up") as on_progress:
        made = vericlust.backup(directory, file, state=state, on_progress=on_progress)
    if json:
        print_json(made)
    else:
        typer.echo(
            f"Wrote {file}: {counted(made.jobs, 'job')} and {counted(made.arrays, 'array')}, "
            f"{made.size / 1e6:,.1f} MB."
        )


def restore(
    file: File,
    directory: Directory,
    state: State = None,
    force: Annotated[
        bool, option("Move a good ledger, or another deployment, out of the way.", "--force")
    ] = False,
    json: Json = False,
) -> None:
    """Check a backup, and bring its deployment back as it was then."""
    with ending_on_signals(), _progress("Restoring") as on_progress:
        done = vericlust.restore(file, directory, state=state, force=force, on_progress=on_progress)
    if done.lost_arrays:
        tell(f"warning: lost before the backup was taken: {listed(done.lost_arrays, 3)}")
    if done.replaced:
        tell(f"What was in the way is now in {listed(done.replaced)}.")
    if done.closed_studies:
        names = listed(done.closed_studies)
        tell(f"These studies take no new questions, so that no budget is spent twice: {names}.")
    tell("A pool or client that was ejected, quarantined or removed since then is back in.")
    tell("Each client has the pools and limits that it had then; see `vericlust client list`.")
    if json:
        print_json(done)
    else:
        moment = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(done.created))
        start = f"owner {directory} --state {state}" if state else f"up {directory}"
        typer.echo(f"Restored {counted(done.jobs, 'job')}, as of {moment}. Next: vericlust {start}")


@contextmanager
def _progress(description: str) -> Iterator[OnProgress]:
    console = Console(stderr=True)
    columns = description, BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as display:
        task = display.add_task(description, total=None)
        yield lambda done, total: display.update(task, completed=done, total=total)
