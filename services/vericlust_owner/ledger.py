"""The owner's SQLite record of parties, jobs, attempts and events. One thread uses it."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec.msgpack import decode, encode

from vericlust_common import keyspace
from vericlust_common.errors import InputError
from vericlust_common.kinds import Kind
from vericlust_common.messages import Party
from vericlust_common.receipts import Verdict
from vericlust_common.records import Attempt, AttemptState, Event, JobState, JobStatus, PoolState
from vericlust_owner.entries import Ending, Inputs, JobEntry, PartyEntry, Submission

LEDGER_FORMAT = 1
_SCHEMA = Path(__file__).with_name("schema.sql")
_JOB = "SELECT submission, state, ended, ending FROM jobs"


class Ledger:
    """Changes last only once `commit` has been called."""

    def __init__(self, path: Path | None = None) -> None:
        """With no path the ledger is in memory. Raises InputError for a file it cannot use."""
        try:
            self._db = sqlite3.connect(path or ":memory:")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot open the ledger {path}: {error}") from error
        if version > LEDGER_FORMAT:
            raise InputError(f"the ledger {path} has format {version}; upgrade vericlust")
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            " PRAGMA secure_delete = ON;"
        )
        if version == 0:
            self._db.executescript(
                f"BEGIN; {_SCHEMA.read_text()} PRAGMA user_version = {LEDGER_FORMAT}; COMMIT;"
            )
        self._parties: dict[str, PartyEntry] | None = None

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    # Parties

    def parties(self) -> dict[str, PartyEntry]:
        """By login, in the order in which they joined."""
        if self._parties is None:
            rows = self._db.execute("SELECT * FROM parties ORDER BY rowid")
            self._parties = {
                login: PartyEntry(decode(party, type=Party), PoolState(state), *record)
                for login, party, state, *record in rows
            }
        return self._parties

    def active_pools(self) -> list[str]:
        return [
            entry.party.name
            for entry in self.parties().values()
            if entry.party.role == "pool" and entry.state is PoolState.ACTIVE
        ]

    def put_party(self, party: Party) -> None:
        login = keyspace.login(party.role, party.name)
        self._change_party(
            "REPLACE INTO parties (login, party) VALUES (?, ?)", login, encode(party)
        )

    def set_party_state(self, login: str, state: PoolState, reason: str) -> None:
        self._change_party(
            "UPDATE parties SET state = ?, reason = ? WHERE login = ?", state, reason, login
        )

    def count_attempt(self, login: str, state: AttemptState) -> None:
        self._change_party(
            "UPDATE parties SET accepted = accepted + ?, rejected = rejected + ?, lost = lost + ?"
            " WHERE login = ?",
            state is AttemptState.ACCEPTED,
            state is AttemptState.REJECTED,
            state is AttemptState.LOST,
            login,
        )

    def _change_party(self, statement: str, *values: object) -> None:
        self._db.execute(statement, values)
        self._parties = None

    # Jobs

    def add_job(self, new: Submission, inputs: Inputs) -> None:
        deadline = new.options.deadline and new.time + new.options.deadline
        self._db.execute(
            "INSERT INTO jobs (id, client, kind, idempotency_key, deadline, submission)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (new.job, new.client, new.kind, new.options.idempotency_key, deadline, encode(new)),
        )
        self._db.execute("INSERT INTO inputs VALUES (?, ?)", (new.job, encode(inputs)))

    def inputs(self, job: str) -> Inputs:
        (inputs,) = self._db.execute("SELECT inputs FROM inputs WHERE job = ?", (job,)).fetchone()
        return decode(inputs, type=Inputs)

    def set_job_state(self, job: str, state: JobState) -> None:
        self._db.execute("UPDATE jobs SET state = ? WHERE id = ?", (state, job))

    def end_job(self, job: str, state: JobState, ending: Ending) -> None:
        self._db.execute(
            "UPDATE jobs SET state = ?, ended = ?, ending = ? WHERE id = ?",
            (state, time.time(), encode(ending), job),
        )
        self._db.execute("DELETE FROM inputs WHERE job = ?", (job,))

    def job(self, job: str) -> JobEntry | None:
        return next(self._jobs("WHERE id = ?", job), None)

    def job_by_key(self, client: str, key: str | None) -> JobEntry | None:
        if key is None:
            return None
        return next(self._jobs("WHERE client = ? AND idempotency_key = ?", client, key), None)

    def in_state(self, state: JobState, kind: Kind) -> Iterator[JobEntry]:
        """Oldest first. Read lazily, so finish with it before changing a job."""
        return self._jobs("WHERE state = ? AND kind = ? ORDER BY position", state, kind)

    def overdue(self) -> list[JobEntry]:
        return list(self._jobs("WHERE ended IS NULL AND deadline <= ?", time.time()))

    def page(
        self, client: str | None, state: JobState | None, before: str, size: int
    ) -> list[JobEntry]:
        return list(
            self._jobs(
                "WHERE client = coalesce(?, client) AND state = coalesce(?, state)"
                " AND position < coalesce((SELECT position FROM jobs WHERE id = ?), 1 << 62)"
                " ORDER BY position DESC LIMIT ?",
                *(client, state, before, size),
            )
        )

    def count_jobs(self, state: JobState) -> int:
        query = "SELECT count(*) FROM jobs WHERE state = ?"
        return int(self._db.execute(query, (state,)).fetchone()[0])

    def holds_at_least(self, count: int, state: JobState) -> bool:
        """Counts only when the table is that long, so that submitting stays cheap."""
        (bound,) = self._db.execute("SELECT coalesce(max(position), 0) FROM jobs").fetchone()
        return bound >= count and self.count_jobs(state) >= count

    def prune(self, ended_before: float) -> list[str]:
        """Forget old jobs with their attempts and events, and return their ids."""
        rows = self._db.execute("DELETE FROM jobs WHERE ended <= ? RETURNING id", (ended_before,))
        return [job for (job,) in rows]

    def _jobs(self, condition: str, *values: object) -> Iterator[JobEntry]:
        with closing(self._db.execute(f"{_JOB} {condition}", values)) as rows:
            for submission, state, ended, ending in rows:
                yield JobEntry(
                    decode(submission, type=Submission),
                    JobState(state),
                    ended,
                    decode(ending, type=Ending) if ending else Ending(),
                )

    def status(self, entry: JobEntry) -> JobStatus:
        submission = entry.submission
        return JobStatus(
            job=submission.job,
            kind=submission.kind,
            client=submission.client,
            state=entry.state,
            reason=entry.ending.reason,
            rows=submission.request.blobs["rows"].shape[0],
            submitted=submission.time,
            ended=entry.ended,
            attempts=self.attempts(submission.job),
        )

    # Attempts

    def put_attempt(self, job: str, attempt: Attempt, verdicts: Sequence[Verdict] = ()) -> None:
        self._db.execute(
            "REPLACE INTO attempts VALUES (?, ?, ?, ?)",
            (job, attempt.number, encode(attempt), encode(verdicts)),
        )

    def attempts(self, job: str) -> list[Attempt]:
        query = "SELECT attempt FROM attempts WHERE job = ? ORDER BY number"
        return [decode(attempt, type=Attempt) for (attempt,) in self._db.execute(query, (job,))]

    def verdicts(self, job: str) -> list[Verdict]:
        query = "SELECT verdicts FROM attempts WHERE job = ? ORDER BY number"
        rows = self._db.execute(query, (job,))
        return [each for (verdicts,) in rows for each in decode(verdicts, type=list[Verdict])]

    # Events

    def add_event(self, event: Event) -> Event:
        """Return the event with its number and time."""
        event = msgspec.structs.replace(event, time=event.time or time.time())
        row = self._db.execute(
            "INSERT INTO events (job, event) VALUES (?, ?)", (event.job or None, encode(event))
        )
        return msgspec.structs.replace(event, number=row.lastrowid)

    def events(self, after: int, limit: int, job: str = "") -> list[Event]:
        rows = self._db.execute(
            f"SELECT number, event FROM events WHERE number > :after {job and 'AND job = :job'}"
            " ORDER BY number LIMIT :limit",
            {"after": after, "limit": limit, "job": job},
        )
        return [
            msgspec.structs.replace(decode(event, type=Event), number=number)
            for number, event in rows
        ]

    def last_event_number(self) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"
        return int(self._db.execute(query).fetchone()[0])

    # Operators' requests

    def recall_request(self, request: str) -> int | None:
        row = self._db.execute("SELECT changed FROM requests WHERE id = ?", (request,)).fetchone()
        return row[0] if row else None

    def remember_request(self, request: str, changed: int, seconds: float) -> None:
        now = time.time()
        self._db.execute("DELETE FROM requests WHERE time < ?", (now - seconds,))
        self._db.execute("INSERT INTO requests VALUES (?, ?, ?)", (request, now, changed))
