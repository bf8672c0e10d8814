"""The benchmark's sections: each is a module here that `rows` describes."""

import importlib
from pathlib import Path

from benchmarks import page
from benchmarks.rows import Row

NAMES = (
    "named",
    "embeddings",
    "shapes",
    "scaling",
    "startup",
    "reading",
    "choosing",
    "prediction",
    "queue",
    "gateway",
    "encrypted",
)
LONG_NAMES = (
    "interfaces",
    "outsourcing",
    "memory",
    "preemption",
    "dashboard",
    "studies",
    "large_study",
)
"""These take minutes each, so they run only when asked for."""


def run(section: str, data: Path | None, out: Path) -> list[Row]:
    rows = []
    for row in importlib.import_module(f"benchmarks.{section}").measure(data):
        print(line(row), flush=True)
        rows.append(row)
    if rows:
        page.write_section(out, section, rows)
    return rows


def line(row: Row) -> str:
    """A row as the benchmark prints it, with its target and whether that is met."""
    figure, target, outcome = row.format(row.figure), "", ""
    if row.target is not None:
        target = f"{'≥' if row.bound == 'at least' else '≤'} {row.format(row.target)}"
        outcome = "met" if row.met else "MISSED"
    return f"{outcome:>8} {figure:>9} {target:<11} {row.measure}: {row.case} ({row.detail})"
