"""`vericlust experiment`."""

from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.options import Json, option, print_json, tell
from vericlust_common.errors import InputError

_RESULTS = Path("results")


def experiment(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The grid to sweep.")],
    out: Annotated[Path, option("Write FILE.csv and FILE.png here.", metavar="DIR")] = _RESULTS,
    data: Annotated[
        Path | None,
        option(
            "The folder of the grid's data files, if not the grid's own.",
            metavar="DIR",
            envvar="VERICLUST_DATA",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Sweep data, cheats and checks in this process, and write a table and a plot."""
    from vericlust.results.outputs import require_writable
    from vericlust_drills.experiments import read_grid, sweep, write_results

    grid = read_grid(file)
    folder = data or file.parent
    require_writable(out)
    inputs = {(folder / name).resolve() for each in grid.data for name in each.files}
    if (table := (out / f"{file.stem}.csv").resolve()) in inputs:
        raise InputError(f"--out would overwrite the input {table}; name another folder")
    records = []
    for record in sweep(grid, folder):
        records.append(record)
        tell(" ".join(f"{name}={value}" for name, value in record.items()))
    written = [str(path) for path in write_results(grid, records, out, file.stem)]
    if as_json:
        print_json({"records": records, "files": written})
    else:
        typer.echo("\n".join(written))
