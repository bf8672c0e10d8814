"""The names of the files that `--out` writes, and which of them a folder holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from vericlust.results.sources import as_cells
from vericlust_common.errors import InputError

Format = Literal["csv", "parquet", "npy"]
FORMATS: tuple[Format, ...] = get_args(Format)

RECEIPT = "receipt.json"
REPORT = "report.html"
SCALING = "scaling.json"
WRONG_ROWS = "wrong-rows.csv"
FAR_ROWS = "far-rows.csv"
MODEL = "model.json"
MODEL_CENTERS = "model.npy"
ANNOTATED = ("annotated.csv", "annotated.parquet")
IDS = "ids.csv"
"""An array cannot hold ids beside the labels, so the format npy has this file too."""

MODEL_MARK = "vericlust model"
MAX_JSON_BYTES = 16 * 2**20
"""For a receipt, a model or a file of keys."""


@dataclass(frozen=True)
class Contents:
    """What is asked for in a folder of labels."""

    format: Format = "csv"
    distances: bool = False
    annotate: bool = False

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"format must be csv, parquet or npy, not {self.format!r}")

    @property
    def label_files(self) -> list[str]:
        """All the files that the labels may take."""
        return label_files(self.format) + list(ANNOTATED) * self.annotate


def label_files(format: Format) -> list[str]:
    """The file of labels, and then any that may go with it."""
    return [f"labels.{format}", *["outliers.npy", "distances.npy", IDS] * (format == "npy")]


ALL_FILES = [
    *(name for each in FORMATS for name in (*label_files(each), f"centers.{each}")),
    *(REPORT, SCALING, WRONG_ROWS, MODEL, MODEL_CENTERS, *ANNOTATED, RECEIPT),
]


def format_in(folder: Path) -> Format | None:
    """The format of the labels in a folder.

    A run removes those of the run before, so any in a later format than this are the user's own.
    """
    return next((each for each in FORMATS if (folder / f"labels.{each}").exists()), None)


def holds_model(folder: Path) -> bool:
    """Whether the folder has a model.json that is vericlust's. Other programs use that name too."""
    try:
        with (folder / MODEL).open("rb") as stream:
            return MODEL_MARK.encode() in stream.read(256)
    except OSError:
        return False


def written_earlier(folder: Path) -> list[str]:
    """The files that an earlier job or prediction may have put in a folder."""
    format = format_in(folder) or "csv"
    names = [*label_files(format), *ANNOTATED]
    if holds_model(folder):
        return [*names, f"centers.{format}", MODEL, MODEL_CENTERS]
    return [*names, FAR_ROWS] if (folder / FAR_ROWS).exists() else []


def require_none_foreign(
    folder: Path, names: list[str], earlier: list[str], format: Format
) -> None:
    """Raise InputError if a file of the user's own would be overwritten, or taken for labels."""
    mistaken = [f"labels.{each}" for each in FORMATS[: FORMATS.index(format)]]
    for name in names + mistaken:
        if name not in earlier and (folder / name).exists():
            raise InputError(
                f"--out: vericlust did not write {folder / name}; move it, or name another folder"
            )


def id_header(id_column: str, others: Iterable[str], *, as_text: bool = True) -> str:
    """What the column of ids is called beside these others, in CSV or else in Parquet."""
    (name,) = as_cells([id_column]) if as_text else [id_column]
    return f"{name} (id)" if name.lower() in (*others, "outlier") else name


def read_small_file(file: Path) -> str:
    """Raises InputError."""
    try:
        with file.open("rb") as stream:
            text = stream.read(MAX_JSON_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    if len(text) > MAX_JSON_BYTES:
        raise InputError(f"{file} is over {MAX_JSON_BYTES >> 20} MiB, so not one of vericlust's")
    return text.decode("utf-8-sig", errors="replace")
