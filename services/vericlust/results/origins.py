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
from vericlust.wording import row_name
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array, Payload, decode

ORIGIN_FORMAT = 2
"""Format 1 has no fill values, and no sample unless a report may show it."""
PLOTTED_ROWS = 3000
_PLOTTED_VALUES = 2**18
_MARK = "vericlust origin"


class _Params(msgspec.Struct, frozen=True, omit_defaults=True):
    what: str = ""
    format: int = 0
    source: Source | None = None
    of_dataset: bool = False
    show_rows: bool = True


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
    """Which of the job's rows are in `sample`."""
    sample: Array | None = None
    reading: Reading | None = None
    wrong_rows_sha256: str | None = None
    """Of the file that an audit writes."""
    fills: Array | None = None
    show_rows: bool = True
    """Whether a report may show single rows."""
    table: Table | None = None
    """All the rows, where they are at hand. They do not travel."""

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
        sampled = sampled_rows(*table.rows.shape)
        if also is not None:
            sampled = np.union1d(sampled, also)
        return cls(
            description,
            table.kept,
            table.scaling,
            sampled,
            table.rows[sampled],
            table.reading if isinstance(table, ReadTable) else None,
            fills=None if table.fills is None else table.fills.astype(np.float64),
            show_rows=show_rows,
            table=table,
        )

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
            fills_sha256=sources.fills_sha256(self.fills),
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
            _Params(_MARK, ORIGIN_FORMAT, self.source, of_dataset, self.show_rows),
            description=msgspec.msgpack.encode(fields),
            id_edges=edges,
            kept=None if self.kept is None else self.kept.view(np.uint8),
            scaling=None if self.scaling is None else self.scaling.to_array(),
            fills=self.fills,
            sampled=self.sampled,
            sample=self.sample,
        )

    @classmethod
    def attached_to(cls, outcome: Outcome) -> Origin:
        """Read the origin from a job's attachment. Raises InputError.

        A job that a program submitted has none, and gets a bare one.
        """
        if outcome.receipt.kind == "study":
            raise InputError(
                f"job {outcome.receipt.job} is a study's question, whose answer is encrypted; "
                "the study's analyst gets its result with `vericlust study run`"
            )
        receipt = outcome.receipt
        origin = cls.from_payload(
            outcome.attachment, f"job {receipt.job}", shape_of_rows(receipt)[1]
        )
        # An encrypted job's report shows a dataset's rows only if asked.
        shared = outcome.attachment and _params_of(outcome.attachment).of_dataset
        if shared and receipt.kind == "meanshift":
            return replace(origin, show_rows=False)
        return origin

    @classmethod
    def from_payload(cls, payload: Payload | None, name: str, width: int) -> Origin:
        """`name` and `width` are for a bare origin, if the payload is none. Raises InputError."""
        params = _Params() if payload is None else _params_of(payload)
        if payload is None or params.what != _MARK:
            return cls(Description(name=name, columns=column_names(width)))
        if params.format > ORIGIN_FORMAT:
            raise InputError("a newer vericlust submitted this job; upgrade to fetch its result")
        arrays = {name: blob.read() for name, blob in payload.blobs.items()}
        return cls(
            _description_in(arrays),
            arrays["kept"].astype(bool) if "kept" in arrays else None,
            Scaling.from_array(arrays["scaling"]) if "scaling" in arrays else None,
            arrays.get("sampled"),
            arrays.get("sample"),
            params.source.reading if params.source else None,
            fills=arrays.get("fills"),
            show_rows=params.show_rows,
        )

    def in_file(self, rows: Array) -> Array:
        """Where these rows of the job stand in the file."""
        return rows if self.kept is None else np.flatnonzero(self.kept)[rows]

    def in_input_units(self, points: Array) -> Array:
        return points if self.scaling is None else self.scaling.undo(points)

    def ids_of(self, rows: Array) -> list[str]:
        """Each row's id, which is empty if it has none."""
        ids, places = self.description.ids, self.in_file(rows).tolist()
        if not ids:
            return [""] * len(places)
        return ids.at(places) if isinstance(ids, Ids) else [ids[at] for at in places]

    def name_rows(self, rows: Array) -> list[str]:
        """Name rows for a message, as in "row 17", or "row 17 (C10018)" with an id column."""
        return list(map(row_name, self.in_file(rows).tolist(), self.ids_of(rows)))


def sampled_rows(rows: int, columns: int) -> Array:
    """Which rows a job's sample holds. A stored model's limit for far rows rests on them."""
    return sample_positions(rows, min(PLOTTED_ROWS, max(500, _PLOTTED_VALUES // columns)))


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
