"""Ends a command: saves a result, prints it, and sets the exit status."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import typer

from vericlust.cli.options import Json, Out, print_json, printable, tell
from vericlust.results.result import Result
from vericlust.wording import counted, duration, listed, number, sentence

_NAMED_ROWS = 5
_LISTED_SIZES = 8
_NOTABLE_SECONDS = 10


@dataclass(frozen=True)
class OutputOptions:
    """The options that say where a result is saved and how it is printed."""

    out: Out = None
    as_json: Json = False

    def require_writable(self, inputs: Iterable[str | None] = ()) -> None:
        """Raise InputError if `--out` cannot be written, or would overwrite an input."""
        if self.out is not None:
            from vericlust.results.outputs import require_writable

            require_writable(self.out, inputs)

    def present(self, result: Result) -> None:
        """Save and print a result. Raises typer.Exit(1) unless it is accepted."""
        if self.out is not None:
            from vericlust.results.outputs import write_outputs

            tell(f"Wrote {listed(write_outputs(self.out, result))} to {self.out}.")
        if self.as_json:
            print_json(_summary(result))
        else:
            typer.echo(printable("\n".join(_lines(result))))
        if not result.accepted:
            raise typer.Exit(1)


def _summary(result: Result) -> dict[str, Any]:
    receipt, description = result.receipt, result.origin.description
    unreleased = {"inertia": None} if receipt.kind == "kmeans" else {}
    audited = (
        {}
        if result.moves is None
        else {
            "first_wrong_rows": result.origin.in_file(result.moves.rows[:_NAMED_ROWS]).tolist(),
            "cluster_names": result.names,
        }
    )
    return {
        **unreleased,
        **audited,
        **receipt.summary,
        "verdict": receipt.verdict,
        "job": receipt.job,
        "kind": receipt.kind,
        "rows": result.row_count,
        "columns": description.columns,
        "clusters": len(result.sizes) or receipt.parameters.get("k"),
        "sizes": result.sizes,
        "left_out": description.left_out,
        "dropped_rows": 0 if result.origin.kept is None else int((~result.origin.kept).sum()),
        "notes": description.notes + result.remarks,
        "isolated": receipt.isolated,
        "findings": receipt.findings,
        "attempts": receipt.attempts,
        "spent": receipt.spent._asdict(),
    }


def _lines(result: Result) -> list[str]:
    lines = [sentence(result.headline)]
    for finding in result.receipt.findings:
        lines += [f"  {sentence(text)}" for text in (finding.statement, finding.caveat) if text]
    names = result.names
    for row, own, nearer in result.first_moves(_NAMED_ROWS):
        lines.append(f"  {row} would move from cluster {names[own]} to {names[nearer]}")
    if sizes := result.sizes:
        few = len(sizes) <= _LISTED_SIZES
        spread = listed(list(map(str, sizes))) if few else f"{min(sizes)} to {max(sizes)}"
        figures = [f"{counted(len(sizes), 'cluster')} of {spread} rows"]
        figures += [f"{name} {number(value, 6)}" for name, value in result.figures.items()]
        lines.append(sentence("; ".join(figures)))
    if (spent := result.receipt.spent).pools >= _NOTABLE_SECONDS:
        owner = "" if spent.owner is None else f" The owner took {duration(spent.owner)}."
        lines.append(
            f"The pools report {duration(spent.pools)} of work, "
            f"and the verifiers took {duration(spent.verifiers)}.{owner}"
        )
    return lines + result.remarks
