"""The ledger's SQLite connection: migrations, transactions, and the space that it uses.

Nothing here or in the queries may need a SQLite later than 3.34, which RHEL 9 has.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from vericlust_common.errors import InputError, UnfinishedError

MIGRATIONS = [path.read_text() for path in sorted(Path(__file__).parent.glob("migrations/*.sql"))]
"""Script N, counted from 1, turns format N - 1 into format N. Never edit a released one."""
LEDGER_FORMAT = len(MIGRATIONS)
PAGE_BYTES = 4096

# SQLite says FULL only for ENOSPC in a write. A quota, or no room for its index file, differs.
_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_INCREMENTAL_VACUUM = 2
_VACUUM_STEP_PAGES = 64
_BUSY_MILLISECONDS = 5000
_template_lock = threading.Lock()


class DiskFullError(UnfinishedError):
    """The owner's disk has no room for a write."""


@contextmanager
def naming_full_disk() -> Iterator[None]:
    """Turn SQLite's errors for a full disk into DiskFullError."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in _NO_SPACE:
            raise
        raise DiskFullError(
            f"the owner's disk is full (SQLite: {error}); free space, or run `vericlust prune`"
        ) from error


def read_format(connection: sqlite3.Connection, name: object) -> int:
    """The ledger's format, or 0 for an empty one. Raises InputError for a later release's."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > LEDGER_FORMAT:
        raise InputError(
            f"the ledger {name} has format {version}, and this release reads up to "
            f"{LEDGER_FORMAT}; upgrade vericlust"
        )
    return version


def migrate(connection: sqlite3.Connection, start: int, end: int = LEDGER_FORMAT) -> None:
    """Bring a ledger from format `start` to `end`, with one transaction for each step."""
    for number, script in enumerate(MIGRATIONS[start:end], start + 1):
        with connection:
            connection.executescript(f"BEGIN;\n{script}\nPRAGMA user_version = {number};")


class Database:
    """A connection to a ledger of the current format. One thread uses it.

    On a full disk SQLite may undo one statement or the whole transaction. So after a
    DiskFullError every write and commit raises it again, until `rollback`: a caller that
    caught the first error cannot go on to commit half of a change.
    """

    def __init__(self, path: Path | None) -> None:
        self._failure: DiskFullError | None = None
        try:
            with naming_full_disk():
                self._connection = _open_file(path) if path else _open_in_memory()
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot open the ledger {path}: {error}") from error
        self._connection.execute("PRAGMA foreign_keys = ON")

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.OperationalError:
            # A read can write, when it pushes changed pages out of SQLite's cache.
            with self._remembering_failure():
                raise

    def read_one(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        rows = self.read(query, *values)
        return rows[0][0] if rows else None

    def read_lazily(self, query: str, *values: object) -> Iterator[Any]:
        try:
            with closing(self._connection.execute(query, values)) as rows:
                yield from rows
        except sqlite3.OperationalError:
            with self._remembering_failure():
                raise

    def write(self, statement: str, *values: object) -> int:
        """Returns the rowid of the last row that was inserted."""
        self._refuse_after_failure()
        try:
            return self._connection.execute(statement, values).lastrowid or 0
        except sqlite3.OperationalError:
            with self._remembering_failure():
                raise

    def commit(self) -> None:
        self._refuse_after_failure()
        with self._remembering_failure():
            self._connection.commit()

    def rollback(self) -> None:
        self._connection.rollback()
        self._failure = None

    def close(self) -> None:
        self._connection.close()

    def empty_log(self) -> bool:
        """Move the write-ahead log into the ledger and cut it to nothing, without waiting.

        Returns False if a reader or an open transaction is in the way.
        """
        if self._connection.in_transaction:
            return False
        with naming_full_disk():
            return _empty_log(self._connection)

    def shrink(self) -> None:
        """Give unused pages back to the file system, a few at a time. Call it after a commit."""
        self.empty_log()
        if self.read_one("PRAGMA auto_vacuum") != _INCREMENTAL_VACUUM:
            return
        while self.read_one("PRAGMA freelist_count"):
            with naming_full_disk():
                # `execute` would stop after the first page.
                self._connection.executescript(f"PRAGMA incremental_vacuum({_VACUUM_STEP_PAGES})")
            self.empty_log()

    def _refuse_after_failure(self) -> None:
        if self._failure:
            raise DiskFullError(*self._failure.args)

    @contextmanager
    def _remembering_failure(self) -> Iterator[None]:
        try:
            with naming_full_disk():
                yield
        except DiskFullError as error:
            self._failure = DiskFullError(*error.args)
            raise


def _open_file(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_BUSY_MILLISECONDS / 1000)
    try:
        version = read_format(connection, path)
        if version == 0:
            connection.executescript(
                f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = {_INCREMENTAL_VACUUM};"
            )
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        )
        migrate(connection, version)
        # A file from format 1 can shrink only after one rewrite, which no transaction can hold.
        # Without room for that, it reuses its free pages, and the next start tries again.
        if connection.execute("PRAGMA auto_vacuum").fetchone()[0] != _INCREMENTAL_VACUUM:
            with suppress(DiskFullError), naming_full_disk():
                connection.executescript(f"PRAGMA auto_vacuum = {_INCREMENTAL_VACUUM}; VACUUM;")
        with suppress(DiskFullError), naming_full_disk():
            _empty_log(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _open_in_memory() -> sqlite3.Connection:
    """Every embedded job makes one, and a copy is quicker than running the migrations."""
    connection = sqlite3.connect(":memory:")
    with _template_lock:
        _template().backup(connection)
    return connection


@cache
def _template() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    migrate(connection, 0)
    return connection


def _empty_log(connection: sqlite3.Connection) -> bool:
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_LOCKED:  # One of our own reads is unfinished.
            raise
        return False
    finally:
        connection.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
    return not busy
