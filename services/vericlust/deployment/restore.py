"""`vericlust restore`: a deployment's folder from a backup. It deletes nothing."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vericlust.deployment import archive, first_start, layout
from vericlust.deployment.archive import ArchiveReader, Copier, OnProgress
from vericlust.deployment.creation import compose_environment
from vericlust.deployment.rotation.journal import Journal
from vericlust_common.errors import Advice, InputError, UnfinishedError
from vericlust_common.protocol.credentials import OwnerCredential, write_secret
from vericlust_common.protocol.renewal import successor_in
from vericlust_owner.ledger import Ledger
from vericlust_owner.ledger.inspection import DamagedLedgerError, snapshot
from vericlust_owner.state import LEDGER, NO_SPACE, REPLACED, StateFolder, new_dated_folder, sync


@dataclass(frozen=True, kw_only=True)
class Restoration:
    """What a restore brought back."""

    directory: str
    created: float
    """When the backup was taken, in Unix seconds. Every change since then is undone."""
    jobs: int
    arrays: int
    lost_arrays: list[str]
    """Arrays that were missing or damaged before the backup was taken."""
    closed_studies: list[str]
    """They keep their answers, and take no new questions."""
    replaced: list[str]
    """The folders that now hold what was in the way."""


def restore(
    file: str | Path,
    directory: str | Path,
    *,
    state: str | Path | None = None,
    force: bool = False,
    on_progress: OnProgress | None = None,
) -> Restoration:
    """Check a backup, and put its deployment in `directory`, with the ledger in `state` if given.

    The folder may be new, or be the same deployment's after its ledger was lost. Replacing a good
    ledger or another deployment needs `force`. A running deployment is never replaced.

    Raises InputError, or UnfinishedError for a full disk.
    """
    file, root = Path(file).expanduser(), Path(directory).expanduser().resolve()
    folder = StateFolder(Path(state).expanduser().resolve() if state else root / layout.STATE)
    try:
        with archive.read_archive(file) as backup, _claiming(root, folder):
            copier = Copier(backup.size, on_progress)
            configuration = _read_configuration(backup, root, copier)
            with folder.drafting() as draft:
                credential = _read_credential(backup, configuration, draft)
                if not force:
                    _refuse_if_in_use(root, folder, credential, configuration)
                kept = _rotated_since(root, credential)
                configuration |= {
                    name: contents
                    for name, contents in kept.items()
                    if name in configuration or not _may_be_added_later(name)
                }
                jobs, studies = _extract_state(backup, draft, copier)
                # The ledger is the first to go and the last to come, and the marker is there
                # throughout. So after a crash no owner starts, and this can be run again.
                first_start.mark_started(root, folder.path)
                arrays = [each.name for each in StateFolder(draft).array_folders()]
                replaced = [folder.set_aside(*arrays), _install_configuration(root, configuration)]
                for name in arrays:
                    (draft / name).rename(folder.path / name)
                sync(folder.path)
                (draft / LEDGER).rename(folder.ledger_file)
                sync(folder.path)
    except OSError as error:
        kind = UnfinishedError if error.errno in NO_SPACE else InputError
        raise kind(f"cannot restore {file} to {root}: {error}") from error
    return Restoration(
        directory=str(root),
        created=backup.index.created,
        jobs=jobs,
        arrays=sum(map(archive.is_array, backup.index.files)),
        lost_arrays=backup.index.lost_arrays,
        closed_studies=studies,
        replaced=[str(path) for path in replaced if path],
    )


@contextmanager
def _claiming(root: Path, folder: StateFolder) -> Iterator[None]:
    """Keep owners out. After a failure, remove the folders that were made for the restore."""
    made = [path for path in (folder.path, root) if not path.exists()]
    with ExitStack() as locks:
        if (root / layout.OWNER).is_file():
            locks.enter_context(first_start.credential_in_use(root / layout.OWNER, alone=True))
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.lock()
        locks.callback(folder.unlock)
        try:
            yield
        except BaseException:
            for path in made:
                shutil.rmtree(path, ignore_errors=True)
            raise
    for path in made:
        sync(path.parent)


def _read_configuration(backup: ArchiveReader, root: Path, copier: Copier) -> dict[str, bytes]:
    files = {}
    for name in filter(archive.is_configuration, backup.index.files):
        backup.extract(name, contents := io.BytesIO(), copier)
        files[name] = contents.getvalue()
    if layout.COMPOSE_ENVIRONMENT in files:
        files[layout.COMPOSE_ENVIRONMENT] = _relocated(files[layout.COMPOSE_ENVIRONMENT], root)
    return files


def _relocated(environment: bytes, root: Path) -> bytes:
    """compose.env with this folder and this user, and its other lines as they were."""
    fresh = compose_environment(root, 0).encode(errors="surrogateescape")
    local = re.compile(rb"^VERICLUST_(?:DIR|USER)=.*\n?", re.MULTILINE)
    return b"".join(local.findall(fresh)) + local.sub(b"", environment)


def _read_credential(
    backup: ArchiveReader, configuration: dict[str, bytes], draft: Path
) -> OwnerCredential:
    write_secret(draft / layout.OWNER, configuration[layout.OWNER])
    try:
        return OwnerCredential.load(draft / layout.OWNER)
    except InputError as error:
        raise backup.refusal(f"its {layout.OWNER} is not an owner's credential") from error


def _rotated_since(root: Path, backed_up: OwnerCredential) -> dict[str, bytes]:
    """The folder's secrets, if they are later than the backup's, which must then stay revoked."""
    if Journal(root).half_installed:
        Journal(root).install()
    if not successor_in(root / layout.OWNER, backed_up):
        return {}
    names = set(archive.configuration_files(root)) - {layout.SETTINGS}
    return {name: (root / name).read_bytes() for name in names}


def _refuse_if_in_use(
    root: Path, folder: StateFolder, credential: OwnerCredential, configuration: dict[str, bytes]
) -> None:
    advice = "restore to a new folder, or pass ", Advice("force", True), " to move it aside"
    with suppress(DamagedLedgerError), snapshot(folder.ledger_file) as ledger:
        ledger.check(thorough=True)
        raise InputError(f"{folder.path} holds a good ledger; ", *advice)
    try:
        same = OwnerCredential.load(root / layout.OWNER).deployment_id == credential.deployment_id
    except InputError:
        same = all(
            (root / name).read_bytes() == configuration.get(name)
            for name in archive.configuration_files(root)
        )
    if not same:
        raise InputError(f"{root} holds another deployment's or program's settings; ", *advice)


def _extract_state(backup: ArchiveReader, draft: Path, copier: Copier) -> tuple[int, list[str]]:
    """Unpack and check the ledger and the arrays. Return the number of jobs, and the studies."""
    if (free := shutil.disk_usage(draft).free) < backup.size:
        raise UnfinishedError(
            f"the restore needs {backup.size / 1e6:,.1f} MB, and the disk has {free / 1e6:,.1f}"
        )
    names = {name for name in backup.index.files if not archive.is_configuration(name)}
    paths = {name: draft / name.removeprefix(f"{layout.STATE}/") for name in names}
    folders = {each for path in paths.values() for each in path.parents if draft in each.parents}
    for each in sorted(folders | {draft / "jobs"}):
        each.mkdir(mode=0o700)
    for name, path in paths.items():
        with path.open("xb") as target:
            backup.extract(name, target, copier)
    for path in (*paths.values(), *folders):
        sync(path)
    try:
        with snapshot(draft / LEDGER) as ledger:
            ledger.check(thorough=True)
            if absent := archive.absent_arrays(
                ledger.arrays(), {*names, *backup.index.lost_arrays}
            ):
                raise backup.refusal(f"it lacks {absent[0]}")
            jobs, has_studies = ledger.count_jobs(), ledger.has_studies()
    except DamagedLedgerError as error:
        raise backup.refusal(str(error).replace(str(draft / LEDGER), "in it")) from error
    return jobs, _close_studies(draft / LEDGER) if has_studies else []


def _close_studies(ledger_file: Path) -> list[str]:
    """Or the restore would refund what their budgets have paid since the backup."""
    with closing(Ledger(ledger_file)) as ledger:
        ledger.close_studies()
        ledger.commit()
        # Only the file itself is moved into place, so nothing may be left in its log.
        if not ledger.scrub():
            raise UnfinishedError("another program is reading the restored ledger")
        return sorted(each.terms.name for each in ledger.studies())


def _may_be_added_later(name: str) -> bool:
    """Whether it is the credential of a login that a backup's ledger may not know."""
    return name.startswith("pools/") or name == layout.GATEWAY


def _install_configuration(root: Path, files: dict[str, bytes]) -> Path | None:
    """Returns the folder to which files that differ were moved, if any did.

    The credential of a login that was added since goes there too: the ledger does not know it.
    """
    stale = [
        name
        for name in archive.configuration_files(root)
        if (
            (root / name).read_bytes() != files[name]
            if name in files
            else _may_be_added_later(name)
        )
    ]
    replaced = None
    if stale:
        replaced = new_dated_folder(root / REPLACED)
        for name in stale:
            (replaced / name).parent.mkdir(exist_ok=True)
            (root / name).rename(replaced / name)
    for name, contents in files.items():
        if not (path := root / name).exists():
            path.parent.mkdir(exist_ok=True)
            write_secret(path, contents)
            sync(path)
    for folder in {(root / name).parent for name in files}:
        sync(folder)
    return replaced
