"""Creating, joining, listing and removing studies."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from vericlust_common.errors import InputError, VericlustError
from vericlust_common.protocol import studies as wire
from vericlust_common.protocol.client_messages import Changed, NotStaged
from vericlust_common.protocol.payloads import WirePayload, decode
from vericlust_common.protocol.records import JobState
from vericlust_common.protocol.refusals import ConflictError, ForbiddenError, NotFoundError
from vericlust_common.storage import DiskStore
from vericlust_common.study.blocks import CAPACITIES, MAX_BLOCKS
from vericlust_common.study.questions import SHARES
from vericlust_common.study.terms import MAX_SITES, Terms
from vericlust_owner.api.requests import Caller, RequestHandler, Route, fitting, once, remember
from vericlust_owner.api.terms import require_storage
from vericlust_owner.execution import TaskExecutor
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import Ledger, StudyEntry, Upload
from vericlust_owner.scheduling.stimuli import JobStopped
from vericlust_owner.staging import Staging
from vericlust_owner.study import intake

MAX_STUDIES = 100
"""Of one analyst."""
CLOSED = (
    "the study {name} was closed when its deployment was restored from a backup, which may have "
    "forgotten answers that were given; create a new study"
)


@dataclass(kw_only=True)
class StudyApi:
    """Answers requests about studies, apart from their questions."""

    requests: RequestHandler
    ledger: Ledger
    files: JobFiles
    staging: Staging
    executor: TaskExecutor

    def routes(self) -> dict[type, Route]:
        changes: dict[type, Route] = {
            wire.CreateStudy: self._create,
            wire.Contribute: self._contribute,
            wire.Withdraw: self._withdraw,
            wire.RemoveStudy: self._remove,
        }
        return {request: once(self.ledger, route) for request, route in changes.items()} | {
            wire.PrepareContribution: self._prepare_contribution,
            wire.FindStudy: self._find,
            wire.ListStudies: self._list,
        }

    def _create(self, caller: Caller, create: wire.CreateStudy) -> NotStaged | None:
        terms = Terms.from_json(create.terms)
        return self._take_upload(
            caller,
            create.keys,
            allow=partial(self._require_may_create, caller, terms),
            validate=partial(intake.check_keys, terms, create.keys),
            enter=partial(self.ledger.add_study, terms, time.time()),
        )

    def _require_may_create(self, caller: Caller, terms: Terms) -> None:
        if caller.is_operator:
            raise ForbiddenError(
                "the operator's login cannot be a study's analyst, since the operator holds the "
                "ciphertexts; use a login from `vericlust client add NAME`"
            )
        if terms.analyst != caller.name:
            raise ForbiddenError(f"the terms name {terms.analyst} as the analyst")
        names = self.ledger.study_names(caller.name)
        if terms.name in names:
            raise ConflictError(
                f"there already is a study {terms.name}; remove it, or choose another name"
            )
        if len(names) >= MAX_STUDIES:
            raise InputError(f"a login can have at most {MAX_STUDIES} studies")

    def _prepare_contribution(
        self, caller: Caller, asked: wire.PrepareContribution
    ) -> wire.StudyKey:
        entry = self._require_may_contribute(caller, asked.study, asked.blocks)
        return wire.StudyKey(key=public_key_of(entry))

    def _contribute(self, caller: Caller, contribute: wire.Contribute) -> NotStaged | None:
        study, rows = contribute.study, contribute.rows
        entry, blocks = find_study(self.ledger, caller, study), len(intake.capacities_in(rows))
        keys, public = self.files.of_study(entry.keys.folder), entry.keys.payload.blobs["public"]
        return self._take_upload(
            caller,
            rows,
            allow=partial(self._require_may_contribute, caller, study, blocks),
            validate=partial(intake.check_rows, entry.terms, rows, keys, public),
            enter=partial(self.ledger.add_contribution, study, caller.name),
        )

    def _require_may_contribute(self, caller: Caller, study: str, blocks: int) -> StudyEntry:
        entry = find_study(self.ledger, caller, study)
        terms, others = entry.terms, entry.contributions
        if terms.sites is not None and caller.name not in terms.sites:
            raise ForbiddenError(f"the terms do not name the login {caller.name} as a site")
        if entry.closed:
            raise ConflictError(CLOSED.format(name=terms.name))
        if caller.name in others:
            advice = (
                "" if entry.charges else "; to replace its rows, `vericlust study withdraw` first"
            )
            raise ConflictError(f"{caller.name} has already contributed to {terms.name}{advice}")
        if entry.charges:
            raise ConflictError(f"the study {terms.name} has started, and takes no more rows")
        if len(others) >= MAX_SITES:
            raise InputError(f"a study has at most {MAX_SITES} sites")
        if blocks > (room := MAX_BLOCKS - sum(len(each.payload.blobs) for each in others.values())):
            raise InputError(
                f"the study has room for {room * CAPACITIES[-1]:,} more rows; "
                f"its limit is {MAX_BLOCKS} blocks of {CAPACITIES[-1]:,}"
            )
        return entry

    def _take_upload(
        self,
        caller: Caller,
        payload: WirePayload,
        *,
        allow: Callable[[], object],
        validate: Callable[[DiskStore], None],
        enter: Callable[[Upload], None],
    ) -> NotStaged | None:
        """Move staged blobs to a folder of their own and validate them, or leave nothing."""
        folder = hashlib.sha256(f"{caller.name} {caller.request}".encode()).hexdigest()[:16]
        if folder in self.ledger.study_folders():
            raise ConflictError("this request has added to a study before")
        store, staged = self.files.of_study(folder), self.staging.store(caller.name, caller.request)
        discard = partial(self.staging.discard, caller.name, caller.request)

        def require_allowed() -> None:
            try:
                allow()
                require_storage(self.ledger, caller.name, payload.size)
            except VericlustError:
                self.files.delete_after_commit(discard)
                self.files.delete_after_commit(store.keep_only)
                raise

        def take_in() -> None:
            try:
                store.link(staged, payload.large_refs)
                validate(store)
            except Exception:
                store.keep_only()
                discard()
                raise

        def finish(_: None) -> Changed:
            require_allowed()  # Another request may have been quicker.
            enter(Upload(folder, payload))
            self.files.delete_after_commit(discard)
            return remember(self.ledger, caller, Changed(count=1))

        require_allowed()
        if lacking := staged.lacking(payload.large_refs):
            return NotStaged(hashes=[ref.sha256 for ref in lacking])
        self.requests.respond_after(caller, take_in, finish, slow=True)
        return None

    def _withdraw(self, caller: Caller, withdraw: wire.Withdraw) -> Changed:
        entry = find_study(self.ledger, caller, withdraw.study)
        if caller.name not in entry.contributions:
            raise NotFoundError(f"{caller.name} has no rows in the study {entry.terms.name}")
        if entry.charges and not entry.closed:
            raise ConflictError(
                f"the study {entry.terms.name} has started, so its answers rest on these rows; "
                "its analyst or the operator can remove the whole study"
            )
        self.ledger.remove_contribution(withdraw.study, caller.name)
        self._delete(entry.contributions[caller.name])
        return Changed(count=1)

    def _remove(self, caller: Caller, remove: wire.RemoveStudy) -> Changed:
        entry = find_study(self.ledger, caller, remove.study)
        if caller.name != entry.terms.analyst and not caller.is_operator:
            raise ForbiddenError("only a study's analyst, or the operator, can remove it")
        for charge in entry.charges[-1:]:
            self.executor.handle(
                JobStopped(charge.job, JobState.CANCELLED, "its study was removed")
            )
        self.ledger.remove_study(remove.study)
        for upload in entry.uploads:
            self._delete(upload)
        return Changed(count=1)

    def _delete(self, upload: Upload) -> None:
        self.files.delete_after_commit(self.files.of_study(upload.folder).keep_only)

    def _find(self, caller: Caller, find: wire.FindStudy) -> wire.Studies:
        entry = find_study(self.ledger, caller, find.study)
        return wire.Studies(studies=[_status(self.ledger, entry, caller)])

    def _list(self, caller: Caller, listing: wire.ListStudies) -> wire.Studies:
        entries = (each for each in self.ledger.studies(listing.after) if _concerns(each, caller))
        return wire.Studies(studies=fitting(_status(self.ledger, each, caller) for each in entries))


def find_study(ledger: Ledger, caller: Caller, study: str) -> StudyEntry:
    """The study, for a login that could have its terms. Raises NotFoundError or ForbiddenError."""
    entry = ledger.study(study)
    if entry is None:
        raise NotFoundError(
            "this deployment has no study with these terms: they were altered or belong to another "
            "deployment, or the study was removed"
        )
    if entry.terms.sites is not None and not _concerns(entry, caller):
        raise ForbiddenError(f"the terms do not name the login {caller.name} as a site")
    return entry


def public_key_of(entry: StudyEntry) -> WirePayload:
    keys = entry.keys.payload
    return WirePayload(keys.params, {"public": keys.blobs["public"]})


def _concerns(entry: StudyEntry, caller: Caller) -> bool:
    terms = entry.terms
    return caller.sees_all or caller.name in (terms.analyst, *(terms.sites or entry.contributions))


def _status(ledger: Ledger, entry: StudyEntry, caller: Caller) -> wire.StudyStatus:
    terms, sites = entry.terms, entry.contributions
    sees_sites = caller.sees_all or caller.name == terms.analyst
    return wire.StudyStatus(
        name=terms.name,
        id=terms.id,
        analyst=terms.analyst,
        created=entry.created,
        state=_state(entry),
        epsilon=terms.budget.epsilon,
        spent=entry.spent / SHARES,
        epsilon_spent=_epsilon_spent(ledger, entry),
        questions=sum(each.stands for each in entry.charges),
        contributions=len(sites),
        blocks={
            site: intake.capacities_in(upload.payload)
            for site, upload in sites.items()
            if sees_sites or site == caller.name
        },
        awaited=[
            site
            for site in terms.sites or ()
            if site not in sites and (sees_sites or site == caller.name)
        ],
    )


def _epsilon_spent(ledger: Ledger, entry: StudyEntry) -> float:
    """As the last answer states it, so that the owner's loop needs no OpenDP."""
    for charge in reversed(entry.charges):
        if (job := ledger.job(charge.job)) and job.ending.result:
            return decode(job.ending.result.params, dict[str, float])["epsilon_spent"]
    return 0.0


def _state(entry: StudyEntry) -> wire.StudyState:
    if entry.closed:
        return "closed"
    if entry.spent >= SHARES:
        return "spent"
    return "started" if entry.charges else "open"
