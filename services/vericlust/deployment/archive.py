"""The file that `vericlust backup` writes: an uncompressed ZIP of a deployment's folder.

Its member `backup.json` gives the format and the SHA-256 of every file. A reader takes only the
files listed there, and only under the names that a deployment can have.
"""

import hashlib
import re
import struct
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import msgspec

from vericlust.deployment import layout
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Sha256
from vericlust_owner.state import LEDGER, is_array_folder

BACKUP_FORMAT = 1
LEDGER_MEMBER = f"{layout.STATE}/{LEDGER}"
MAX_CONFIGURATION_BYTES = 16 * 2**20
_INDEX = "backup.json"
_MAX_INDEX_BYTES = 2**30  # Some six million arrays.
_CHUNK_BYTES = 2**20
_NAME = r"[^./\x00-\x1f][^/\x00-\x1f]{0,254}"
_CONFIGURATION = re.compile(
    rf"(pools/)?{_NAME}\.toml|redis/{_NAME}\.(conf|acl|crt|key|pem)"
    rf"|{re.escape(layout.PUBLIC_KEYS)}|{re.escape(layout.COMPOSE_ENVIRONMENT)}"
)
_ARRAY = re.compile(rf"{layout.STATE}/({_NAME})/(?:{_NAME}/){{0,8}}[0-9a-f]{{64}}")
# What zipfile raises for a damaged file, beside its own BadZipFile.
_DAMAGE = (zipfile.BadZipFile, EOFError, NotImplementedError, UnicodeDecodeError, struct.error)

OnProgress = Callable[[int, int], None]
"""Is told the bytes that are done, and the bytes in all."""


class Index(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of `backup.json`."""

    format: int
    created: Annotated[float, msgspec.Meta(ge=0, le=2**35)]
    """Unix seconds. Every job acknowledged before then is in the backup."""
    files: dict[str, Sha256]
    lost_arrays: list[str] = []
    """Arrays that the ledger names, but that were missing or damaged already."""


class _Format(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]


def is_configuration(name: str) -> bool:
    """Whether this path in a deployment's folder is a credential or a file of settings."""
    return bool(_CONFIGURATION.fullmatch(name))


def is_array(name: str) -> bool:
    match = _ARRAY.fullmatch(name)
    return bool(match and is_array_folder(match[1]))


def configuration_files(root: Path) -> list[str]:
    paths = (path for pattern in ("*", "pools/*", "redis/*") for path in root.glob(pattern))
    names = (path.relative_to(root).as_posix() for path in paths if path.is_file())
    return sorted(filter(is_configuration, names))


def absent_arrays(needed: Iterator[tuple[str, str]], names: set[str]) -> list[str]:
    """Of the (folder, SHA-256) pairs, those that are not in that folder or in one inside it."""
    held = {(*name.split("/")[1:3], name.rpartition("/")[2]) for name in names}
    absent = (each for each in needed if (*each[0].split("/"), each[1]) not in held)
    return sorted({f"{layout.STATE}/{folder}/{sha256}" for folder, sha256 in absent})


class Copier:
    """Copies and hashes files, and reports how far it is."""

    def __init__(self, total: int, on_progress: OnProgress | None) -> None:
        self._done, self._total, self._on_progress = 0, total, on_progress

    def copy(self, source: IO[bytes], target: IO[bytes]) -> str:
        """Returns the SHA-256."""
        digest = hashlib.sha256()
        while chunk := source.read(_CHUNK_BYTES):
            digest.update(chunk)
            target.write(chunk)
            self._done += len(chunk)
            if self._on_progress:
                self._on_progress(self._done, self._total)
        return digest.hexdigest()


class ArchiveWriter:
    """Adds members to a new backup. Finish with `write_index`."""

    def __init__(self, archive: zipfile.ZipFile, copier: Copier) -> None:
        self._archive, self._copier = archive, copier
        self.files: dict[str, str] = {}

    def add(self, name: str, source: IO[bytes]) -> None:
        """An array that does not match its name stays out of the index."""
        with self._archive.open(_member(name), "w", force_zip64=True) as target:
            sha256 = self._copier.copy(source, target)
        if not is_array(name) or name.endswith(sha256):
            self.files[name] = sha256

    def write_index(self, created: float, lost_arrays: list[str]) -> None:
        index = Index(
            format=BACKUP_FORMAT, created=created, files=self.files, lost_arrays=lost_arrays
        )
        self._archive.writestr(_member(_INDEX), msgspec.json.encode(index))


class ArchiveReader:
    """A backup whose index and names have been checked. Its methods raise InputError."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        members = archive.infolist()
        length = path.stat().st_size
        # With these two rules, a small file cannot fill the disk.
        if any(each.compress_type != zipfile.ZIP_STORED or each.flag_bits & 1 for each in members):
            raise self.refusal("it is compressed or encrypted")
        if sum(max(each.file_size, each.compress_size) for each in members) > length or any(
            not 0 <= each.header_offset < length for each in members
        ):
            raise self.refusal("its members do not fit in it")
        self._sizes = {each.filename: each.file_size for each in members}
        self.index = self._read_index()
        for name in (layout.OWNER, LEDGER_MEMBER, *self.index.files):
            if not (name == LEDGER_MEMBER or is_configuration(name) or is_array(name)):
                raise self.refusal(f"{name[:200]!r} is no file of a deployment")
            if name not in self._sizes or name not in self.index.files:
                raise self.refusal(f"it lacks {name}")
        self.size = sum(self._sizes[name] for name in self.index.files)
        configuration = filter(is_configuration, self.index.files)
        if sum(self._sizes[name] for name in configuration) > MAX_CONFIGURATION_BYTES:
            raise self.refusal("its credentials and settings are too large")

    def extract(self, name: str, target: IO[bytes], copier: Copier) -> None:
        with self._archive.open(name) as source:
            sha256 = copier.copy(source, target)
        if sha256 != self.index.files[name] or (is_array(name) and not name.endswith(sha256)):
            raise self.refusal(f"{name} does not match its hash")

    def refusal(self, cause: object) -> InputError:
        return _refusal(self._path, cause)

    def _read_index(self) -> Index:
        if not 0 < self._sizes.get(_INDEX, 0) <= _MAX_INDEX_BYTES:
            raise self.refusal(f"it has no usable {_INDEX}")
        text = self._archive.read(_INDEX)
        try:
            if (version := msgspec.json.decode(text, type=_Format).format) > BACKUP_FORMAT:
                raise InputError(f"the backup {self._path} has format {version}; upgrade vericlust")
            return msgspec.json.decode(text, type=Index)
        except (msgspec.DecodeError, RecursionError) as error:
            raise self.refusal(f"{_INDEX}: {error}") from error


@contextmanager
def read_archive(path: Path) -> Iterator[ArchiveReader]:
    """Raises InputError."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            yield ArchiveReader(archive, path)
    except _DAMAGE as error:
        raise _refusal(path, f"it is cut off or damaged ({error})") from error


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name, time.localtime()[:6])
    member.external_attr = 0o100600 << 16  # So that `unzip` keeps the keys private too.
    return member


def _refusal(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is not a whole vericlust backup: {cause}")
