"""What a study of 262,144 rows of 4 columns costs."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.encrypted_data import large
from benchmarks.rows import Row
from benchmarks.studies import rows, run_study


def measure(data: Path | None) -> Iterator[Row]:
    yield from rows(run_study(large()._replace(name="262,144 x 4, three sites"), workers=2))
