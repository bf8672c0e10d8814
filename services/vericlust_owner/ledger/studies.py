"""The ledger's queries about studies: their keys, their contributions, and their budgets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.msgpack import encode

from vericlust_common.protocol.payloads import WirePayload, decode
from vericlust_common.protocol.records import JobState
from vericlust_common.study.terms import Terms
from vericlust_owner.ledger.database import Database


class Upload(NamedTuple):
    """A study's keys or a site's blocks, and the folder that holds them."""

    folder: str
    payload: WirePayload


class Charge(NamedTuple):
    """A question's share of the budget, and the job that answers it."""

    share: int
    job: str
    state: JobState

    @property
    def stands(self) -> bool:
        """False once the job has ended without an answer, which told the analyst nothing."""
        return self.state is JobState.ACCEPTED or not self.state.final


@dataclass(frozen=True)
class StudyEntry:
    """A study as it stands now."""

    terms: Terms
    created: float
    keys: Upload
    closed: bool
    contributions: dict[str, Upload]
    """By site, in the order of their names."""
    charges: list[Charge]
    """In the order of the questions."""

    @property
    def spent(self) -> int:
        return sum(each.share for each in self.charges if each.stands)

    @property
    def uploads(self) -> list[Upload]:
        return [self.keys, *self.contributions.values()]


class StudyQueries:
    """The part of the `Ledger` that knows the studies."""

    _db: Database
    _stored: dict[str, int]

    def add_study(self, terms: Terms, created: float, keys: Upload) -> None:
        self._stored.pop(terms.analyst, None)
        self._db.write(
            "INSERT INTO studies VALUES (?, ?, ?, ?, ?, ?, ?, 0)",
            *(terms.id, terms.analyst, terms.name, terms.to_json(), created),
            *(keys.folder, encode(keys.payload)),
        )

    def remove_study(self, study: str) -> None:
        self._db.write("DELETE FROM studies WHERE id = ?", study)
        self._stored.clear()

    def add_contribution(self, study: str, site: str, rows: Upload) -> None:
        self._stored.pop(site, None)
        self._db.write(
            "INSERT INTO contributions VALUES (?, ?, ?, ?)",
            *(study, site, rows.folder, encode(rows.payload)),
        )

    def remove_contribution(self, study: str, site: str) -> None:
        self._stored.pop(site, None)
        self._db.write("DELETE FROM contributions WHERE study = ? AND site = ?", study, site)

    def charge(self, study: str, number: int, share: int, job: str) -> None:
        self._db.write("REPLACE INTO questions VALUES (?, ?, ?, ?)", study, number, share, job)

    def study(self, study: str) -> StudyEntry | None:
        query = "SELECT terms, created, folder, keys, closed FROM studies WHERE id = ?"
        for terms, created, folder, keys, closed in self._db.read(query, study):
            contributions = self._db.read(
                "SELECT site, folder, rows FROM contributions WHERE study = ? ORDER BY site", study
            )
            charges = self._db.read(
                "SELECT share, job, state FROM questions JOIN jobs ON jobs.id = job"
                " WHERE study = ? ORDER BY number",
                study,
            )
            return StudyEntry(
                Terms.from_json(terms),
                created,
                _upload(folder, keys),
                bool(closed),
                {site: _upload(*rest) for site, *rest in contributions},
                [Charge(share, job, JobState(state)) for share, job, state in charges],
            )
        return None

    def studies(self, after: str = "") -> Iterator[StudyEntry]:
        """In the order of their ids."""
        ids = self._db.read("SELECT id FROM studies WHERE id > ? ORDER BY id", after)
        return filter(None, (self.study(each) for (each,) in ids))

    def study_names(self, analyst: str) -> list[str]:
        query = "SELECT name FROM studies WHERE analyst = ?"
        return [name for (name,) in self._db.read(query, analyst)]

    def key_folders(self) -> set[str]:
        """One for each study. Unlike its id, it is never used again."""
        return {each for (each,) in self._db.read("SELECT folder FROM studies")}

    def study_folders(self) -> set[str]:
        sites = self._db.read("SELECT folder FROM contributions")
        return self.key_folders() | {each for (each,) in sites}

    def study_bytes(self, client: str) -> int:
        """Those of the keys of a client's studies, and of its contributions."""
        rows = self._db.read(
            "SELECT keys FROM studies WHERE analyst = ?"
            " UNION ALL SELECT rows FROM contributions WHERE site = ?",
            *(client, client),
        )
        return sum(decode(payload, WirePayload).size for (payload,) in rows)


def _upload(folder: str, payload: bytes) -> Upload:
    return Upload(folder, decode(payload, WirePayload))
