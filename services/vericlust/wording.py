"""Small pieces of English that messages and reports share."""

from collections.abc import Sequence


def listed(items: Sequence[str], limit: int = 8) -> str:
    """Join words, as in "a, b and c", or "a, b and 40 more"."""
    shown = list(items) if len(items) <= limit else [*items[:limit], f"{len(items) - limit:,} more"]
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 row", or "2,500 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def row_name(place: int, row_id: str | None) -> str:
    """As in "row 17", or "row 17 (C10018)" if it has an id."""
    return f"row {place} ({row_id})" if row_id else f"row {place}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def pace(iteration: int, moving: float, seconds_left: float | None) -> str:
    """Write a job's progress, as in "iteration 4, 2.5% of rows moving, about 30.0 s left"."""
    left = f", about {duration(seconds_left)} left" if seconds_left else ""
    return f"iteration {iteration:,}, {number(100 * moving, 3)}% of rows moving{left}"


def number(value: float | str, digits: int = 4) -> str:
    """At least `digits` significant digits, and an exponent only for the very small or large."""
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def sentence(text: str) -> str:
    """Give a text a capital and a full stop."""
    return text and text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else ".")
