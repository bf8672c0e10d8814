"""A site's part in a study: it encrypts its rows once, uploads them, and goes offline."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from vericlust.client import Client
from vericlust.client.transfers import OnEvent
from vericlust.studies.columns import clipped_rows
from vericlust.studies.encryption import encrypt_rows
from vericlust.studies.folder import read_terms
from vericlust_common.errors import Advice, InputError
from vericlust_common.meanshift.ckks import Public, require_pyfhel
from vericlust_common.protocol.payloads import Payload
from vericlust_common.storage import DiskStore
from vericlust_common.study.blocks import CAPACITIES, MAX_BLOCKS, PROFILE, capacities_for
from vericlust_common.study.privacy import Budget
from vericlust_common.study.request import block_name
from vericlust_common.study.terms import Terms

DEFAULT_LIMIT = Budget()


@dataclass(frozen=True)
class Contribution:
    """What a site contributed. Of these figures, only `capacity` leaves it."""

    study: str
    rows: int
    capacity: int
    """The rows and the padding together."""
    clipped: dict[str, int]
    """How many values of each column lay outside its range, and were moved to its edge."""
    uploaded_bytes: int


def contribute(
    terms: Terms | str | PathLike[str],
    data: Any,
    *,
    deployment: str | Path,
    max_epsilon: float = DEFAULT_LIMIT.epsilon,
    max_delta: float = DEFAULT_LIMIT.delta,
    pad_to: int = 0,
    dry_run: bool = False,
    on_block: Callable[[int, int], None] | None = None,
    on_event: OnEvent | None = None,
    **reading: Any,
) -> Contribution:
    """Encrypt rows under a study's key, and upload them.

    `data` is files or a frame, whose columns are matched by name, or an array with the study's
    columns in order. `reading` has the options for reading files. `pad_to` hides the rows among
    at least so many. `dry_run` checks everything and sends nothing. `on_block` is told how many of
    how many blocks are encrypted. Raises InputError or UnfinishedError.
    """
    terms = terms if isinstance(terms, Terms) else read_terms(terms)
    require_acceptable(terms.budget, max_epsilon, max_delta)
    require_pyfhel()
    rows = clipped_rows(terms.columns, data, reading)
    if (count := max(len(rows.points), pad_to)) > (most := MAX_BLOCKS * CAPACITIES[-1]):
        raise InputError(f"a study takes at most {most:,} rows, padding included, not {count:,}")
    capacities, size = capacities_for(count), 0
    with Client(deployment) as client, tempfile.TemporaryDirectory(prefix="vericlust-") as folder:
        public = Public(PROFILE, client.study_key(terms, len(capacities)))
        if not dry_run:
            # Ciphertexts are 50 times the size of their rows, so they wait on the disk.
            store, blocks = DiskStore(Path(folder), durable=False), {}
            for number, blob in enumerate(encrypt_rows(public, rows.points, capacities)):
                store.put(blob)
                blocks[block_name(number)] = store.get(blob.ref)
                if on_block:
                    on_block(number + 1, len(capacities))
            payload = Payload.of(capacities[0], **blocks)
            client.upload_rows(terms, payload, on_event)
            size = payload.manifest.size
    return Contribution(terms.id, len(rows.points), sum(capacities), rows.clipped, size)


def require_acceptable(budget: Budget, max_epsilon: float, max_delta: float) -> None:
    """Raise InputError if the study's budget is above the site's own limits."""
    for name, asked, limit in (
        ("epsilon", budget.epsilon, max_epsilon),
        ("delta", budget.delta, max_delta),
    ):
        if not asked <= limit:
            raise InputError(
                f"the study's {name} is {asked:g}, which lets it reveal more than this site's "
                f"limit of {limit:g}; if that has been agreed, pass ",
                Advice(f"max_{name}", asked),
            )
