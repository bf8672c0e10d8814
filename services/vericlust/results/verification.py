"""Checks a saved receipt offline, with the files beside it and the job's data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust.deployment import layout
from vericlust.reading import Table, describe, is_paths, read_weights, without_companions
from vericlust.results import sources
from vericlust.results.result import caveats_of
from vericlust.results.saved_files import SavedFiles, compare_files
from vericlust.results.sources import Reading, Source
from vericlust.wording import listed
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol.payloads import Array, Blob, BlobRef
from vericlust_common.protocol.receipts import PublicKeys, Receipt, Vouched
from vericlust_common.shards import named_shards

MAX_RECEIPT_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Verification:
    """What the check of a receipt found. It is true if the receipt is valid and accepted."""

    receipt: Receipt
    trusted_keys: bool
    """False if the keys came from the receipt itself, which then shows only that it is whole."""
    problem: str = ""
    """Why the receipt is not valid."""
    compared: list[str] = field(default_factory=list)
    """The files and data that match it."""
    established: list[str] = field(default_factory=list)
    """What else was shown, in sentences."""
    not_covered: list[str] = field(default_factory=list)
    """What a reader might take to be shown, and was not, in sentences."""

    @property
    def valid(self) -> bool:
        return not self.problem

    @property
    def accepted(self) -> bool:
        return self.valid and self.receipt.verdict == "accepted"

    @property
    def caveats(self) -> list[str]:
        """What a valid receipt itself says against relying on its result."""
        return caveats_of(self.receipt, for_python=True) if self.valid else []

    def __bool__(self) -> bool:
        return self.accepted


def verify_receipt(
    path: str | PathLike[str],
    keys: str | PathLike[str] | PublicKeys | None = None,
    data: Any = None,
    *,
    weights: Any = None,
    reading: Reading | None = None,
) -> Verification:
    """Check receipt.json, or the folder that holds it, and the result files beside it.

    `keys` is a deployment's folder or its public-keys.json. `data` and `weights` are the job's,
    each a file or an array, and `data` may be in parts. With them, the test of a k-means result is
    repeated. `reading` says how to read the data where the receipt does not.

    Raises InputError for what cannot be read.
    """
    file = Path(path) / "receipt.json" if Path(path).is_dir() else Path(path)
    receipt = Receipt.from_json(_read(file))
    trusted = keys if keys is None or isinstance(keys, PublicKeys) else _read_keys(Path(keys))
    if weights is not None and data is None:
        raise InputError("weights can be compared only along with the data")
    try:
        if trusted and not receipt.isolated and trusted != receipt.keys:
            raise MalformedError(
                "it is from an embedded job or an audit, which no deployment signs; check it "
                "without --keys, --deployment or VERICLUST_DEPLOYMENT"
            )
        vouched = receipt.verify(trusted or receipt.keys)
        source = Source.of(receipt)
        saved = compare_files(receipt, source, file.parent)
    except InputError as error:
        return Verification(receipt, trusted is not None, str(error))

    compared, established = list(saved.compared), _established(vouched)
    not_covered = _owner_alone(receipt, vouched) + _uncovered_files(receipt, source, saved)
    if data is not None:
        table, given_weights = _read_data(data, weights, source, reading or Reading())
        name = describe(data) if is_paths(data) else "the data"
        try:
            _compare_data(receipt, source if is_paths(data) else None, table, given_weights, name)
            if receipt.kind == "kmeans" and saved.arrays:
                from vericlust.results.retesting import retest

                labels, centers = saved.arrays["labels"], saved.arrays["centers"]
                established.append(retest(receipt, table.rows, given_weights, labels, centers))
            elif receipt.released:
                not_covered.append("The test is repeated only for k-means, and needs its files.")
        except MalformedError as error:
            return Verification(receipt, trusted is not None, str(error), compared)
        compared += [name] + ["the weights"] * (weights is not None)
    return Verification(receipt, trusted is not None, "", compared, established, not_covered)


def _read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            text = stream.read(MAX_RECEIPT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    if len(text) > MAX_RECEIPT_BYTES:
        raise InputError(f"{file} is over {MAX_RECEIPT_BYTES >> 20} MiB, so not one of vericlust's")
    return text.decode("utf-8-sig", errors="replace")


def _read_keys(path: Path) -> PublicKeys:
    file = layout.find_file(path, layout.PUBLIC_KEYS)
    try:
        return msgspec.json.decode(_read(file), type=PublicKeys)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a deployment's public-keys.json: {error}") from error


def _read_data(
    data: Any, weights: Any, source: Source | None, given: Reading
) -> tuple[Table, Array | None]:
    recorded = source and source.reading
    reading = recorded or given
    if reading.columns is None and given.columns:
        reading = msgspec.structs.replace(reading, columns=given.columns, columns_named=True)
    table = reading.read(data) if is_paths(data) else Table(as_rows(data), [])
    if weights is None:
        return table, None
    if not isinstance(weights, str | PathLike):
        return table, as_rows(weights, "the weights").ravel().astype(np.float64)
    values = np.asarray(read_weights(Path(weights), table), np.float64)
    if is_paths(data) and reading.columns is None:
        table = without_companions(table, None, values)
    return table, values


def _compare_data(
    receipt: Receipt, source: Source | None, table: Table, weights: Array | None, name: str
) -> None:
    recorded = source and source.reading
    if not _are_the_shards(table.rows, named_shards(receipt.inputs).values()):
        options = ", or read them with other options, such as --scale, --missing or --columns"
        hint = "" if recorded and recorded.columns else options
        raise MalformedError(f"the job ran on other rows than those of {name}{hint}")
    if weights is not None and Blob(weights).ref != receipt.inputs.get("weights"):
        raise MalformedError("the job did not run with these weights")
    if source is None or not recorded:
        return
    for what, ours, signed in (
        ("column names", sources.texts_sha256(table.columns), source.columns_sha256),
        ("ids", sources.texts_sha256(table.ids), source.ids_sha256),
        ("incomplete rows", sources.kept_sha256(table.kept), source.kept_sha256),
        ("means and spreads", sources.scaling_sha256(table.scaling), source.scaling_sha256),
    ):
        if ours != signed:
            raise MalformedError(f"the job's data had other {what} than {name}")


def _are_the_shards(rows: Array, shards: Iterable[BlobRef]) -> bool:
    """Cuts the rows where the receipt does, so the size of shards may change between releases."""
    for ref in shards:
        if Blob(rows[: ref.shape[0]]).ref != ref:
            return False
        rows = rows[ref.shape[0] :]
    return not len(rows)


def _established(vouched: Vouched) -> list[str]:
    if not vouched.released:
        return []
    return ["The released labels and centers are the ones that the verifier checked."]


def _owner_alone(receipt: Receipt, vouched: Vouched) -> list[str]:
    if receipt.verdict != "accepted":
        return []
    sentences = []
    if not vouched.released:
        sentences.append(
            "The verifier checked other arrays than the released ones, which were derived from "
            "them afterwards."
        )
    parts = zip(("the parameters", "the rows", "the released arrays"), vouched, strict=True)
    if alone := [part for part, signed in parts if not signed]:
        sentences.append(f"Only the owner's signature covers {listed(alone)}.")
    return sentences


def _uncovered_files(receipt: Receipt, source: Source | None, saved: SavedFiles) -> list[str]:
    sentences = []
    if source is None:
        why = "has format 1" if receipt.format == 1 else "has no record of the data file"
        sentences.append(
            f"This receipt {why}, so it does not cover column names, ids, added columns, the "
            "places of dropped rows, or the scaling that puts the centers in the input's units."
        )
    if saved.absent:
        sentences.append(f"Not beside the receipt, so not compared: {listed(saved.absent)}.")
    if saved.uncovered:
        sentences.append(f"Not covered: {listed(saved.uncovered)}.")
    return sentences
