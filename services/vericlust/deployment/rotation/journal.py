"""The folder that holds a rotation's new files until it has taken effect.

It appears whole or not at all, before any file is replaced. So an interrupted rotation has either
changed nothing, or can be finished from here.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from vericlust.deployment import layout
from vericlust_common.errors import InputError
from vericlust_common.protocol.credentials import (
    Credential,
    OwnerCredential,
    read_toml,
    write_secret,
)
from vericlust_owner.state import sync

_PREVIOUS, _REVOKED = ".previous-owner", ".revoked-"
_BEGUN, _INSTALLED = ".begun", ".installed"


class Journal:
    """`rotation/` in a deployment's folder, laid out like that folder. Methods raise OSError."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / layout.ROTATION
        self._scratch = root / f".{layout.ROTATION}.part"

    @property
    def exists(self) -> bool:
        return self.folder.exists()

    @property
    def begun(self) -> bool:
        """Whether any of the deployment's files may have been replaced."""
        return (self.folder / _BEGUN).exists()

    @property
    def half_installed(self) -> bool:
        return self.begun and not (self.folder / _INSTALLED).exists()

    @property
    def previous(self) -> OwnerCredential:
        return OwnerCredential.load(self.folder / _PREVIOUS)

    @property
    def owner(self) -> OwnerCredential:
        return OwnerCredential.load(self.folder / layout.OWNER)

    def credentials(self) -> dict[str, Credential]:
        """The new ones but the owner's, by their path in the folder."""
        names = (name for name in self._names() if name.endswith(".toml") and name != layout.OWNER)
        return {name: read_toml(self.folder / name, Credential, "a credential") for name in names}

    def revoked(self) -> list[OwnerCredential | Credential]:
        """The old credentials that must stop working, of those that the folder had."""
        return [
            OwnerCredential.load(path)
            if path.name.startswith(f"{_REVOKED}owner")
            else read_toml(path, Credential, "a credential")
            for path in sorted(self.folder.glob(f"{_REVOKED}*"))
        ]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Raises InputError if another rotation is running."""
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(f"another rotation of {self.root} is running") from error
            shutil.rmtree(self._scratch, ignore_errors=True)
            yield
        finally:
            os.close(descriptor)

    def write(self, previous: OwnerCredential, files: Mapping[str, bytes]) -> None:
        """Takes the place of a journal that has been installed."""
        old = {_PREVIOUS: previous} | {
            f"{_REVOKED}{each.login}@{each.generation}": each
            for each in (*self.revoked(), *self._revoked_by(previous, files))
        }
        encoded = {name: msgspec.toml.encode(each) for name, each in old.items()}
        if self.exists:
            self.remove()
        self._scratch.mkdir(mode=0o700)
        for name, contents in {**files, **encoded}.items():
            (path := self._scratch / name).parent.mkdir(exist_ok=True)
            write_secret(path, contents)
        for path in (*self._scratch.rglob("*"), self._scratch):
            sync(path)
        self._scratch.rename(self.folder)
        sync(self.root)

    def install(self) -> None:
        """Copy the files into place. The owner's comes last, since the owner acts on it."""
        if not (self.folder / _INSTALLED).exists():
            self._mark(_BEGUN)
            for name in sorted(self._names(), key=layout.OWNER.__eq__):
                replace_file(self.root / name, (self.folder / name).read_bytes())
            self._mark(_INSTALLED)

    def remove(self) -> None:
        shutil.rmtree(self.folder.rename(self._scratch))

    def _revoked_by(
        self, previous: OwnerCredential, files: Mapping[str, bytes]
    ) -> Iterator[OwnerCredential | Credential]:
        if msgspec.toml.decode(files[layout.OWNER], type=OwnerCredential).user != previous.user:
            yield previous
        for name in files:
            if name.endswith(".toml") and name != layout.OWNER:
                with suppress(InputError):  # It is kept elsewhere.
                    yield read_toml(self.root / name, Credential, "a credential")

    def _names(self) -> list[str]:
        files = (path for path in self.folder.rglob("[!.]*") if path.is_file())
        return sorted(path.relative_to(self.folder).as_posix() for path in files)

    def _mark(self, name: str) -> None:
        (self.folder / name).touch()
        sync(self.folder)


def replace_file(path: Path, contents: bytes) -> None:
    """Write a file in one step. One that exists keeps its mode and, for root, its user."""
    path = path.resolve()
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    draft.unlink(missing_ok=True)
    write_secret(draft, contents)
    if path.exists():
        before = path.stat()
        draft.chmod(before.st_mode)
        if os.geteuid() == 0:
            os.chown(draft, before.st_uid, before.st_gid)
    sync(draft)
    draft.replace(path)
    sync(path.parent)
