"""Ends a command: saves a result, prints it, and sets the exit status."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from vericlust.cli.options import Json, option, print_json, printable, tell
from vericlust.results.formats import Contents, Format
from vericlust.results.profiles import Profiles
from vericlust.results.result import Result
from vericlust.wording import counted, duration, listed, number, sentence
from vericlust_common.errors import InputError

_NAMED_ROWS = 5
_LISTED_SIZES = 8
_DESCRIBED_CLUSTERS = 12
_NOTABLE_SECONDS = 10
_PANEL = "Saving the result"


@dataclass(frozen=True)
class OutputOptions:
    """The options that say where a result is saved and how it is printed."""

    out: Annotated[
        Path | None,
        option(
            "Write the labels, the centers, model.json, receipt.json and report.html here.",
            panel=_PANEL,
            metavar="DIR",
        ),
    ] = None
    format: Annotated[Format, option("Of the labels and the centers.", panel=_PANEL)] = "csv"
    distances: Annotated[
        bool, option("Add each row's distance to its center.", "--distances", panel=_PANEL)
    ] = False
    annotate: Annotated[
        bool,
        option("Also write the input table with a `cluster` column.", "--annotate", panel=_PANEL),
    ] = False
    as_json: Json = False

    @property
    def contents(self) -> Contents:
        return Contents(self.format, self.distances, self.annotate)

    @property
    def needing_rows(self) -> str | None:
        """One of the given options for which the job's rows must be at hand, if any."""
        return "--annotate" if self.annotate else "--distances" if self.distances else None

    def require_writable(self, inputs: Sequence[str | None] = ()) -> None:
        """Raise InputError if the results cannot be written as asked, or would overwrite an input.

        Call it before the job, with DATA first among the inputs.
        """
        if self.out is None:
            if self.contents != Contents():
                raise InputError(f"{self.needing_rows or '--format'} needs --out")
            return
        from vericlust.results.outputs import require_writable

        if self.needing_rows and inputs and is_dataset(inputs[0] or ""):
            raise InputError(
                f"{self.needing_rows} needs the rows here, and {inputs[0]} is a dataset. Run the "
                f"job without it, then `vericlust result JOB --data FILES {self.needing_rows}`"
            )
        require_writable(self.out, inputs, self.contents)

    def present(self, result: Result) -> None:
        """Save and print a result. Raises typer.Exit(1) unless it is accepted."""
        if self.out is not None:
            from vericlust.results.outputs import write_outputs

            tell(f"Wrote {listed(write_outputs(self.out, result, self.contents))} to {self.out}.")
            for remark in result.model_remarks:
                tell(remark)
        if self.as_json:
            print_json(summary(result))
        else:
            typer.echo(printable("\n".join(_lines(result))))
        if not result.accepted:
            raise typer.Exit(1)


def is_dataset(data: str) -> bool:
    return data.startswith("@") and not Path(data).exists()


def describe_sizes(sizes: list[int]) -> str:
    """As in "3 clusters of 50, 62 and 38 rows"."""
    few = len(sizes) <= _LISTED_SIZES
    spread = listed(list(map(str, sizes))) if few else f"{min(sizes)} to {max(sizes)}"
    return f"{counted(len(sizes), 'cluster')} of {spread} rows"


def summary(result: Result) -> dict[str, Any]:
    """What `--json` prints."""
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
        **({"choice": result.choice} if result.choice else {}),
        **receipt.summary,
        "verdict": receipt.verdict,
        "job": receipt.job,
        "kind": receipt.kind,
        "rows": result.row_count,
        "columns": description.columns,
        "clusters": len(result.sizes) or receipt.parameters.get("k"),
        "sizes": result.sizes,
        "descriptions": _descriptions(result),
        "left_out": description.left_out,
        "dropped_rows": 0 if result.origin.kept is None else int((~result.origin.kept).sum()),
        "notes": description.notes + result.remarks,
        "isolated": receipt.isolated,
        "findings": receipt.findings,
        "attempts": receipt.attempts,
        "spent": receipt.spent._asdict(),
    }


def _descriptions(result: Result) -> list[str]:
    profiles = Profiles.of(result)
    return [] if profiles is None else profiles.descriptions


def _lines(result: Result) -> list[str]:
    lines = [sentence(result.headline)]
    if result.choice:
        from vericlust.results.reports.choice import choice_lines

        lines[:0] = choice_lines(result.choice, result.row_count)
    lines += [f"  {sentence(text)}" for finding in result.findings for text in finding if text]
    names = result.names
    for row, own, nearer in result.first_moves(_NAMED_ROWS):
        lines.append(f"  {row} would move from cluster {names[own]} to {names[nearer]}")
    if sizes := result.sizes:
        figures = [describe_sizes(sizes)]
        figures += [f"{name} {number(value, 6)}" for name, value in result.figures.items()]
        lines.append(sentence("; ".join(figures)))
        if result.moves is None and 1 < len(sizes) <= _DESCRIBED_CLUSTERS:
            lines += [f"  {at}: {text}" for at, text in enumerate(_descriptions(result))]
    if (spent := result.receipt.spent).pools >= _NOTABLE_SECONDS:
        owner = "" if spent.owner is None else f" The owner took {duration(spent.owner)}."
        lines.append(
            f"The pools report {duration(spent.pools)} of work, "
            f"and the verifiers took {duration(spent.verifiers)}.{owner}"
        )
    return lines + result.remarks
