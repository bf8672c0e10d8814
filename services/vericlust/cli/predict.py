"""`vericlust predict`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from vericlust.cli.data import DataOptions
from vericlust.cli.options import Json, grouped, option, print_json, printable, tell
from vericlust.cli.presenting import describe_sizes, is_dataset
from vericlust.cli.progress import stages
from vericlust.reading import Missing
from vericlust.results import prediction
from vericlust.results.formats import FAR_ROWS, Format
from vericlust.results.model import Model
from vericlust.results.model_file import load_model
from vericlust.wording import counted, listed, number, row_name
from vericlust_common.errors import InputError

_TEXT_OPTIONS = "separator", "decimal", "header", "encoding", "na_values", "keep_totals"
_ALARMING_SHARE = 0.05
"""Of the job's own rows, at most about 1% are far."""


@dataclass(frozen=True)
class _NewData(DataOptions):
    """The model fixes the columns and their scaling. The other options default to the job's."""

    columns: Annotated[str | None, option("", hidden=True)] = None
    scale: Annotated[str | None, option("", hidden=True)] = None  # type: ignore[assignment]
    missing: Annotated[
        Missing | None,
        option("What to do about missing values, if not as the job did.", panel="Reading the data"),
    ] = None  # type: ignore[assignment]

    def options(self) -> dict[str, Any]:
        """Those that were given, as `Model` takes them. Raises InputError."""
        for name in ("columns", "scale"):
            if getattr(self, name) is not None:
                raise InputError(f"--{name} is no option of predict, which uses the job's")
        reading = msgspec.structs.asdict(self.reading())
        given = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return {name: reading[name] for name in given if name in reading}


@grouped
def predict(
    result: Annotated[
        Path, typer.Argument(metavar="RESULT", help="A folder that --out wrote, or its model.json.")
    ],
    source: _NewData,
    out: Annotated[
        Path | None,
        option(f"Write the labels and {FAR_ROWS} here, instead of printing them.", metavar="DIR"),
    ] = None,
    format: Annotated[Format, option("The format of the labels in --out.")] = "csv",
    distances: Annotated[
        bool, option("Add each row's distance to its center.", "--distances")
    ] = False,
    annotate: Annotated[
        bool, option("Also write the input table, with `cluster` and `far`.", "--annotate")
    ] = False,
    as_json: Json = False,
) -> None:
    """Label new rows with the clusters of an earlier job.

    Columns are matched by name, then filled in and scaled exactly as the job's were. It runs here,
    and needs no pool.
    """
    options = source.options()
    if dataset := next((each for each in source.data if is_dataset(each)), None):
        raise InputError(f"predict runs here, so it needs files; {dataset} is a dataset")
    model = load_model(result)
    printing = out is None and not as_json
    with _progress(quiet=printing) as on_rows:
        summary = prediction.predict(
            model,
            source.data,
            sys.stdout.buffer if printing else out,
            format=format,
            distances=distances,
            annotate=annotate,
            on_rows=on_rows,
            **options,
        )
    for note in _carried_over(model, options) + summary.notes:
        tell(note)
    if out is not None:
        tell(f"Wrote {listed(summary.files)} to {out}.")
    if as_json:
        print_json(_as_object(model, summary))
    elif printing:
        tell(_describe(model, summary, source.name))
    else:
        typer.echo(printable(_describe(model, summary, source.name)))


@contextmanager
def _progress(*, quiet: bool) -> Iterator[Callable[[int], None] | None]:
    """Labels that are being printed are progress enough."""
    if quiet:
        yield None
        return
    with stages() as show:
        yield lambda rows: show(f"labelled {counted(rows, 'row')}")


def _carried_over(model: Model, options: dict[str, Any]) -> list[str]:
    """Name the job's options that decide how text is understood, unless they were overridden."""
    recorded = msgspec.to_builtins(model.reading).keys() - options.keys()
    kept = [f"--{name.replace('_', '-')}" for name in _TEXT_OPTIONS if name in recorded]
    return [f"Read with the job's own choice of {listed(kept)}."] if kept else []


def _filled(model: Model, summary: prediction.PredictionSummary) -> dict[str, int]:
    counts = zip(model.columns, summary.filled.tolist(), strict=True)
    return {name: count for name, count in counts if count}


def _as_object(model: Model, summary: prediction.PredictionSummary) -> dict[str, Any]:
    return {
        "job": model.job,
        "rows": summary.rows,
        "dropped_rows": summary.dropped_rows,
        "columns": model.columns,
        "filled": _filled(model, summary),
        "sizes": summary.sizes.tolist(),
        "far_rows": summary.far_rows,
        "first_far_rows": list(summary.first_far_rows),
        "far_beyond": model.far_beyond,
        "notes": summary.notes,
        "files": summary.files,
    }


def _describe(model: Model, summary: prediction.PredictionSummary, name: str) -> str:
    lines = [
        f"Labelled {counted(summary.rows, 'row')} of {name} with the model {model.job}: "
        f"{describe_sizes(summary.sizes.tolist())}."
    ]
    if filled := [f"{name} ({count:,})" for name, count in _filled(model, summary).items()]:
        lines.append(f"Filled in the job's median for the missing values in {listed(filled, 20)}.")
    if summary.dropped_rows:
        lines.append(f"Left {counted(summary.dropped_rows, 'row')} with missing values unlabelled.")
    if model.far_beyond is None:
        lines.append("The model was made without a sample of the rows, so none is flagged as far.")
    elif summary.far_rows:
        rows = [row_name(*each) for each in summary.first_far_rows.items()]
        others = summary.far_rows - len(rows)
        lines.append(
            f"Far from every cluster (over {number(model.far_beyond, 3)} from its center): "
            f"{listed(rows + [f'{others:,} more'] * bool(others))}."
        )
        if summary.far_rows > max(len(rows), _ALARMING_SHARE * summary.rows):
            lines.append(
                f"That is {summary.far_rows / summary.rows:.0%} of the rows, against at most about "
                "1% of the job's own. Check the columns' units, or cluster again."
            )
    return "\n".join(lines)
