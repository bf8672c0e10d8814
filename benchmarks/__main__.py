"""Measure each section, print its rows against their targets, and write its table and plot."""

import argparse
from pathlib import Path

from benchmarks import sections
from benchmarks.rows import Row
from benchmarks.timing import in_new_process


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with the real data sets")
    parser.add_argument(
        "--only",
        action="append",
        choices=[*sections.NAMES, *sections.LONG_NAMES],
        help="may be repeated",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("build/bench"), help="`docs` refreshes the manual"
    )
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")

    rows: list[Row] = []
    for section in options.only or sections.NAMES:
        print(f"\n{section}", flush=True)
        rows += in_new_process(sections.run, section, options.data, options.out)
    missed = [row for row in rows if not row.met]
    targets = sum(row.target is not None for row in rows)
    print(f"\nThe figures are in {options.out}/performance.md.")
    print(f"{targets - len(missed)} of {targets} targets met.")
    for row in missed:
        print(sections.line(row))


if __name__ == "__main__":
    main()
