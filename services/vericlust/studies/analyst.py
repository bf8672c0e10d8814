"""The analyst's part in a study: it makes the keys, and later asks the questions."""

import secrets
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

from vericlust.client import Client
from vericlust.client.transfers import OnEvent
from vericlust.jobs import checked
from vericlust.studies import folder
from vericlust.studies.columns import Ranges, checked_columns
from vericlust.studies.encryption import public_keys
from vericlust.studies.inquiry import Inquiry, StudyProgress
from vericlust.studies.result import StudyResult, require_writable
from vericlust.studies.search import LEAST_ROWS, rows_needed
from vericlust.wording import listed
from vericlust_common.errors import Advice, InputError
from vericlust_common.meanshift.ckks import SavedSecret, Secret
from vericlust_common.protocol import signing
from vericlust_common.protocol.messages import checked_name
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_common.protocol.records import Placement
from vericlust_common.protocol.studies import StudyStatus
from vericlust_common.study.blocks import PROFILE
from vericlust_common.study.privacy import Budget, least_deviation
from vericlust_common.study.terms import MAX_SITES, Terms

DEFAULT_BUDGET = Budget()


def create(
    name: str,
    columns: Ranges,
    out: str | PathLike[str],
    *,
    deployment: str | Path,
    epsilon: float = DEFAULT_BUDGET.epsilon,
    delta: float = DEFAULT_BUDGET.delta,
    sites: Iterable[str] | None = None,
    on_event: OnEvent | None = None,
) -> Terms:
    """Make a study's keys, register it, and write terms.json and secret.key to the folder `out`.

    `columns` gives each column's public range, as in {"age": (18, 100)}. `sites` are the logins
    that may contribute; by default any may. Raises InputError or UnfinishedError.
    """
    name, ranges, logins = checked_name(name), checked_columns(columns), _checked_sites(sites)
    budget = Budget(float(epsilon), float(delta))
    least_deviation(budget)  # A missing OpenDP should show now, and not after sites have joined.
    folder.require_unused(Path(out))
    with Client(deployment) as client:
        analyst = client.identity().client
        secret, signing_key = Secret(PROFILE), signing.new_key()
        keys = public_keys(secret)
        terms = Terms(
            name=name,
            analyst=analyst,
            columns=ranges,
            sites=logins,
            budget=budget,
            public_key_sha256=keys["public"].ref.sha256,
            analyst_key=signing.public_key(signing_key),
        )
        private = folder.AnalystKeys(
            study=terms.id,
            secret_key=secret.secret_key().read().tobytes(),
            signing_key=signing_key,
            seed=secrets.randbits(63),
        )
        with folder.saving(Path(out), terms, private):
            client.upload_study(terms, Payload.of(None, **keys), on_event)
    return terms


def run(
    study: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    deployment: str | Path,
    without_awaited: bool = False,
    pools: Iterable[str] | None = None,
    avoid_pools: Iterable[str] = (),
    on_progress: Callable[[StudyProgress], None] | None = None,
    on_event: OnEvent | None = None,
) -> StudyResult:
    """Find the clusters of the study whose folder this is, and write the result to `out`.

    A run that was stopped goes on where it was. One that had finished gives the same result again.
    Raises InputError, RejectedError, UnfinishedError or ImpossibleAnswer. If the answers do not
    show the clusters, it raises TooFewRows, RangesTooWide or TooManyClusters.
    """
    path = Path(study) if Path(study).is_dir() else Path(study).parent
    terms = folder.read_terms(study)
    keys = folder.read_keys(path, terms)
    placement = checked({"pools": pools, "avoid_pools": avoid_pools}, Placement, "pools")
    if out is not None:
        require_writable(Path(out))
    secret = SavedSecret(PROFILE, Blob(keys.secret_key))
    with Client(deployment) as client:
        if client.identity().client != terms.analyst:
            raise InputError(f"only its analyst's login, {terms.analyst}, can run the study")
        _require_ready(terms, client.study(terms), without_awaited)
        inquiry = Inquiry(
            client=client,
            terms=terms,
            secret=secret,
            seed=keys.seed,
            placement=placement,
            on_progress=on_progress or (lambda progress: None),
            on_event=on_event or (lambda event: None),
        )
        modes = inquiry.find_modes()
    result = StudyResult.signed(terms, modes, inquiry.receipts, keys.signing_key)
    if out is not None:
        result.save(out)
    return result


def least_rows(terms: Terms) -> int:
    """About how many rows, over all sites, a study needs in order to give any result."""
    return LEAST_ROWS * rows_needed(len(terms.columns), terms.budget)


def _require_ready(terms: Terms, status: StudyStatus, without_awaited: bool) -> None:
    """The first question shuts out every site that has not contributed."""
    if status.state != "open":
        return
    if not status.contributions:
        raise InputError(f"no site has contributed to the study {status.name} yet")
    if status.awaited and not without_awaited:
        raise InputError(
            f"the study still awaits {listed(status.awaited)}, and no site can join once it has "
            "been run; wait, or pass ",
            Advice("without_awaited", True),
        )
    if (most := sum(map(sum, status.blocks.values()))) < (needed := least_rows(terms)):
        raise InputError(
            f"too few rows: the sites so far have at most {most:,}, and the study needs about "
            f"{needed:,}. Nothing was asked, so more sites can still contribute"
        )


def _checked_sites(sites: Iterable[str] | None) -> tuple[str, ...] | None:
    if sites is None:
        return None
    names = sorted(set(map(checked_name, [sites] if isinstance(sites, str) else sites)))
    if not 1 <= len(names) <= MAX_SITES:
        raise InputError(f"a study can name 1 to {MAX_SITES} sites, not {len(names):,}")
    return tuple(names)
