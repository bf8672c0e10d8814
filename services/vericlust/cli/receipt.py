"""`vericlust receipt`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.data import DataOptions
from vericlust.cli.options import Json, OptionalDeployment, grouped, option, print_json, printable
from vericlust.results.result import caveats_of
from vericlust.results.study_receipt import StudyReceipt
from vericlust.results.verification import Verification, verify_receipt
from vericlust.wording import counted, listed, number
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.keyring import Keyring
from vericlust_common.protocol.keyspace import CLIENT_ROLES
from vericlust_common.protocol.receipts import Receipt

_UNTRUSTED = (
    "The keys came from the receipt itself, so this shows that it is whole, not who signed it."
)


@dataclass(frozen=True)
class _ComparedData(DataOptions):
    data: Annotated[
        list[str],
        option(
            "Also compare this data and, for k-means, test the result on it again. It may be a "
            "folder, a glob or an s3:// prefix, and given several times. Only a receipt of format "
            "1 needs the options for reading it.",
            metavar="DATA",
        ),
    ] = ()  # type: ignore[assignment]


@grouped
def receipt(
    path: Annotated[
        Path, typer.Argument(metavar="RECEIPT", help="receipt.json, or the folder that holds it.")
    ],
    source: _ComparedData,
    keys: Annotated[
        Path | None, option("The deployment's public-keys.json.", metavar="FILE")
    ] = None,
    weights: Annotated[
        str | None, option("The job's weights, to go with --data.", metavar="FILE")
    ] = None,
    deployment: OptionalDeployment = None,
    as_json: Json = False,
) -> None:
    """Check a receipt offline, and the result files beside it.

    Exits with 0 only if it is valid and its verdict is "accepted".
    """
    trusted: Path | Keyring | None = keys or deployment
    if keys is None and deployment and not deployment.is_dir():
        trusted = Credential.load(deployment, *CLIENT_ROLES).keyring
    found = verify_receipt(
        path, trusted, source.data or None, weights=weights, reading=source.reading()
    )
    if as_json:
        print_json(
            {
                "valid": found.valid,
                "problem": found.problem,
                **(
                    {"study": found.study.terms_json.get("id")}
                    if found.study
                    else {"job": found.receipt.job}
                ),
                "format": (found.study or found.receipt).format,
                "verdict": "accepted" if found.accepted else "rejected",
                "trusted_keys": found.trusted_keys,
                "compared": found.compared,
                "established": found.established,
                "not_covered": found.not_covered,
                "caveats": _caveats(found),
            }
        )
    elif found.problem:
        typer.echo(printable(f"Not valid: {found.problem}."))
    else:
        typer.echo(printable("\n".join(_describe(found))))
    if not found.accepted:
        raise typer.Exit(1)


def _caveats(found: Verification) -> list[str]:
    return caveats_of(found.receipt) if found.valid and not found.study else found.caveats


def _describe(found: Verification) -> list[str]:
    lines = _of_study(found.study) if found.study else _of_job(found.receipt)
    lines += [f"  {text}" for text in _caveats(found)]
    if found.compared:
        lines.append(
            f"Its {'clusters' if found.study else 'hashes'} match {listed(found.compared)}."
        )
    lines += found.established + found.not_covered
    if not found.trusted_keys:
        lines.append(_UNTRUSTED)
        if found.receipt.isolated:
            lines.append("Name the deployment's keys with --keys or --deployment.")
    return lines


def _of_study(document: StudyReceipt) -> list[str]:
    terms, answers = document.terms, counted(len(document.answers), "answer")
    return [
        f"Valid: the study {terms.name} ({terms.id[:12]}), by {terms.analyst}, had {answers} for "
        f"an epsilon of {number(document.epsilon_spent, 3)}, within its budget of "
        f"{terms.budget.epsilon:g}."
    ]


def _of_job(document: Receipt) -> list[str]:
    count = len(document.attempts)
    shared = count > 1 and all(attempt.state == "accepted" for attempt in document.attempts)
    how = f"from the work of {count} pools" if shared else f"after {counted(count, 'attempt')}"
    lines = [f"Valid: job {document.job} was {document.verdict}, {how}."]
    for finding in document.findings[-1:]:
        lines += [f"  {text}" for text in (finding.statement, finding.caveat) if text]
    return lines
