"""Reads a ledger's file without changing it, to check it or to copy it."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.payloads import WirePayload, decode
from vericlust_common.protocol.records import ClientTerms, DatasetStatus, PoolState, PoolTerms
from vericlust_common.shards import named_shards
from vericlust_owner.ledger.database import migrate, naming_full_disk, read_format
from vericlust_owner.ledger.entries import (
    DatasetContents,
    Ending,
    Inputs,
    PartyEntry,
    Submission,
    decode_private,
)
from vericlust_owner.ledger.tokens import TokenEntry
from vericlust_owner.ledger.webhooks import Webhook

_SCHEMA = "SELECT type, name FROM sqlite_master"


class DamagedLedgerError(InputError):
    """A ledger is missing, empty or damaged."""


class Snapshot:
    """A ledger of any known format, as it was at one moment. The owner may go on writing."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path
        connection.executescript("PRAGMA trusted_schema = OFF; BEGIN;")
        self.format = read_format(connection, path)  # The first read fixes the moment.
        if self.format < 1:
            raise DamagedLedgerError(f"the ledger {path} is empty")

    def check(self, *, thorough: bool = False) -> None:
        """Raises DamagedLedgerError. `thorough` is for a file that came from elsewhere."""
        with closing(sqlite3.connect(":memory:")) as model:
            migrate(model, 0, self.format)
            expected = set(model.execute(_SCHEMA))
        found = set(self._connection.execute(_SCHEMA))
        if missing := expected - found:
            raise _damaged(self._path, "it lacks the {} {}".format(*min(missing)))
        if thorough and any(kind == "trigger" for kind, _ in found - expected):
            raise _damaged(self._path, "it holds a trigger, which vericlust never writes")
        pragma = "integrity_check" if thorough else "quick_check"
        (finding,) = self._connection.execute(f"PRAGMA {pragma}(1)").fetchone()
        if finding != "ok":
            raise _damaged(self._path, " ".join(finding.split()))
        if thorough:
            self._check_rows()

    def count_jobs(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM jobs").fetchone()[0])

    def has_studies(self) -> bool:
        return self.format >= 7 and bool(
            self._connection.execute("SELECT 1 FROM studies").fetchone()
        )

    def parties(self) -> list[PartyEntry]:
        query = "SELECT party, state, reason, accepted, rejected, lost FROM parties ORDER BY rowid"
        return [
            PartyEntry(decode(party, Party), PoolState(state), *record)
            for party, state, *record in self._connection.execute(query)
        ]

    def receipts(self) -> Iterator[bytes]:
        """Newest first."""
        query = "SELECT ending FROM jobs WHERE ending IS NOT NULL ORDER BY position DESC"
        for (stored,) in self._connection.execute(query):
            if receipt := decode_private(stored, Ending).receipt:
                yield receipt

    def size(self) -> int:
        """The length in bytes of a copy."""
        query = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
        return int(self._connection.execute(query).fetchone()[0])

    def arrays(self) -> Iterator[tuple[str, str]]:
        """The folder and the SHA-256 of each array that the ledger expects to find in a file."""
        for folder, payload in self._payloads():
            if payload:
                yield from ((folder, ref.sha256) for ref in payload.large_refs)

    def copy_to(self, path: Path) -> None:
        """Write the snapshot as one new file."""
        with closing(sqlite3.connect(path)) as copy:
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
            self._connection.backup(copy)

    def _payloads(self) -> Iterator[tuple[str, WirePayload | None]]:
        read = self._connection.execute
        for job, stored in read("SELECT job, inputs FROM inputs"):
            inputs = decode_private(stored, Inputs)
            blobs = inputs.admitted.blobs
            shards = named_shards(blobs) if inputs.dataset else {}
            own = {name: ref for name, ref in blobs.items() if name not in shards}
            for each in replace(inputs.admitted, blobs=own), inputs.attachment:
                yield f"jobs/{job}", each
        for job, stored in read("SELECT id, ending FROM jobs WHERE ending IS NOT NULL"):
            ending = decode_private(stored, Ending)
            yield from ((f"jobs/{job}", each) for each in (ending.result, ending.attachment))
        if self.format >= 2:
            for job, stored in read("SELECT job, checkpoint FROM checkpoints"):
                yield f"jobs/{job}", decode_private(stored, WirePayload)
        if self.format >= 3:
            for dataset, status, stored in read("SELECT id, status, contents FROM datasets"):
                # The owner makes and deletes a folder by this name.
                if not dataset.isalnum() or decode(status, DatasetStatus).id != dataset:
                    raise _damaged(self._path, f"{dataset[:80]!r} is not a dataset's id")
                contents = decode_private(stored, DatasetContents)
                for each in contents.rows, contents.attachment:
                    yield f"datasets/{dataset}", each
        if self.format >= 7:
            uploads = (
                "SELECT folder, keys FROM studies UNION ALL SELECT folder, rows FROM contributions"
            )
            for folder, stored in read(uploads):
                if not folder.isalnum():  # As for a dataset.
                    raise _damaged(self._path, f"{folder[:80]!r} is not a study's folder")
                yield f"studies/{folder}", decode(stored, WirePayload)

    def _check_rows(self) -> None:
        for _ in self._payloads():
            pass  # Reading them is the check.
        read = self._connection.execute
        if read("PRAGMA foreign_key_check").fetchone():
            raise _damaged(self._path, "a row belongs to a job that is not there")
        for (party,) in read("SELECT party FROM parties"):
            decode(party, Party)
        if self.format >= 5:
            for login, terms in read("SELECT login, terms FROM terms"):
                decode(terms, PoolTerms if login.startswith("pool:") else ClientTerms)
        if self.format >= 6:
            for (token,) in read("SELECT token FROM tokens"):
                decode(token, TokenEntry)
            for (webhook,) in read("SELECT webhook FROM webhooks"):
                decode(webhook, Webhook)
        for job, submission in read("SELECT id, submission FROM jobs"):
            # The owner makes and deletes a folder by this name.
            if not re.fullmatch(r"[\w-]+", job) or decode(submission, Submission).job != job:
                raise _damaged(self._path, f"{job[:80]!r} is not a job's id")


@contextmanager
def snapshot(path: Path) -> Iterator[Snapshot]:
    """Raises DamagedLedgerError, DiskFullError, or InputError if the file cannot be read."""
    try:
        # SQLite would take an empty file for a new database, and delete the log beside it.
        if path.stat().st_size == 0:
            raise DamagedLedgerError(f"the ledger {path} is empty")
    except FileNotFoundError as error:
        raise DamagedLedgerError(f"the ledger {path} is missing") from error
    address = f"{path.absolute().as_uri()}?mode=ro"
    try:
        with naming_full_disk(), closing(sqlite3.connect(address, uri=True)) as connection:
            yield Snapshot(connection, path)
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise _damaged(path, error) from error
        raise InputError(f"cannot read the ledger {path}: {error}") from error
    except (MalformedError, UnicodeDecodeError, TypeError) as error:  # A column of the wrong type.
        raise _damaged(path, error) from error


def _damaged(path: Path, cause: object) -> DamagedLedgerError:
    return DamagedLedgerError(f"the ledger {path} is damaged ({cause})")
