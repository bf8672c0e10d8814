"""Ends a command: saves a result, prints it, and sets the exit status."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import typer

from vericlust.cli.options import Json, Out, print_json, printable, tell
from vericlust.results import Result
from vericlust.wording import counted, listed, number, sentence


@dataclass(frozen=True)
class OutputOptions:
    out: Out = None
    as_json: Json = False

    def require_writable(self, inputs: Iterable[str | None] = ()) -> None:
        """Raises InputError."""
        if self.out is not None:
            from vericlust.outputs import require_writable

            require_writable(self.out, inputs)

    def present(self, result: Result, details: Iterable[str] = ()) -> None:
        """Raises typer.Exit(1) unless the result is accepted."""
        if self.out is not None:
            from vericlust.outputs import write_outputs

            tell(f"Wrote {listed(write_outputs(self.out, result))} to {self.out}.")
        if self.as_json:
            print_json(_summary(result))
        else:
            typer.echo(printable("\n".join([*_lines(result), *details])))
        if not result.accepted:
            raise typer.Exit(1)


def _summary(result: Result) -> dict[str, Any]:
    receipt, description = result.receipt, result.origin.description
    unreleased = {"inertia": None} if receipt.kind == "kmeans" else {}
    return {
        **unreleased,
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
    }


def _lines(result: Result) -> list[str]:
    lines = [sentence(result.headline)]
    for finding in result.receipt.findings:
        lines += [f"  {sentence(text)}" for text in (finding.statement, finding.caveat) if text]
    if result.sizes:
        sizes = listed([f"{size:,}" for size in result.sizes], 12)
        figures = [f"{counted(len(result.sizes), 'cluster')} of {sizes} rows"]
        figures += [f"{name} {number(value, 6)}" for name, value in result.figures.items()]
        lines.append(sentence("; ".join(figures)))
    return lines + result.remarks
