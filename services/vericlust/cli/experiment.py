"""`vericlust experiment`."""

from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.options import Json, option, print_json, tell


def experiment(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The grid to sweep.")],
    out: Annotated[Path, option("Write FILE.csv and FILE.png here.", metavar="DIR")] = Path(),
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
    from vericlust.experiments import read_grid, sweep, write_results
    from vericlust.outputs import require_writable

    grid = read_grid(file)
    require_writable(out)
    records = []
    for record in sweep(grid, data or file.parent):
        records.append(record)
        tell(" ".join(f"{name}={value}" for name, value in record.items()))
    written = [str(path) for path in write_results(grid, records, out, file.stem)]
    if as_json:
        print_json({"records": records, "files": written})
    else:
        typer.echo("\n".join(written))
