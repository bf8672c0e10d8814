"""Writes and reads model.json, and compares it with a receipt."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import msgspec
import numpy as np

from vericlust.reading import Preparation, Scaling
from vericlust.results import sources
from vericlust.results.formats import MODEL, MODEL_CENTERS, MODEL_MARK, RECEIPT, read_small_file
from vericlust.results.measures import Measure
from vericlust.results.model import Model
from vericlust.results.result import Result, dtype_of_rows
from vericlust.results.sources import Reading, Source
from vericlust.results.study_receipt import StudyReceipt, read_receipt
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kmeans.spec import Algorithm, Metric
from vericlust_common.kmeans.validation import LARGEST_VALUE
from vericlust_common.protocol import canonical
from vericlust_common.protocol.payloads import Array, Blob, BlobRef
from vericlust_common.protocol.receipts import Receipt

MODEL_FORMAT = 1
MAX_INLINE_VALUES = 2**16
"""More values of centers than this go in model.npy, which is read a hundred times as fast."""
_RowType = Literal["float16", "float32", "float64"]


class _ModelFile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    what: str = MODEL_MARK
    format: int = MODEL_FORMAT
    job: str
    algorithm: Algorithm | Literal["meanshift"]
    metric: Metric
    dtype: _RowType
    columns: Annotated[list[str], msgspec.Meta(min_length=1)]
    left_out: list[str] | None
    reading: Reading
    fills: list[float] | None
    scaling: dict[str, Any] | None
    far_beyond: float | None
    centers: list[list[float]] | BlobRef


def model_of(result: Result) -> Model:
    """The model of an accepted result."""
    assert result.centers is not None
    origin, receipt = result.origin, result.receipt
    reading = _without_columns(origin.reading)
    preparation = Preparation(
        columns=origin.description.columns,
        dtype=dtype_of_rows(receipt),
        missing=reading.missing,
        fills=origin.fills,
        scaling=origin.scaling,
        left_out=None if reading.columns_named else list(origin.description.left_out),
    )
    return Model(
        receipt.job, result.measure, preparation, result.centers, reading, result.far_beyond
    )


def write_model(folder: Path, model: Model) -> None:
    preparation, centers = model.preparation, model.scaled_centers
    inline = centers.size <= MAX_INLINE_VALUES
    if not inline:
        np.save(folder / MODEL_CENTERS, centers)
    saved = _ModelFile(
        job=model.job,
        algorithm=model.measure.algorithm,
        metric=model.measure.metric,
        dtype=cast(_RowType, preparation.dtype),
        columns=model.columns,
        left_out=None if preparation.left_out is None else list(preparation.left_out),
        reading=model.reading,
        fills=None if preparation.fills is None else preparation.fills.tolist(),
        scaling=None if preparation.scaling is None else preparation.scaling.to_dict(),
        far_beyond=model.far_beyond,
        centers=centers.tolist() if inline else Blob(centers).ref,
    )
    lines = [
        b'  "%s": %s' % (name.encode(), msgspec.json.encode(value))
        for name, value in msgspec.structs.asdict(saved).items()
    ]
    (folder / MODEL).write_bytes(b"{\n" + b",\n".join(lines) + b"\n}\n")


def load_model(path: str | PathLike[str]) -> Model:
    """Load model.json, or that of a result folder. Raises InputError.

    If a receipt lies beside it, the model must be the one that the receipt covers.
    """
    file = Path(path) / MODEL if Path(path).is_dir() else Path(path)
    file = file.with_name(MODEL) if file.name == RECEIPT else file
    receipt = read_receipt(beside) if (beside := file.with_name(RECEIPT)).exists() else None
    if isinstance(receipt, Receipt) and not file.exists() and file.name == MODEL:
        raise InputError(_why_no_model(file.parent, receipt))
    model, centers = read_model(file)
    try:
        if isinstance(receipt, StudyReceipt):
            receipt.verify(None)
            receipt.compare_model(model)
        elif receipt is not None:
            receipt.verify(receipt.keys)
            compare_model(model, centers, receipt, Source.of(receipt))
    except MalformedError as error:
        raise InputError(f"{beside} does not cover the model beside it: {error}") from error
    return model


def read_model(file: Path) -> tuple[Model, BlobRef]:
    """A model, with the hash of its centers. Raises InputError."""
    text = read_small_file(file)
    if MODEL_MARK not in text[:256]:
        raise InputError(f"{file} is not a vericlust model; name the folder that --out wrote")
    try:
        fields = canonical.loads(text.encode(), exact_integers=True)
        if isinstance(fields, dict) and fields.get("format") != MODEL_FORMAT:
            raise InputError(f"it has format {fields.get('format')}; upgrade vericlust to read it")
        return _model_in(msgspec.convert(fields, _ModelFile), file.parent)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error


def compare_model(model: Model, centers: BlobRef, receipt: Receipt, source: Source | None) -> None:
    """Compare all that decides a label. Raises MalformedError."""
    preparation = model.preparation
    pairs: dict[str, tuple[object, object]] = {
        "id": (model.job, receipt.job),
        "centers": (centers, receipt.released.get("centers")),
        "algorithm and metric": (model.measure, Measure.of(receipt)),
        "type of number": (preparation.dtype, dtype_of_rows(receipt)),
    }
    if source is not None:
        pairs |= {
            "columns": (sources.texts_sha256(model.columns), source.columns_sha256),
            "options for reading": (model.reading, _without_columns(source.reading)),
            "fill values": (sources.fills_sha256(preparation.fills), source.fills_sha256),
            "scaling": (sources.scaling_sha256(preparation.scaling), source.scaling_sha256),
        }
    for what, (saved, signed) in pairs.items():
        if saved != signed:
            raise MalformedError(f"{MODEL} does not hold the job's {what}")


def _model_in(saved: _ModelFile, folder: Path) -> tuple[Model, BlobRef]:
    centers: Array
    if isinstance(saved.centers, BlobRef):
        centers = np.lib.format.open_memmap(folder / MODEL_CENTERS, "r")
    else:
        centers = np.array(saved.centers, np.float64)
    width = len(saved.columns)
    if centers.dtype != np.float64 or centers.shape[1:] != (width,) or not len(centers):
        raise InputError("its centers do not have one number for each column")
    ref = Blob(centers).ref
    if isinstance(saved.centers, BlobRef) and ref != saved.centers:
        raise InputError(f"{MODEL_CENTERS} does not hold its centers")
    if not -LARGEST_VALUE <= centers.min() <= centers.max() <= LARGEST_VALUE:
        raise InputError("its centers are too large for any data")
    fills = None if saved.fills is None else np.array(saved.fills)
    scaling = None if saved.scaling is None else Scaling.from_dict(saved.scaling)
    means = None if scaling is None else scaling.mean
    if any(each is not None and len(each) != width for each in (fills, means)):
        raise InputError("its fill values or its scaling do not have one number for each column")
    preparation = Preparation(
        saved.columns, saved.dtype, saved.reading.missing, fills, scaling, saved.left_out
    )
    measure = Measure(saved.algorithm, saved.metric)
    return Model(saved.job, measure, preparation, centers, saved.reading, saved.far_beyond), ref


def _without_columns(reading: Reading | None) -> Reading:
    """A model lists its columns by itself, also where they are too many for a receipt."""
    return msgspec.structs.replace(reading or Reading(), columns=None)


def _why_no_model(folder: Path, receipt: Receipt) -> str:
    if receipt.verdict != "accepted":
        return f"the result in {folder} was rejected, so it has no model"
    advice = "run its job again on the data that it clustered, with the same options"
    if receipt.kind == "kmeans":
        start = f"--init {folder / 'centers.csv'}"
        advice += f" but `{start}` and another --out. The clusters keep their numbers"
    if receipt.isolated and receipt.format > 1:
        advice += f". Or, if its deployment has kept it: `vericlust result {receipt.job} --out DIR`"
    return f"{folder} has no {MODEL}, which earlier releases did not write. To get one, {advice}"
