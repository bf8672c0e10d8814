"""Options that several commands share, and how commands print."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

from vericlust_common.errors import InputError
from vericlust_common.records import JobOptions

_READING = "Reading the data"
_RUNNING = "Running the job"


def option(help: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    """An option whose choices, if it has any, ignore case."""
    return typer.Option(*names, help=help, rich_help_panel=panel, case_sensitive=False, **settings)


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="CSV, TSV or spaced text (gzipped or not), Parquet, xlsx, NPY or NPZ. "
        "FILE:NAME picks a sheet or an array, and - reads standard input.",
    ),
]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Json = Annotated[bool, option("Print one JSON object on standard output.", "--json")]
Out = Annotated[
    Path | None,
    option("Write labels.csv, centers.csv, receipt.json and report.html here.", metavar="DIR"),
]
Seed = Annotated[int, option("Fixes the random choices, but none that a check depends on.")]

Columns = Annotated[
    str | None,
    option("The columns to use, instead of all numeric ones.", panel=_READING, metavar="A,B"),
]
IdColumn = Annotated[
    str | None,
    option("Carry this column into labels.csv.", "--id", panel=_READING, metavar="COLUMN"),
]
MissingValues = Annotated[
    Literal["refuse", "drop", "median"],
    option("What to do about missing values.", "--missing", panel=_READING),
]
ScaleColumns = Annotated[
    Literal["none", "standard"],
    option("Give each column mean 0 and variance 1 first.", "--scale", panel=_READING),
]
Header = Annotated[
    bool | None,
    option("Whether a row names the columns.", "--header/--no-header", panel=_READING),
]
Separator = Annotated[
    str | None,
    option("One character, tab or space.", panel=_READING, metavar="CHAR"),
]
Decimal = Annotated[Literal["point", "comma"] | None, option("The decimal mark.", panel=_READING)]
Encoding = Annotated[
    str | None,
    option("The data file's encoding, if not UTF-8.", panel=_READING, metavar="NAME"),
]

_deployment = {"envvar": "VERICLUST_DEPLOYMENT", "metavar": "DIR"}
Deployment = Annotated[
    Path,
    option("The folder that `vericlust init` made, or a client's credential file.", **_deployment),
]
OptionalDeployment = Annotated[
    Path | None,
    option("Run on this deployment, instead of in this process.", panel=_RUNNING, **_deployment),
]
Detach = Annotated[
    bool,
    option(
        "Print the job's id once it is accepted for running, and exit.", "--detach", panel=_RUNNING
    ),
]
Deadline = Annotated[
    float | None, option("Fail the job after so long.", panel=_RUNNING, metavar="SECONDS")
]
MaxAttempts = Annotated[int, option("Fail the job after so many lost attempts.", panel=_RUNNING)]
IdempotencyKey = Annotated[
    str | None,
    option("Submitting again with this key gives the same job.", panel=_RUNNING, metavar="KEY"),
]
Threads = Annotated[
    int | None,
    option("Threads to use without a deployment; all cores by default.", panel=_RUNNING, min=1),
]


def job_options(deadline: float | None, max_attempts: int, key: str | None) -> JobOptions:
    """Raises InputError."""
    given = {"deadline": deadline, "max_attempts": max_attempts, "idempotency_key": key}
    try:
        return msgspec.convert(given, JobOptions)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        raise InputError(f"--{name.rstrip('`').replace('_', '-')}: {problem}") from error


def print_json(value: object) -> None:
    """One line of ASCII. `value` may hold msgspec structs and dataclasses."""
    typer.echo(json.dumps(msgspec.json.decode(msgspec.json.encode(value))))


def tell(message: str) -> None:
    """Say something to the person at the terminal, apart from the command's output."""
    typer.echo(printable(message), err=True)


def printable(text: str) -> str:
    """Names from files and words from pools must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
