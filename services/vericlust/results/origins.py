"""What the outputs need to know about a job's input.

It travels with the job as its attachment, so that another machine can write them later. The
owner copies its `source` into the receipt, against which those files are checked.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
from msgspec.structs import asdict

from vericlust.arrays import column_names, sample_positions
from vericlust.jobs import Outcome
from vericlust.reading import Scaling, Table
from vericlust.reading.ids import BLOCK_IDS, Ids
from vericlust.results import sources
from vericlust.results.sources import Reading, ReadTable, Source, shape_of_rows
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array, Payload, decode

ORIGIN_FORMAT = 1
PLOTTED_ROWS = 3000
_PLOTTED_VALUES = 2**18
_MARK = "vericlust origin"


class _Params(msgspec.Struct, frozen=True, omit_defaults=True):
    what: str = ""
    format: int = 0
    source: Source | None = None
    of_dataset: bool = False


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """What a job's input is called, which columns were used, and its rows' ids."""

    name: str
    columns: list[str]
    left_out: dict[str, str] = {}
    notes: list[str] = []
    id_column: str | None = None
    ids: Sequence[str] | None = None
    """One for each row of the file."""


class _PackedDescription(Description, frozen=True, kw_only=True):
    """The same msgpack, with ids that are not unpacked."""

    ids: msgspec.Raw  # type: ignore[assignment]


@dataclass(frozen=True)
class Origin:
    """Where a job's rows came from, and a sample of them. It travels as the job's attachment."""

    description: Description
    kept: Array | None = None
    """For each row of the file, whether it is a row of the job. None if all are."""
    scaling: Scaling | None = None
    sampled: Array | None = None
    """Which of the job's rows a report may show. None if it may show none."""
    sample: Array | None = None
    reading: Reading | None = None
    wrong_rows_sha256: str | None = None
    """Of the file that an audit writes."""

    @classmethod
    def of(cls, name: str, table: Table, *, show_rows: bool, also: Array | None = None) -> Origin:
        """Describe a table, and sample its rows. `also` are rows that must be in the sample."""
        description = Description(
            name=name.encode(errors="replace").decode(),
            columns=table.columns,
            left_out=table.left_out,
            notes=table.notes,
            id_column=table.id_column,
            ids=table.ids,
        )
        reading = table.reading if isinstance(table, ReadTable) else None
        if not show_rows:
            return cls(description, table.kept, table.scaling, reading=reading)
        limit = min(PLOTTED_ROWS, max(500, _PLOTTED_VALUES // len(table.columns)))
        sampled = sample_positions(len(table.rows), limit)
        if also is not None:
            sampled = np.union1d(sampled, also)
        return cls(description, table.kept, table.scaling, sampled, table.rows[sampled], reading)

    @cached_property
    def source(self) -> Source:
        description = self.description
        return Source(
            reading=self.reading,
            columns_sha256=sources.cells_sha256(sources.as_cells(description.columns)),
            id_column=description.id_column,
            ids_sha256=sources.texts_sha256(description.ids),
            kept_sha256=sources.kept_sha256(self.kept),
            scaling_sha256=sources.scaling_sha256(self.scaling),
            wrong_rows_sha256=self.wrong_rows_sha256,
        )

    def to_payload(self, *, of_dataset: bool = False) -> Payload:
        fields, ids, edges = asdict(self.description), self.description.ids, None
        if isinstance(ids, Ids):
            many = len(ids) > BLOCK_IDS
            fields["ids"], edges = (
                (msgspec.Raw(ids.packed), ids.edges) if many else (list(ids), None)
            )
        return Payload.of(
            _Params(_MARK, ORIGIN_FORMAT, self.source, of_dataset),
            description=msgspec.msgpack.encode(fields),
            id_edges=edges,
            kept=None if self.kept is None else self.kept.view(np.uint8),
            scaling=None if self.scaling is None else np.stack(self.scaling),
            sampled=self.sampled,
            sample=self.sample,
        )

    @classmethod
    def attached_to(cls, outcome: Outcome) -> Origin:
        """Read the origin from a job's attachment. Raises InputError.

        A job that a program submitted has none, and gets a bare one.
        """
        receipt = outcome.receipt
        origin = cls.from_payload(
            outcome.attachment, f"job {receipt.job}", shape_of_rows(receipt)[1]
        )
        # A dataset has a sample of its rows, which an encrypted job's report shows only if asked.
        shared = outcome.attachment and _params_of(outcome.attachment).of_dataset
        if shared and receipt.kind == "meanshift":
            return replace(origin, sampled=None, sample=None)
        return origin

    @classmethod
    def from_payload(cls, payload: Payload | None, name: str, width: int) -> Origin:
        """`name` and `width` are for a bare origin, if the payload is none. Raises InputError."""
        params = _Params() if payload is None else _params_of(payload)
        if payload is None or params.what != _MARK:
            return cls(Description(name=name, columns=column_names(width)))
        if params.format != ORIGIN_FORMAT:
            raise InputError("a newer vericlust submitted this job; upgrade to fetch its result")
        arrays = {name: blob.read() for name, blob in payload.blobs.items()}
        return cls(
            _description_in(arrays),
            arrays["kept"].astype(bool) if "kept" in arrays else None,
            Scaling(*arrays["scaling"]) if "scaling" in arrays else None,
            arrays.get("sampled"),
            arrays.get("sample"),
            params.source.reading if params.source else None,
        )

    def in_file(self, rows: Array) -> Array:
        """Where these rows of the job stand in the file."""
        return rows if self.kept is None else np.flatnonzero(self.kept)[rows]

    def in_input_units(self, points: Array) -> Array:
        return points if self.scaling is None else self.scaling.undo(points)

    def name_rows(self, rows: Array) -> list[str]:
        """Name rows for a message, as in "row 17", or "row 17 (C10018)" with an id column."""
        ids, places = self.description.ids, self.in_file(rows).tolist()
        if not ids:
            return [f"row {at}" for at in places]
        names = ids.at(places) if isinstance(ids, Ids) else [ids[at] for at in places]
        return [f"row {at} ({name})" for at, name in zip(places, names, strict=True)]


def _description_in(arrays: dict[str, Array]) -> Description:
    if "id_edges" not in arrays:
        return decode(arrays["description"].data, Description)
    packed = decode(arrays["description"].data, _PackedDescription)
    fields = asdict(packed)
    fields["ids"] = Ids(memoryview(packed.ids), arrays["id_edges"])
    return Description(**fields)


def _params_of(payload: Payload) -> _Params:
    """Decode an attachment's params, bearing in mind that another program may have made it."""
    try:
        return payload.params_as(_Params)
    except InputError:
        return _Params()
