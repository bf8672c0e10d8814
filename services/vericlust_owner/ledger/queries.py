"""Everything that the owner reads from and writes to its ledger."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec.msgpack import decode, encode

from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.payloads import WirePayload
from vericlust_common.protocol.records import (
    Attempt,
    AttemptState,
    JobState,
    JobStatus,
    PoolState,
    Progress,
)
from vericlust_common.protocol.verdicts import Verdict
from vericlust_owner.ledger.database import Database
from vericlust_owner.ledger.datasets import DatasetQueries
from vericlust_owner.ledger.entries import (
    Ending,
    Inputs,
    JobEntry,
    PartyEntry,
    Submission,
    decode_private,
    encode_private,
)
from vericlust_owner.ledger.pruning import prune_batch
from vericlust_owner.ledger.recent import RecentQueries
from vericlust_owner.ledger.studies import StudyQueries
from vericlust_owner.ledger.tokens import TokenQueries
from vericlust_owner.ledger.usage import UsageQueries
from vericlust_owner.ledger.webhooks import WebhookQueries

_JOB = "SELECT submission, state, ended, ending FROM jobs"


class Ledger(
    DatasetQueries, StudyQueries, UsageQueries, TokenQueries, WebhookQueries, RecentQueries
):
    """Parties, jobs, attempts and events. One thread uses it, and changes last once committed.

    A write or a commit raises DiskFullError on a full disk, and then again until `rollback`.
    """

    def __init__(self, path: Path | None = None) -> None:
        """Open, migrate or make the file. With no path the ledger is in memory.

        Raises InputError for a file that it cannot use.
        """
        self._db = Database(path)
        self._parties: dict[str, PartyEntry] | None = None
        self._stored: dict[str, int] = {}
        """The bytes of each client that `stored_bytes` was asked about."""
        self._webhooks = None
        self._forget_usage_caches()

    def commit(self) -> None:
        self._write_usage()
        self._db.commit()

    def rollback(self) -> None:
        """Drop every change since the last commit."""
        self._db.rollback()
        self._stored.clear()
        self._forget_usage_caches()
        self._parties = self._webhooks = None

    def scrub(self) -> bool:
        """Remove deleted rows from the write-ahead log too. Call it after a commit.

        It never waits. False means that a reader, such as a backup, was in the way: call again.
        """
        return self._db.empty_log()

    def close(self) -> None:
        self._db.close()

    # Parties

    def parties(self) -> dict[str, PartyEntry]:
        """By login, in the order in which they joined."""
        if self._parties is None:
            rows = self._db.read("SELECT * FROM parties ORDER BY rowid")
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
        self._change_party(
            "REPLACE INTO parties (login, party) VALUES (?, ?)", party.login, encode(party)
        )

    def set_party_state(self, login: str, state: PoolState, reason: str) -> None:
        self._change_party(
            "UPDATE parties SET state = ?, reason = ? WHERE login = ?", state, reason, login
        )

    def count_attempt(self, login: str, state: AttemptState) -> None:
        if state not in (AttemptState.ACCEPTED, AttemptState.REJECTED, AttemptState.LOST):
            return
        self._db.write(f"UPDATE parties SET {state} = {state} + 1 WHERE login = ?", login)
        # This happens for each job, so do not read up to a thousand parties again.
        if self._parties and (entry := self._parties.get(login)):
            self._parties[login] = replace(entry, **{state: getattr(entry, state) + 1})

    def _change_party(self, statement: str, *values: object) -> None:
        self._db.write(statement, *values)
        self._parties = None

    # Jobs

    def add_job(self, new: Submission, inputs: Inputs) -> None:
        size = inputs.size
        deadline = new.options.deadline and new.time + new.options.deadline
        self._db.write(
            "INSERT INTO jobs (id, client, kind, idempotency_key, deadline, submission, stored)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(new.job, new.client, new.kind, new.options.idempotency_key, deadline, encode(new)),
            size,
        )
        if new.client in self._stored:
            self._stored[new.client] += size
        self._db.write(
            "INSERT INTO inputs VALUES (?, ?, ?)",
            new.job,
            encode_private(inputs),
            inputs.dataset or None,
        )

    def inputs(self, job: str) -> Inputs:
        stored = self._db.read_one("SELECT inputs FROM inputs WHERE job = ?", job)
        return decode_private(stored, Inputs)

    def set_inputs(self, job: str, inputs: Inputs) -> None:
        """Replace an open job's inputs. A job that has ended is left without any."""
        self._db.write("UPDATE inputs SET inputs = ? WHERE job = ?", encode_private(inputs), job)

    def put_checkpoint(
        self, job: str, checkpoint: WirePayload, progress: Progress | None = None
    ) -> None:
        """Replace an open job's checkpoint. A job that has ended is left without one."""
        self._db.write(
            "REPLACE INTO checkpoints SELECT id, ?, ? FROM jobs WHERE id = ? AND ended IS NULL",
            *(encode_private(checkpoint), encode(progress), job),
        )

    def checkpoint(self, job: str) -> WirePayload | None:
        stored = self._db.read_one("SELECT checkpoint FROM checkpoints WHERE job = ?", job)
        return None if stored is None else decode_private(stored, WirePayload)

    def set_job_state(self, job: str, state: JobState) -> None:
        self._db.write("UPDATE jobs SET state = ? WHERE id = ?", state, job)

    def end_job(self, job: str, state: JobState, ending: Ending) -> None:
        size = ending.size
        if self._stored:
            for client, before in self._db.read(
                "SELECT client, stored FROM jobs WHERE id = ?", job
            ):
                if client in self._stored:
                    self._stored[client] += size - before
        self._db.write(
            "UPDATE jobs SET state = ?, ended = ?, ending = ?, stored = ? WHERE id = ?",
            *(state, time.time(), encode_private(ending), size, job),
        )
        self._db.write("DELETE FROM inputs WHERE job = ?", job)
        self._db.write("DELETE FROM checkpoints WHERE job = ?", job)

    def close_studies(self) -> None:
        """Refuse all new questions, since this ledger may be older than answers that were given.

        An open question fails too: answered again, it would show the same sums under other noise.
        """
        self._db.write("UPDATE studies SET closed = 1")
        reason = "its study was closed by a restore"
        query = "SELECT job FROM questions JOIN jobs ON id = job WHERE ended IS NULL"
        for (job,) in self._db.read(query):
            for attempt in self.attempts(job)[-1:]:
                if attempt.state is AttemptState.RUNNING:
                    ended = {
                        "state": AttemptState.INTERRUPTED,
                        "reason": reason,
                        "ended": time.time(),
                    }
                    self.put_attempt(job, msgspec.structs.replace(attempt, **ended))
            self.end_job(job, JobState.FAILED, Ending(reason=reason))
            self.add_event(Event(action=Action.JOB_FAILED, job=job, detail=reason))

    def job(self, job: str) -> JobEntry | None:
        return next(self._jobs("WHERE id = ?", job), None)

    def submission(self, job: str) -> Submission:
        stored = self._db.read_one("SELECT submission FROM jobs WHERE id = ?", job)
        return decode(stored, type=Submission)

    def job_by_key(self, client: str, key: str | None) -> JobEntry | None:
        if key is None:
            return None
        return next(self._jobs("WHERE client = ? AND idempotency_key = ?", client, key), None)

    def open_jobs(self) -> Iterator[JobEntry]:
        """Queued and running jobs of every kind, oldest first. Finish with it before any change."""
        positions = "SELECT position FROM jobs WHERE state IN (?, ?)"
        return self._jobs(
            f"WHERE position IN ({positions}) ORDER BY position", JobState.QUEUED, JobState.RUNNING
        )

    def page(
        self, client: str | None, state: JobState | None, before: str, size: int
    ) -> list[JobEntry]:
        """Newest first. A `before` that is another client's job counts as unknown."""
        wanted = {"client": client, "state": state}
        given = {column: value for column, value in wanted.items() if value is not None}
        start = "SELECT position FROM jobs WHERE id = ? AND client = coalesce(?, client)"
        conditions = "".join(f" AND {column} = ?" for column in given)
        return list(
            self._jobs(
                f"WHERE position < coalesce(({start}), 1 << 62){conditions}"
                " ORDER BY position DESC LIMIT ?",
                *(before, client, *given.values(), size),
            )
        )

    def stored_bytes(self, client: str) -> int:
        """The bytes of a client's datasets, studies, open jobs' inputs and results."""
        if client not in self._stored:
            older = "SELECT id FROM jobs WHERE client = ? AND stored IS NULL"
            for (job,) in self._db.read(older, client):
                entry = self.job(job)
                size = entry.ending.size if entry and entry.ended else self.inputs(job).size
                self._db.write("UPDATE jobs SET stored = ? WHERE id = ?", size, job)
            jobs = self._db.read_one("SELECT total(stored) FROM jobs WHERE client = ?", client)
            self._stored[client] = int(jobs) + self.dataset_bytes(client) + self.study_bytes(client)
        return self._stored[client]

    def prune(self, ended_before: float) -> list[str]:
        """Forget old jobs with their attempts and events, and return their ids. This commits."""
        jobs: list[str] = []
        while batch := self.prune_batch(ended_before):
            jobs += batch
        return jobs

    def prune_batch(self, ended_before: float) -> list[str]:
        """Commit, then prune a few jobs and commit that. Call it until it returns no ids.

        After a DiskFullError no job is gone whose id was not returned.
        """
        self.commit()
        self._stored.clear()
        return prune_batch(self._db, ended_before)

    def _jobs(self, condition: str, *values: object) -> Iterator[JobEntry]:
        for submission, state, ended, ending in self._db.read_lazily(
            f"{_JOB} {condition}", *values
        ):
            yield JobEntry(
                decode(submission, type=Submission),
                JobState(state),
                ended,
                decode_private(ending, Ending) if ending else Ending(),
            )

    def status(self, entry: JobEntry) -> JobStatus:
        submission = entry.submission
        attempts = self.attempts(submission.job)
        return JobStatus(
            job=submission.job,
            kind=submission.kind,
            client=submission.client,
            state=entry.state,
            reason=entry.ending.reason,
            rows=submission.row_count,
            submitted=submission.time,
            ended=entry.ended,
            attempts=attempts,
            progress=self._progress(submission.job) if attempts and not entry.ended else None,
            name=submission.options.name,
            priority=submission.options.priority,
            placement=submission.options.placement & submission.inherited,
        )

    def _progress(self, job: str) -> Progress | None:
        stored = self._db.read_one("SELECT progress FROM checkpoints WHERE job = ?", job)
        progress: Progress | None = stored and decode(stored, type=Progress | None)
        return progress

    # Attempts

    def put_attempt(self, job: str, attempt: Attempt, verdicts: Sequence[Verdict] = ()) -> None:
        self._db.write(
            "REPLACE INTO attempts VALUES (?, ?, ?, ?)",
            *(job, attempt.number, encode(attempt), encode(verdicts)),
        )

    def attempts(self, job: str) -> list[Attempt]:
        query = "SELECT attempt FROM attempts WHERE job = ? ORDER BY number"
        return [decode(attempt, type=Attempt) for (attempt,) in self._db.read(query, job)]

    def verdicts(self, job: str) -> list[Verdict]:
        query = "SELECT verdicts FROM attempts WHERE job = ? ORDER BY number"
        rows = self._db.read(query, job)
        return [each for (verdicts,) in rows for each in decode(verdicts, type=list[Verdict])]

    # Events

    def add_event(self, event: Event) -> Event:
        """Return the event with its number and time."""
        event = msgspec.structs.replace(event, time=event.time or time.time())
        number = self._db.write(
            "INSERT INTO events (job, client, event)"
            " VALUES (?, (SELECT client FROM jobs WHERE id = ?), ?)",
            *(event.job or None, event.job, encode(event)),
        )
        return msgspec.structs.replace(event, number=number)

    def events(
        self, after: int, limit: int, job: str = "", client: str | None = None
    ) -> list[Event]:
        """Events in order: all, or only those of one job, or of one client's jobs."""
        return [event for event, _ in self._events(after, limit, job=job or None, client=client)]

    def events_with_clients(self, after: int, limit: int) -> list[tuple[Event, str | None]]:
        """Each event with the client that submitted its job, or None if it is about no job."""
        return self._events(after, limit)

    def _events(
        self, after: int, limit: int, **columns: str | None
    ) -> list[tuple[Event, str | None]]:
        wanted = {column: value for column, value in columns.items() if value is not None}
        # Without statistics SQLite might walk all of a client's events to find one job's.
        index = "INDEXED BY events_by_job" if "job" in wanted else ""
        conditions = "".join(f" AND {column} = ?" for column in wanted)
        rows = self._db.read(
            f"SELECT number, event, client FROM events {index}"
            f" WHERE number > ?{conditions} ORDER BY number LIMIT ?",
            *(after, *wanted.values(), limit),
        )
        return [
            (msgspec.structs.replace(decode(event, type=Event), number=number), client)
            for number, event, client in rows
        ]

    def latest_event(self, client: str | None) -> int:
        """The number of the last event, or of the last of one client's jobs, or 0."""
        if client is None:
            return self.last_event_number()
        return self._db.read_one("SELECT max(number) FROM events WHERE client = ?", client) or 0

    def last_event_number(self) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"
        return int(self._db.read_one(query))

    # Operators' requests

    def recall_request(self, request: str) -> int | None:
        rows = self._db.read("SELECT changed FROM requests WHERE id = ?", request)
        return rows[0][0] if rows else None

    def remember_request(self, request: str, changed: int, seconds: float) -> None:
        now = time.time()
        self._db.write("DELETE FROM requests WHERE time < ?", now - seconds)
        self._db.write("INSERT INTO requests VALUES (?, ?, ?)", request, now, changed)
