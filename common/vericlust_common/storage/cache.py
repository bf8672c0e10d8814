"""Blobs that a worker or verifier keeps on its disk between tasks. Its processes share them.

The folder holds a subfolder for each scope, which is a dataset or a job. In it, a blob is a file
named by its hash. Beside that lies an empty `.used` file, which outlasts the blob's eviction: its
time is the blob's last use, and whoever downloads or evicts the blob holds its lock.
"""

import errno
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vericlust_common import logs
from vericlust_common.protocol.payloads import Array, Blob, BlobRef
from vericlust_common.storage.checksums import quick_checksum
from vericlust_common.storage.eviction import eviction_order
from vericlust_common.storage.mapping import map_file

_USED, _PARTIAL = ".used", ".part"
_MOST_LEFT_FREE = 2 * 2**30
_REMEMBERED_FILES = 2**16
_Stamp = tuple[int, int, int, int]


class CacheFullError(OSError):
    """The blob does not fit within the cache's limit, or on its disk."""


@dataclass
class CachedFile:
    """A cached blob, mapped into memory."""

    path: str
    ref: BlobRef
    contents: Array
    stamp: _Stamp | None
    """What the file system said of the path when the contents last matched the hash."""
    checksum: int | None
    """Their checksum at that time, if the cache keeps checksums."""


class BlobCache:
    """One process's view of a cache folder. Its methods raise OSError if the disk fails."""

    def __init__(self, folder: Path, limit: int, *, checksums: bool = False) -> None:
        """With `checksums`, `is_intact` also finds damage that the file system does not show."""
        self.folder = folder
        self._limit = limit
        self._checksums = checksums
        self._checked: dict[str, tuple[_Stamp, int | None]] = {}

    def fetch(self, scope: str, source: Blob, keep: Collection[str] = ()) -> CachedFile:
        """Map the blob, and read `source` only if no process has stored it or is doing so.

        No blob whose hash is in `keep` is evicted for it. Raises CacheFullError.
        """
        if found := self.find(scope, source.ref):
            return found
        path = self._path(scope, source.ref)
        make_private_folder(self.folder)
        (self.folder / scope).mkdir(mode=0o700, exist_ok=True)
        last_used = _last_use(path)
        with locked(path + _USED, create=True):
            return self.find(scope, source.ref) or self._add(path, source, keep, last_used)

    def find(self, scope: str, ref: BlobRef) -> CachedFile | None:
        """Map the blob if it is there. It is hashed unless this process has seen it unchanged."""
        path = self._path(scope, ref)
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            status = os.fstat(descriptor)
            contents = map_file(descriptor, ref.size) if status.st_size == ref.size else None
        finally:
            os.close(descriptor)
        stamp = _stamp(status)
        checked_stamp, checksum = self._checked.get(path, (None, None))
        if contents is not None and stamp == checked_stamp:
            return self._use(CachedFile(path, ref, contents, stamp, checksum))
        if contents is not None and _matches(contents, ref):
            return self._use(CachedFile(path, ref, contents, stamp, self._checksum(contents)))
        self._discard(path)
        return None

    def is_intact(self, file: CachedFile, *, afresh: bool) -> bool:
        """Whether what was mapped still matches its hash. A damaged file is deleted.

        Unless `afresh`, it is hashed only if the file system or the checksum shows a change.
        """
        stamp = None
        with suppress(FileNotFoundError):
            stamp = _stamp(os.stat(file.path))  # noqa: PTH116
        if not afresh and stamp == file.stamp and self._checksum(file.contents) == file.checksum:
            return True
        # Reading a mapping beyond the end of its file would kill the process.
        if (stamp is None or stamp[0] == file.ref.size) and _matches(file.contents, file.ref):
            file.stamp = stamp
            return True
        self._discard(file.path)
        return False

    def _checksum(self, contents: Array) -> int | None:
        return quick_checksum(contents) if self._checksums else None

    def _path(self, scope: str, ref: BlobRef) -> str:
        """A string, since making a Path would be much of what a hit costs."""
        return f"{self.folder}/{scope}/{ref.sha256}"

    def _use(self, file: CachedFile) -> CachedFile:
        if len(self._checked) >= _REMEMBERED_FILES:
            del self._checked[next(iter(self._checked))]
        assert file.stamp
        self._checked[file.path] = file.stamp, file.checksum
        now = time.time_ns()  # The file system's own clock is too coarse to order hits.
        with suppress(OSError):
            os.utime(file.path + _USED, ns=(now, now))
        return file

    def _discard(self, path: str) -> None:
        logs.warning("cache.damaged", detail=f"{path} does not match its hash; it is fetched again")
        self._checked.pop(path, None)
        Path(path).unlink(missing_ok=True)

    def _add(
        self, path: str, source: Blob, keep: Collection[str], last_used: int | None
    ) -> CachedFile:
        partial, ref = Path(path + _PARTIAL), source.ref
        try:
            with partial.open("w+b") as file:
                with locked(self.folder / "lock", create=True):
                    self._make_room(ref.size, {*keep, partial.name}, last_used)
                    file.truncate(ref.size)  # Other processes now count it.
                file.writelines(source.chunks())
                file.flush()
                partial.rename(path)
                stamp, contents = _stamp(os.fstat(file.fileno())), map_file(file.fileno(), ref.size)
                return self._use(CachedFile(path, ref, contents, stamp, self._checksum(contents)))
        finally:
            partial.unlink(missing_ok=True)

    def _make_room(self, size: int, keep: Collection[str], last_used: int | None) -> None:
        sizes = _file_sizes(self.folder)
        over_limit = sum(sizes.values()) + size - self._limit
        needed = max(over_limit, size - spare_disk(self.folder))
        if needed <= 0:
            return
        uses = {
            path: _last_use(path.removesuffix(_PARTIAL)) or 0
            for path in sizes
            if path.rpartition("/")[2] not in keep
        }
        if sum(sizes[path] for path in uses) >= needed:
            for path in eviction_order(uses, last_used):
                needed -= sizes[path] if _evict(path) else 0
                if needed <= 0:
                    return
        raise CacheFullError(
            errno.ENOSPC,
            f"the arrays in use exceed the cache's {self._limit / 1e6:,.0f} MB; raise --cache-size"
            if over_limit > 0
            else f"the disk of {self.folder} is full; free space, or name another with --cache",
        )


def spare_disk(folder: Path) -> int:
    """How many more bytes may be written. A tenth of the disk, at most 2 GiB, stays free."""
    disk = shutil.disk_usage(folder)
    return disk.free - min(disk.total // 10, _MOST_LEFT_FREE)


def stored_bytes(folder: Path) -> int:
    return sum(_file_sizes(folder).values())


def make_private_folder(folder: Path) -> None:
    """Raises PermissionError for one that another user made, who could read and change it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise PermissionError(errno.EACCES, f"{folder} belongs to another user")


@contextmanager
def locked(path: str | Path, *, create: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a file's or a folder's lock. Raises BlockingIOError in place of waiting."""
    descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def _file_sizes(folder: Path) -> dict[str, int]:
    """The blobs, whole or on their way. A scope may be deleted at any moment."""
    sizes = {}
    for scope in folder.iterdir():
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(scope) as entries:
            for entry in entries:
                if not entry.name.endswith(_USED):
                    with suppress(FileNotFoundError):
                        sizes[entry.path] = entry.stat().st_size
    return sizes


def _evict(path: str) -> bool:
    """Delete a blob, or what a killed process left of one. A running download is left alone."""
    try:
        with locked(path.removesuffix(_PARTIAL) + _USED, create=True, wait=False):
            Path(path).unlink()
    except BlockingIOError:
        return False
    except FileNotFoundError:
        pass
    return True


def _last_use(path: str) -> int | None:
    try:
        return os.stat(path + _USED).st_mtime_ns  # noqa: PTH116
    except FileNotFoundError:
        return None


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _matches(contents: Array, ref: BlobRef) -> bool:
    return hashlib.sha256(contents.data).hexdigest() == ref.sha256
