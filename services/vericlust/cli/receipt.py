"""`vericlust receipt`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from vericlust.cli.data import DataOptions
from vericlust.cli.options import Json, OptionalDeployment, grouped, option, print_json, printable
from vericlust.deployment import layout
from vericlust.wording import counted, listed
from vericlust_common.credentials import Credential
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.parcels import Blob
from vericlust_common.receipts import PublicKeys, Receipt

_FILE_OF = {"labels": "labels.csv", "outliers": "labels.csv", "centers": "centers.csv"}
_UNTRUSTED = (
    "The keys came from the receipt itself, so this shows that it is whole, not who signed it."
)


@dataclass(frozen=True)
class _ComparedData(DataOptions):
    data: Annotated[
        str, option("Also compare this data, read with the job's own options.", metavar="FILE")
    ] = ""


@grouped
def receipt(
    path: Annotated[
        Path, typer.Argument(metavar="RECEIPT", help="receipt.json, or the folder that holds it.")
    ],
    source: _ComparedData,
    keys: Annotated[
        Path | None, option("The deployment's public-keys.json.", metavar="FILE")
    ] = None,
    deployment: OptionalDeployment = None,
    as_json: Json = False,
) -> None:
    """Check a receipt offline, and the labels and centers beside it.

    Exits with 0 only if it is valid and its verdict is "accepted".
    """
    file = path / "receipt.json" if path.is_dir() else path
    document = Receipt.from_json(_read(file))
    trusted = _trusted_keys(keys, deployment)
    rows = source.read().rows if source.data else None
    problem, compared = "", []
    try:
        if trusted and not document.isolated:
            raise MalformedError(
                "it is from an embedded job or an audit, which no deployment signs; check it "
                "without --keys, --deployment or VERICLUST_DEPLOYMENT"
            )
        document.verify(trusted or document.keys)
        if document.released and file.with_name("labels.csv").exists():
            _compare_files(document, file.parent)
            compared += ["labels.csv", "centers.csv"]
        if rows is not None:
            if Blob(rows).ref != document.inputs.get("rows"):
                raise MalformedError(
                    f"the job ran on other rows than those of {source.name}, or read them with "
                    "other options, such as --scale, --missing or --columns"
                )
            compared.append(source.name)
    except InputError as error:
        problem = str(error)
    if as_json:
        print_json(
            {
                "valid": not problem,
                "problem": problem,
                "job": document.job,
                "verdict": "rejected" if problem else document.verdict,
                "trusted_keys": trusted is not None,
                "compared": compared,
            }
        )
    elif problem:
        typer.echo(printable(f"Not valid: {problem}."))
    else:
        typer.echo(printable("\n".join(_describe(document, trusted is not None, compared))))
    if problem or document.verdict != "accepted":
        raise typer.Exit(1)


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error


def _trusted_keys(keys: Path | None, deployment: Path | None) -> PublicKeys | None:
    if keys is None and deployment and not deployment.is_dir():
        return Credential.load(deployment, "operator", "submitter").keys
    if (source := keys or deployment) is None:
        return None
    file = layout.find_file(source, layout.PUBLIC_KEYS)
    try:
        return msgspec.json.decode(_read(file), type=PublicKeys)
    except msgspec.DecodeError as error:
        raise InputError(f"{file} is not a deployment's public-keys.json: {error}") from error


def _compare_files(document: Receipt, folder: Path) -> None:
    from vericlust.outputs import released_arrays

    saved = {name: Blob(array).ref for name, array in released_arrays(folder).items()}
    for name, file in _FILE_OF.items():
        released = document.released.get(name)
        if saved.get(name) != (released if released and released.size else None):
            raise MalformedError(f"{file} does not hold the {name} that were released")


def _describe(document: Receipt, trusted: bool, compared: list[str]) -> list[str]:
    attempts = counted(len(document.attempts), "attempt")
    lines = [f"Valid: job {document.job} was {document.verdict}, after {attempts}."]
    for finding in document.findings[-1:]:
        lines += [f"  {text}" for text in (finding.statement, finding.caveat) if text]
    if compared:
        lines.append(f"Its hashes match {listed(compared)}.")
    if not trusted:
        lines.append(_UNTRUSTED)
        if document.isolated:
            lines.append("Name the deployment's keys with --keys or --deployment.")
    return lines
