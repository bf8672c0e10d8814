"""Runs a grid, and saves what it measured."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from vericlust_drills.experiments import detection, robustness, traps
from vericlust_drills.experiments.grids import DetectionGrid, Grid, RobustnessGrid
from vericlust_drills.experiments.records import Record
from vericlust_drills.experiments.samples import Source
from vericlust_drills.experiments.trials import seeded


def sweep(grid: Grid, data_folder: Path) -> Iterator[Record]:
    """Each record as soon as it is measured. Raises InputError."""
    sources = [Source(data, data_folder, seeded(grid.seed, data.name)) for data in grid.data]
    with threadpool_limits(1):
        for source in sources:
            if isinstance(grid, DetectionGrid):
                yield from detection.measure(grid, source)
            elif isinstance(grid, RobustnessGrid):
                yield from robustness.measure(grid, source)
            else:
                yield from traps.measure(grid, source)


def write_results(grid: Grid, records: Sequence[Record], folder: Path, name: str) -> list[Path]:
    """Write the table and the plot, each whole or not at all."""
    from matplotlib import rc_context

    from vericlust_drills.experiments import plots

    folder.mkdir(parents=True, exist_ok=True)
    table, picture, draft = (folder / f"{name}.{suffix}" for suffix in ("csv", "png", "draft"))
    with draft.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(records[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
    draft.replace(table)
    with rc_context({"text.parse_math": False}):
        figure = getattr(plots, str(grid.__struct_config__.tag))(records)
        figure.savefig(draft, format="png", dpi=110)
    draft.replace(picture)
    return [table, picture]
