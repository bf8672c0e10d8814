"""Puts the search's questions to a deployment, and tells it the decrypted answers."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from vericlust.client import Client
from vericlust.client.transfers import OnEvent
from vericlust.studies.encryption import decrypt_answer
from vericlust.studies.search import Modes, Search
from vericlust.studies.search.sampling import slots
from vericlust_common.errors import RejectedError, UnfinishedError
from vericlust_common.meanshift.ckks import SavedSecret
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.protocol.records import Placement
from vericlust_common.study.questions import SHARES, Question
from vericlust_common.study.request import QuestionRequest
from vericlust_common.study.terms import Terms

_RESUME = "`vericlust study run` goes on from there, and that question has cost no budget"
_AS_STORED = Question((), 0, 0)
"""Stands in for a question that the owner already has. It could never be charged."""


class StudyProgress(NamedTuple):
    """How far a run has come."""

    question: int
    """The one that is being answered, counted from 1."""
    spent: float
    """The part of the budget that the answers so far have taken, from 0 to 1."""
    seconds_left: float | None
    """None until there is a pace to go by."""


@dataclass(kw_only=True, repr=False)
class Inquiry:
    """One run of a study. The owner keeps each answer, so a later run gets it again for nothing."""

    client: Client
    terms: Terms
    secret: SavedSecret
    seed: int
    placement: Placement
    on_progress: Callable[[StudyProgress], None]
    on_event: OnEvent
    receipts: list[Receipt] = field(default_factory=list)
    _spent: int = 0
    _work_done: float = 0.0
    _seconds_taken: float = 0.0

    def find_modes(self) -> Modes:
        """Ask until the search is done. Raises as `studies.run` does."""
        status, terms = self.client.study(self.terms), self.terms
        search = Search(len(terms.columns), terms.budget, list(status.blocks.values()), self.seed)
        while question := search.ask():
            is_new = len(self.receipts) >= status.questions
            self._answer(search, question, status.blocks, is_new)
        # A run on another machine or release may have asked more, and the receipt must show it all.
        while len(self.receipts) < status.questions:
            self._answer(search, _AS_STORED, status.blocks, is_new=False)
        return search.finish()

    def _answer(
        self, search: Search, question: Question, sites: dict[str, list[int]], is_new: bool
    ) -> None:
        number, began = len(self.receipts), time.monotonic()
        work = len(question.dusts) * slots(list(sites.values()), question.stride)
        expected = max(search.expected_work(), work)

        def on_event(event: Event) -> None:
            self.on_event(event)
            self._report(expected, time.monotonic() - began)

        self._report(expected, 0.0)
        job = self.client.ask(self.terms, number, question, self.placement)
        # The events of an earlier run's question are old news, unless it is still open.
        is_open = is_new or not self.client.status(job).state.final
        status = self.client.wait(job, on_event=on_event if is_open else None)
        if status.state in ("failed", "cancelled"):
            reason = f"question {number + 1} has no answer ({status.state}: {status.reason})"
            raise UnfinishedError(f"{reason}; {_RESUME}")
        outcome = self.client.result(job, wait=False)
        if outcome.result is None:
            raise RejectedError(
                f"every pool's result for question {number + 1} was rejected; "
                f"once there is another pool, {_RESUME}"
            )
        asked = msgspec.convert(outcome.receipt.parameters, QuestionRequest)
        if (asked.study, asked.number) != (self.terms.id, number):
            raise UnfinishedError(f"the job {job} answers another question")
        if asked.sites != sites and number == 0:
            raise SitesChangedError
        self.receipts.append(outcome.receipt)
        self._spent = asked.spent
        search.tell(asked.question, decrypt_answer(self.secret, asked.question, outcome.result))
        if is_new:
            self._work_done += work
            self._seconds_taken += time.monotonic() - began

    def _report(self, work_left: float, elapsed: float) -> None:
        left = None
        if self._work_done:
            left = max(1.0, work_left * self._seconds_taken / self._work_done - elapsed)
        self.on_progress(StudyProgress(len(self.receipts) + 1, self._spent / SHARES, left))


class SitesChangedError(UnfinishedError):
    """A site came or went just before the first question fixed the sites."""

    def __init__(self) -> None:
        super().__init__("a site contributed or withdrew as the run began; run it again to go on")
