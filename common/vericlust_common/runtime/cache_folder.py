"""A service's cache folder: where it lies, how large it may grow, and what is deleted from it."""

import fcntl
import os
import re
import shutil
import tempfile
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import msgspec
from redis import Redis

from vericlust_common import logs
from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential
from vericlust_common.storage.cache import locked, make_private_folder, stored_bytes

_TEMPORARY = "vericlust-cache-"
_SIZE = re.compile(r"(\d{1,20}(?:\.\d*)?|\.\d+) *(?:([kmgt])(i?)b?|(b))?", re.IGNORECASE)


class CacheSettings(msgspec.Struct, frozen=True):
    """A cache's folder, and the most bytes that it may hold."""

    folder: str
    limit: int
    temporary: bool

    @classmethod
    def choose(
        cls, credential: Credential, parent: Path | None = None, size: str | None = None
    ) -> Self:
        """By default a temporary folder, with half of the disk's room. Raises InputError."""
        limit = None if size is None else parse_size(size)
        if parent is None:
            # The slots make it when they first need it.
            temporary = Path(tempfile.gettempdir())
            folder, room = temporary / f"{_TEMPORARY}{keyspace.new_id()}", _free(temporary)
        else:
            # Only services of one login share blobs, since they may see and must delete the same.
            name = f"{credential.login.replace(':', '-')}-{credential.deployment_id}"
            folder = parent.expanduser().absolute() / name
            try:
                make_private_folder(folder)
                tempfile.TemporaryFile(dir=folder).close()
                room = _free(folder) + stored_bytes(folder)
            except OSError as error:
                raise InputError(f"cannot use {parent} as a cache: {error.strerror}") from error
        return cls(str(folder), room // 2 if limit is None else limit, temporary=parent is None)


def parse_size(text: str) -> int:
    """Bytes, from such as `500MB`, `20 GB`, `1.5GiB` or `20g`. Raises InputError."""
    match = _SIZE.fullmatch(text.strip())
    # A bare number may mean bytes or gigabytes.
    if not match or not (match[2] or match[4] or Decimal(match[1]) == 0):
        raise InputError(
            f"--cache-size {text[:40]!r} is not a size: write a number and a unit, such as 20GB"
        )
    power = " kmgt".index((match[2] or " ").lower())
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)


class CacheFolder:
    """The main process's care of the cache: it deletes what the owner no longer has a use for."""

    def __init__(self, settings: CacheSettings) -> None:
        self._path = Path(settings.folder)
        self._temporary = settings.temporary
        self._lock: int | None = None

    def remove_abandoned(self) -> None:
        """Delete the temporary caches of this user's services that were killed."""
        for folder in Path(tempfile.gettempdir()).glob(_TEMPORARY + "[0-9a-f]" * 16):
            with suppress(OSError):
                if folder.lstat().st_uid == os.geteuid():
                    with locked(folder, wait=False):
                        shutil.rmtree(folder)

    def sweep(self, redis: Redis, prefix: str = "") -> None:
        """Delete the blobs of ended jobs and removed datasets. Raises RedisError."""
        try:
            self._hold()
            scopes = [each.name for each in self._path.iterdir() if each.is_dir()]
        except OSError:
            return
        if not scopes:
            return
        answers: Any = redis.smismember(
            prefix + keyspace.LIVE_SCOPES, [keyspace.SCOPES_COMPLETE, *scopes]
        )
        complete, *live = answers
        for scope, is_live in zip(scopes, live, strict=True):
            if complete and not is_live:
                shutil.rmtree(self._path / scope, ignore_errors=True)
                logs.info("cache.deleted", scope=scope)

    def close(self) -> None:
        if self._temporary:
            shutil.rmtree(self._path, ignore_errors=True)

    def _hold(self) -> None:
        """Show other services that a temporary folder is not abandoned. It may have been remade."""
        if self._temporary:
            previous, self._lock = self._lock, os.open(self._path, os.O_RDONLY)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            finally:
                if previous is not None:
                    os.close(previous)


def _free(folder: Path) -> int:
    return shutil.disk_usage(folder).free
