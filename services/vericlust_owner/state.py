"""The owner's state folder: its locks, its ledger, and the room left on its disk."""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from vericlust_common.errors import InputError
from vericlust_owner.ledger import DiskFullError, Ledger
from vericlust_owner.ledger.inspection import DamagedLedgerError, snapshot

T = TypeVar("T")
LEDGER = "ledger.sqlite"
SCRATCH, STAGING, PINNED, REPLACED = "scratch", "staging", "pinned", "replaced"
RESERVE_BYTES = 8 * 2**20
MARGIN_BYTES = 8 * 2**20
"""Admission leaves this much free, for the ledger to record the jobs that are already open."""
NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_HOUSEKEEPING = {"lock", "reserve", "lost+found", SCRATCH, STAGING, PINNED, REPLACED}


class StateFolder:
    """The folder that holds the ledger and the arrays. Making this object touches nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger_file = path / LEDGER
        self._reserve = path / "reserve"
        self._lock: int | None = None

    # Opening

    def lock(self) -> None:
        """Keep other owners out, until `unlock` or the end of the process. Raises InputError."""
        if self._lock is not None:
            return
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} for the owner's state: {error.strerror}"
            ) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            os.close(descriptor)
            raise InputError(f"another owner is already running on {self.path}") from error
        self._lock = descriptor

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def was_used(self) -> bool:
        """Whether the folder holds a ledger, or what is left of one."""
        return any(self.path.glob(f"{LEDGER}*")) or (self.path / "jobs").exists()

    def create(self) -> None:
        """Take the lock and make an empty ledger, whole or not at all. Raises InputError."""
        self.lock()
        if self.was_used():
            raise InputError(f"{self.path} already holds an owner's state")
        with self.drafting() as draft:
            Ledger(draft / LEDGER).close()
            (draft / LEDGER).rename(self.ledger_file)
        (self.path / "jobs").mkdir(mode=0o700)
        sync(self.path)
        sync(self.path.parent)

    def open_ledger(self) -> Ledger:
        """Take the lock, then check, migrate and open the ledger. This never makes a new one.

        Raises InputError, or DiskFullError if even the reserve is not room enough.
        """
        self.lock()
        try:
            self.using_reserve(self.check_ledger)
        except DamagedLedgerError as error:
            self.unlock()
            raise DamagedLedgerError(
                f"{error}. Nothing was deleted. Bring a backup back with `vericlust restore`, or "
                "name the right folder with --state. To start without the jobs, and with ejected "
                "pools let back in, run `vericlust owner --new-ledger` once"
            ) from error
        ledger = self.using_reserve(lambda: Ledger(self.ledger_file))
        self.restore_reserve()
        return ledger

    def check_ledger(self) -> None:
        """Raises DamagedLedgerError."""
        with snapshot(self.ledger_file) as ledger:
            ledger.check()

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """A temporary folder on the same disk. The owner deletes one that a crash left."""
        (self.path / SCRATCH).mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path / SCRATCH) as draft:
            yield Path(draft)

    def set_aside(self, *others: str) -> Path | None:
        """Move the ledger, the arrays and `others` into a new folder under `replaced/`."""
        self.lock()
        with self.deleting():
            names = {*others, *(folder.name for folder in self.array_folders())}
            entries = [e for e in self.path.iterdir() if e.name in names or e.match(f"{LEDGER}*")]
            if not entries:
                return None
            target = new_dated_folder(self.path / REPLACED)
            # The ledger goes first, so that no owner starts on it without its arrays.
            for entry in sorted(entries, key=lambda each: each != self.ledger_file):
                entry.rename(target / entry.name)
        return target

    def array_folders(self) -> list[Path]:
        """`jobs`, and every other folder under which a file is named by its SHA-256."""
        return [
            folder
            for folder in self.path.iterdir()
            if folder.is_dir()
            and is_array_folder(folder.name)
            and (folder.name == "jobs" or any(folder.rglob("[0-9a-f]" * 64)))
        ]

    # Deleting, and backups

    @contextmanager
    def deleting(self) -> Iterator[None]:
        """Hold this while deleting arrays, and only after the commit that let go of them.

        A backup holds it while it fixes its snapshot and pins the arrays. It excludes threads
        as well as processes, so it must not be nested.
        """
        with _locked(self.path):
            self._remove_abandoned_pins()
            yield

    @contextmanager
    def pins(self) -> Iterator[Path]:
        """A folder for a backup's hard links, which keep arrays readable after a prune."""
        parent = self.path / PINNED
        with _locked(self.path):
            parent.mkdir(exist_ok=True)
            if os.geteuid() == 0:  # The owner must be able to clear up after a backup by root.
                os.chown(parent, self.path.stat().st_uid, -1)
            folder = Path(tempfile.mkdtemp(dir=parent))
            os.chown(folder, parent.stat().st_uid, -1)
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)

    def _remove_abandoned_pins(self) -> None:
        """A backup that was killed must not keep pruned rows on the disk."""
        for folder in self.path.glob(f"{PINNED}/*"):
            with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
                shutil.rmtree(folder)

    # Room on the disk

    def has_room(self, size: int) -> bool:
        """Whether `size` more bytes would leave both the reserve and the margin."""
        needed = size + MARGIN_BYTES + RESERVE_BYTES - self._reserved()
        return shutil.disk_usage(self.path).free >= needed

    def release_reserve(self) -> bool:
        """Give half of the reserve back to the disk, and return whether there was any.

        The rest stays, because whatever filled the disk may take this half too.
        """
        reserved = self._reserved()
        if reserved:
            os.truncate(self._reserve, reserved // 2 if reserved > RESERVE_BYTES // 8 else 0)
        return reserved > 0

    def restore_reserve(self) -> bool:
        """Fill the reserve if there is room, and return whether it is full. Cheap when it is."""
        missing = RESERVE_BYTES - self._reserved()
        if missing > 0 and self.has_room(0):
            with suppress(OSError), self._reserve.open("ab") as file:
                file.write(os.urandom(missing))  # A file system may store zeros in no space.
        return self._reserved() >= RESERVE_BYTES

    def using_reserve(self, action: Callable[[], T]) -> T:
        """Call `action`, and again with more of the reserve each time it finds the disk full."""
        while True:
            try:
                return action()
            except (DiskFullError, OSError) as error:
                full = not isinstance(error, OSError) or error.errno in NO_SPACE
                if not (full and self.release_reserve()):
                    raise

    def _reserved(self) -> int:
        try:
            return self._reserve.stat().st_size
        except FileNotFoundError:
            return 0


def is_array_folder(name: str) -> bool:
    """Whether a folder of this name, directly in the state folder, may hold arrays."""
    return name not in _HOUSEKEEPING and not name.startswith((LEDGER, "."))


def new_dated_folder(parent: Path) -> Path:
    parent.mkdir(mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=parent, prefix=time.strftime("%Y-%m-%dT%H%M%S-")))


def sync(path: Path) -> None:
    """Make a file's contents, or a folder's names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    """Locking the folder itself needs no file, and so no room on the disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
        os.close(descriptor)
