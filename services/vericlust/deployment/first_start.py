"""Tells an owner's first start, which gets an empty ledger, from a start after losing one.

An empty ledger lets ejected pools back in, so a deployment gets only one unasked. The proof that
it has had one must outlast the state folder. It is a marker file beside the owner's credential
or, where that folder is read-only, beside the state folder.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vericlust.deployment.layout import STARTED, DeploymentPaths
from vericlust_common.errors import InputError
from vericlust_owner.state import StateFolder, sync

MARKER = Path(STARTED, "owner")
_EXPLANATION = "This deployment has a ledger, so its owner will not start without that ledger.\n"


def prepare_state(deployment: Path, state: Path) -> None:
    """Make the ledger if the deployment has never had one. Raises InputError."""
    folder = StateFolder(state)
    try:
        folder.lock()
        if not folder.was_used() and not has_started(deployment, state):
            folder.create()
        if folder.was_used():
            mark_started(deployment, state)
    finally:
        folder.unlock()


def new_ledger(deployment: Path, state: Path) -> Path | None:
    """Start afresh, and return where the old state was moved. Raises InputError."""
    folder = StateFolder(state)
    try:
        replaced = folder.set_aside()
        folder.create()
        mark_started(deployment, state)
    finally:
        folder.unlock()
    return replaced


def mark_started(deployment: Path, state: Path) -> None:
    """A place that cannot be written must not keep an owner from a good ledger."""
    for marker in _markers(deployment, state):
        with suppress(OSError):
            if not marker.exists():
                marker.parent.mkdir(exist_ok=True)
                marker.write_text(_EXPLANATION)
                sync(marker.parent)
                sync(marker.parent.parent)
            return


@contextmanager
def credential_in_use(credential: Path, *, alone: bool = False) -> Iterator[None]:
    """Owners share this lock, wherever their state is. A restore needs it `alone`."""
    with credential.open("rb") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError as error:
            cause = "is running; stop it first" if alone else "is being restored"
            raise InputError(f"the deployment in {credential.parent} {cause}") from error
        yield


def _markers(deployment: Path, state: Path) -> list[Path]:
    return [deployment / MARKER, Path(f"{state.resolve()}.started")]


def has_started(deployment: Path, state: Path) -> bool:
    if any(marker.exists() for marker in _markers(deployment, state)):
        return True
    # Release 0.1.0 left no marker, but `up` kept its owner's log.
    with suppress(OSError), (DeploymentPaths(deployment).logs / "owner.log").open("rb") as log:
        return any(b'"owner.started"' in line for line in log)
    return False
