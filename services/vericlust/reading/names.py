"""How column names are compared, and how the positions of lists are named."""

import unicodedata
from collections.abc import Sequence

from vericlust.arrays import column_names


def fold(name: str) -> str:
    """A name without the differences that people do not mean, such as letter case."""
    return unicodedata.normalize("NFKC", name).casefold().strip().lstrip("'")


def positions_of(name: str, width: int) -> list[str]:
    return [f"{name}[{at}]" for at in range(width)]


def split_position(name: str) -> tuple[str, int] | None:
    """`e[3]` as `e` and 3."""
    stem, bracket, position = name.removesuffix("]").rpartition("[")
    valid = bracket and name.endswith("]") and position.isdecimal() and len(position) < 10
    return (fold(stem), int(position)) if valid else None


def abridged(names: Sequence[str]) -> list[str]:
    """For a message: each run of positions as `e[0] to e[383]`, or as `x0 to x383`."""
    if names[2:] and list(names) == column_names(len(names)):
        return [f"{names[0]} to {names[-1]}"]
    runs: list[list[str]] = []
    for name in names:
        own = split_position(name)
        if own and runs and split_position(runs[-1][-1]) == (own[0], own[1] - 1):
            runs[-1].append(name)
        else:
            runs.append([name])
    return [each for run in runs for each in ([f"{run[0]} to {run[-1]}"] if run[2:] else run)]
