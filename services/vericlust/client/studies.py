"""A client's requests about studies. `vericlust.studies` does the encrypting, and calls these."""

import msgspec

from vericlust.client.connection import Connection
from vericlust.client.transfers import OnEvent, StagedUpload, fetch_in_pieces
from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol import studies as wire
from vericlust_common.protocol.client_messages import Changed, JobUpdate
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_common.protocol.records import ANYWHERE, Placement
from vericlust_common.study.questions import Question
from vericlust_common.study.terms import Terms


class StudyClient:
    """The part of `Client` that is about studies. A study is given by its terms, id or name."""

    _connection: Connection

    def studies(self) -> list[wire.StudyStatus]:
        """Those in which this login has a part or, for an operator, all. Oldest first."""
        found: list[wire.StudyStatus] = []
        while page := self._connection.ask(
            wire.ListStudies(after=found[-1].id if found else ""), wire.Studies
        ).studies:
            found += page
        return sorted(found, key=lambda each: each.created)

    def study(self, study: Terms | str) -> wire.StudyStatus:
        if isinstance(study, Terms):
            return self._connection.ask(wire.FindStudy(study=study.id), wire.Studies).studies[0]
        studies = self.studies()
        found = [each for each in studies if each.name == study] or [
            each for each in studies if len(study) >= 8 and each.id.startswith(study)
        ]
        if not found:
            raise InputError(f"this login has no part in a study {study[:80]!r}")
        if len(found) > 1:
            ids = ", ".join(f"{each.id[:12]} (of {each.analyst})" for each in found)
            raise InputError(f"several studies are called {study!r}; name one by its id: {ids}")
        return found[0]

    def withdraw(self, study: Terms | str) -> wire.StudyStatus:
        """Delete this login's rows from a study that has not been run, and return how it stood."""
        status = self.study(study)
        self._connection.ask(wire.Withdraw(study=status.id), Changed)
        return status

    def remove_study(self, study: Terms | str) -> wire.StudyStatus:
        """As its analyst or an operator, delete a study and its rows, and return how it stood."""
        status = self.study(study)
        self._connection.ask(wire.RemoveStudy(study=status.id), Changed)
        return status

    def upload_study(self, terms: Terms, keys: Payload, on_event: OnEvent | None = None) -> None:
        create = wire.CreateStudy(terms=terms.to_json(), keys=keys.wire)
        StagedUpload(self._connection, on_event).send([keys], lambda: create, Changed)

    def study_key(self, terms: Terms, blocks: int) -> Blob:
        """The public key that the terms name, if this login could contribute so many blocks."""
        prepare = wire.PrepareContribution(study=terms.id, blocks=blocks)
        described = self._connection.ask(prepare, wire.StudyKey).key
        if [ref.sha256 for ref in described.blobs.values()] != [terms.public_key_sha256]:
            raise UnfinishedError("the owner's public key is not the one that the terms name")
        try:
            key = fetch_in_pieces(self._connection, described, study=terms.id)
        except MalformedError as error:
            raise UnfinishedError(f"the owner's copy of the key is damaged: {error}") from error
        assert key
        (blob,) = key.blobs.values()
        return blob

    def upload_rows(self, terms: Terms, rows: Payload, on_event: OnEvent | None = None) -> None:
        contribute = wire.Contribute(study=terms.id, rows=rows.wire)
        StagedUpload(self._connection, on_event).send([rows], lambda: contribute, Changed)

    def ask(
        self, terms: Terms, number: int, question: Question, placement: Placement = ANYWHERE
    ) -> str:
        """The job that answers the question of this number, as it was first asked."""
        encoded = msgspec.msgpack.encode(question)
        ask = wire.Ask(study=terms.id, number=number, question=encoded, placement=placement)
        status = self._connection.ask(ask, JobUpdate).status
        assert status
        return status.job
