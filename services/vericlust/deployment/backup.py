"""`vericlust backup`: one file that holds a whole deployment, taken while it runs."""

import io
import os
import shutil
import tempfile
import time
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from vericlust.deployment import archive, layout
from vericlust.deployment.archive import LEDGER_MEMBER, ArchiveWriter, Copier, OnProgress
from vericlust.deployment.rotation.journal import Journal
from vericlust.wording import counted, listed
from vericlust_common.errors import Advice, InputError, UnfinishedError
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_owner.ledger.inspection import DamagedLedgerError, Snapshot, snapshot
from vericlust_owner.state import LEDGER, NO_SPACE, StateFolder, sync


@dataclass(frozen=True, kw_only=True)
class Backup:
    """What a backup holds."""

    file: str
    created: float
    """Unix seconds. Every job acknowledged before then, and not pruned, is in it."""
    jobs: int
    arrays: int
    size: int
    """The file's length in bytes."""


def backup(
    directory: str | Path,
    file: str | Path,
    *,
    state: str | Path | None = None,
    on_progress: OnProgress | None = None,
) -> Backup:
    """Write a deployment's credentials, settings, ledger and arrays to `file`.

    The owner may be running. `state` is its state folder, if that is not in `directory`. An
    earlier backup in `file` is replaced, but only by a complete one.

    Raises InputError, or UnfinishedError for a full disk and for arrays that the owner has lost.
    """
    credential = layout.find_file(directory, layout.OWNER)
    OwnerCredential.load(credential)
    root, file = credential.parent, Path(file).expanduser().resolve()
    folder = StateFolder(Path(state).expanduser() if state else root / layout.STATE)
    if not folder.ledger_file.exists():
        raise InputError(
            f"there is no ledger in {folder.path}; name its folder with ", Advice("state")
        )
    try:
        replacing = _holds_a_backup(file)
        with tempfile.TemporaryDirectory(".part", ".backup-", file.parent) as name:
            draft = Path(name, "backup")
            summary, lost = _write(root, folder, draft, file, on_progress)
            if not (lost and replacing):
                sync(draft)
                draft.replace(file)
                sync(file.parent)
    except OSError as error:
        kind = UnfinishedError if error.errno in NO_SPACE else InputError
        raise kind(f"cannot back up to {file}: {error}") from error
    if lost:
        outcome = "was kept, so give a new name to back up" if replacing else "now holds"
        raise UnfinishedError(
            f"the owner's state has {counted(len(lost), 'array')} missing or damaged: "
            f"{listed(lost, 3)}. {file} {outcome} everything else"
        )
    return summary


def _holds_a_backup(file: Path) -> bool:
    """Raises InputError if the file holds something else."""
    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")
    if not file.exists() or (file.is_file() and file.stat().st_size == 0):
        return False
    try:
        with archive.read_archive(file):
            return True
    except InputError as error:
        raise InputError(f"{file} exists and is not a backup, so it was left as it is") from error


def _write(
    root: Path, folder: StateFolder, draft: Path, file: Path, on_progress: OnProgress | None
) -> tuple[Backup, list[str]]:
    configuration = _read_configuration(root)
    ledger_copy, created = draft.with_name(LEDGER), time.time()
    with ExitStack() as stack:
        pins = stack.enter_context(ExitStack())
        with ExitStack() as reading:
            ledger, pinned = folder.using_reserve(lambda: _freeze(folder, reading, pins))
            size = sum(path.stat().st_size for path in pinned.values())
            _require_room(file.parent, size + 2 * ledger.size())
            ledger.copy_to(ledger_copy)
        try:
            copy = stack.enter_context(snapshot(ledger_copy))
            copy.check(thorough=True)
        except DamagedLedgerError as error:
            cause = str(error).replace(str(ledger_copy), str(folder.ledger_file))
            raise DamagedLedgerError(cause) from error

        size += ledger_copy.stat().st_size + sum(map(len, configuration.values()))
        draft.touch(0o600)
        with zipfile.ZipFile(draft, "w") as zipped:
            writer = ArchiveWriter(zipped, Copier(size, on_progress))
            for name, contents in configuration.items():
                writer.add(name, io.BytesIO(contents))
            for name, path in {LEDGER_MEMBER: ledger_copy, **pinned}.items():
                with path.open("rb") as source:
                    writer.add(name, source)
            lost = archive.absent_arrays(copy.arrays(), set(writer.files))
            writer.write_index(created, lost)
        summary = Backup(
            file=str(file),
            created=created,
            jobs=copy.count_jobs(),
            arrays=sum(map(archive.is_array, writer.files)),
            size=draft.stat().st_size,
        )
    return summary, lost


def _read_configuration(root: Path) -> dict[str, bytes]:
    if Journal(root).half_installed:
        raise InputError(f"a rotation is replacing files; finish it with `vericlust rotate {root}`")
    names = archive.configuration_files(root)
    if layout.OWNER not in names:
        raise InputError(f"{root} has no {layout.OWNER}")
    if sum((root / name).stat().st_size for name in names) > archive.MAX_CONFIGURATION_BYTES:
        raise InputError(f"the credentials and settings in {root} are over 16 MiB in all")
    return {name: (root / name).read_bytes() for name in names}


def _freeze(
    folder: StateFolder, reading: ExitStack, pinning: ExitStack
) -> tuple[Snapshot, dict[str, Path]]:
    """Fix a snapshot of the ledger, and hard-link every array. The two stacks release them.

    An array is written before the commit that names it, and is deleted only after a later commit
    and under this lock. So every array that the snapshot names is still there.
    """
    with ExitStack() as pins_so_far, ExitStack() as reader:
        pins, pinned = pins_so_far.enter_context(folder.pins()), {}
        with folder.deleting():
            ledger = reader.enter_context(snapshot(folder.ledger_file))
            for number, path in enumerate(_files_under(folder.array_folders())):
                name = f"{layout.STATE}/{path.relative_to(folder.path).as_posix()}"
                if archive.is_array(name):
                    # The arrays of a refused submission go at any time. No commit names them.
                    with suppress(FileNotFoundError):
                        (pins / str(number)).hardlink_to(path)
                        pinned[name] = pins / str(number)
        reading.push(reader.pop_all())
        pinning.push(pins_so_far.pop_all())
    return ledger, pinned


def _files_under(folders: list[Path]) -> list[Path]:
    return [
        Path(parent, name)
        for folder in folders
        for parent, _, names in os.walk(folder)
        for name in names
    ]


def _require_room(folder: Path, size: int) -> None:
    """Filling the disk first, to fail afterwards, could stop an owner that shares it."""
    if (free := shutil.disk_usage(folder).free) < size:
        raise UnfinishedError(
            f"the backup needs {size / 1e6:,.1f} MB in {folder}, "
            f"whose disk has {free / 1e6:,.1f} MB free"
        )
