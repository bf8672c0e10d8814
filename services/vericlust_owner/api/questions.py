"""Admits a study's questions. This is the one place where a privacy budget is charged.

It all happens in one turn of the owner's loop, so no two requests can spend the same share. The
charge is committed with the job, and the job's answer before anyone can fetch it.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import and_

import msgspec

from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol.client_messages import JobUpdate
from vericlust_common.protocol.payloads import Manifest, WirePayload, decode
from vericlust_common.protocol.records import JobOptions, JobState, Placement
from vericlust_common.protocol.refusals import ConflictError, ForbiddenError
from vericlust_common.protocol.studies import Ask
from vericlust_common.storage import DamagedFileError
from vericlust_common.study.questions import SHARES, Question
from vericlust_common.study.request import QuestionRequest, block_name
from vericlust_owner.api import terms
from vericlust_owner.api.jobs import find_job
from vericlust_owner.api.requests import Caller, Route
from vericlust_owner.api.studies import CLOSED, find_study
from vericlust_owner.execution import TaskExecutor
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import Inputs, Ledger, StudyEntry, Submission
from vericlust_owner.study.intake import capacities_in

MAX_QUESTIONS = 100


@dataclass(kw_only=True)
class QuestionApi:
    """Turns an analyst's questions into jobs, one at a time and within the budget."""

    ledger: Ledger
    files: JobFiles
    executor: TaskExecutor
    require_room: Callable[[int], None]
    """Raises unless Redis and the disk could take so many more bytes."""

    def routes(self) -> dict[type, Route]:
        return {Ask: self._ask}

    def _ask(self, caller: Caller, ask: Ask) -> JobUpdate:
        entry = find_study(self.ledger, caller, ask.study)
        if caller.is_operator or caller.name != entry.terms.analyst:
            raise ForbiddenError(f"only its analyst, {entry.terms.analyst}, can run the study")
        charges = [each for each in entry.charges if each.stands]
        if ask.number < len(charges):
            job = charges[ask.number].job
        elif self.ledger.job(job := caller.request) is None:  # Or else the request came twice.
            question = decode(ask.question, Question)
            _require_answerable(entry, ask.number, question)
            self.require_room(0)
            self._submit(job, entry, ask, question)
            self.ledger.charge(ask.study, ask.number, question.share, job)
        return JobUpdate(status=self.ledger.status(find_job(self.ledger, caller, job)))

    def _submit(self, job: str, entry: StudyEntry, ask: Ask, question: Question) -> None:
        inherited = self._placement(entry, ask.placement)
        request = QuestionRequest(
            study=ask.study,
            budget=entry.terms.budget,
            number=ask.number,
            question=question,
            spent=entry.spent + question.share,
            sites={site: capacities_in(each.payload) for site, each in entry.contributions.items()},
        )
        blocks = (
            ref for each in entry.contributions.values() for ref in each.payload.blobs.values()
        )
        blobs = entry.keys.payload.blobs | {block_name(at): ref for at, ref in enumerate(blocks)}
        self._share_files(job, entry)
        params = msgspec.msgpack.encode(request)
        submission = Submission(
            job=job,
            client=entry.terms.analyst,
            kind="study",
            time=time.time(),
            options=JobOptions(
                pools=ask.placement.pools,
                avoid_pools=ask.placement.avoid_pools,
                name=f"{entry.terms.name}, question {ask.number + 1}",
            ),
            request=Manifest(params, blobs),
            rows=sum(request.blocks.values()),
            inherited=inherited,
        )
        self.executor.submit(
            submission, Inputs(WirePayload(params, blobs), study=entry.keys.folder)
        )

    def _share_files(self, job: str, entry: StudyEntry) -> None:
        """Link the study's keys and blocks into the job's folder. Raises UnfinishedError."""
        try:
            for folder, payload in entry.uploads:
                self.files.of_job(job).link(self.files.of_study(folder), payload.large_refs)
        except (OSError, DamagedFileError) as error:
            self.files.tidy(job)
            raise UnfinishedError(f"the owner cannot use the study's files: {error}") from error

    def _placement(self, entry: StudyEntry, asked: Placement) -> Placement:
        """A site's rows go only to the pools that its login may use. Raises InputError."""
        placements: dict[str, Placement] = {}
        for login in (entry.terms.analyst, *entry.contributions):
            placements |= terms.of_login(self.ledger, login)
        terms.require_pool(self.ledger, asked, placements)
        return reduce(and_, placements.values())


def _require_answerable(entry: StudyEntry, number: int, question: Question) -> None:
    name, answered = (
        entry.terms.name,
        sum(each.state is JobState.ACCEPTED for each in entry.charges),
    )
    if entry.closed:
        raise ConflictError(CLOSED.format(name=name))
    if not entry.contributions:
        raise ConflictError(f"no site has contributed to the study {name} yet")
    if number != answered:
        raise ConflictError(f"question {answered + 1} of the study {name} has no answer yet")
    if number >= MAX_QUESTIONS:
        raise InputError(f"a study has at most {MAX_QUESTIONS} questions")
    question.check(len(entry.terms.columns))
    if question.share > (left := SHARES - entry.spent):
        raise ConflictError(
            f"the privacy budget of the study {name} is spent: {left / SHARES:.2%} of it is left, "
            f"and this question needs {question.share / SHARES:.2%}"
        )
