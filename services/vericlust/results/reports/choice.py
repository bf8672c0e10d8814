"""Shows a sweep's scores: as lines of text, as a CSV file, as a plot, and in the report."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import polars as pl

from vericlust.results.reports.pages import render
from vericlust.sweeps.choice import NOT_COVERED, Choice, Score
from vericlust.wording import number

FILES = ("k-scores.csv", "k-scores.svg")
_HEADER = ("k", "inertia", "silhouette", "stability", "gap")
_WIDTH, _HEIGHT, _LEFT, _TOP, _PADDING = 236, 150, 76, 30, 10
_MOST_TICKS = 7


class _Point(NamedTuple):
    x: float
    y: float
    score: Score
    text: str


class _Panel(NamedTuple):
    """One score against k."""

    title: str
    points: list[_Point]
    ticks: list[tuple[float, str]]


def choice_lines(choice: Choice, rows: int) -> list[str]:
    """The table and the reason, for a terminal. `rows` is how many the job had."""
    table = [_HEADER, *map(_cells, choice.scores)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.rjust, cells, widths)) for cells in table]
    lines[1 + [each.k for each in choice.scores].index(choice.k)] += "  <- released"
    return [*lines, choice.reason, _scope(choice, rows), ""]


def choice_files(choice: Choice) -> dict[str, str]:
    """The text of each of `FILES`."""
    table = pl.DataFrame([asdict(each) for each in choice.scores]).write_csv()
    return dict(zip(FILES, (table, _plot(choice)), strict=True))


def choice_section(choice: Choice, rows: int) -> str:
    """The report's section on the sweep, as HTML."""
    table = [(each.k == choice.k, _cells(each)) for each in choice.scores]
    values = {"header": _HEADER, "table": table, "scope": _scope(choice, rows)}
    return render("choice.html", choice=choice, plot=_plot(choice), **values)


def _scope(choice: Choice, rows: int) -> str:
    if choice.scored_rows == rows:
        return NOT_COVERED
    return f"{NOT_COVERED} All but the inertia are of a sample of {choice.scored_rows:,} rows."


def _cells(score: Score) -> tuple[str, ...]:
    shares = (
        "-" if each is None else f"{each:z.3f}" for each in (score.silhouette, score.stability)
    )
    gap = f"{score.gap:.0%}" if score.separated else "-"
    return f"{score.k:,}", number(score.inertia), *shares, gap


def _plot(choice: Choice) -> str:
    scores = choice.scores
    # The values are evenly spaced, which suits both 2-10 and 4,8,16.
    step = (_WIDTH - 2 * _PADDING) / max(len(scores) - 1, 1)
    places = {each.k: round(_PADDING + at * step, 1) for at, each in enumerate(scores)}
    room = _WIDTH / (_MOST_TICKS + 1)
    labelled = [
        k
        for k in list(places)[:: -(-len(places) // _MOST_TICKS)]
        if abs(places[k] - places[choice.k]) > 0.7 * room
    ]
    return render(
        "choice_plot.html",
        choice=choice,
        panels=[each for name in _HEADER[1:4] if (each := _panel(name, scores, places))],
        places={k: places[k] for k in (*labelled, choice.k)},
        width=_WIDTH,
        height=_HEIGHT,
        left=_LEFT,
        top=_TOP,
    )


def _panel(name: str, scores: Sequence[Score], places: dict[int, float]) -> _Panel | None:
    values = {each: value for each in scores if (value := getattr(each, name)) is not None}
    if not values:
        return None
    # From 0, so that a flat curve looks flat.
    low, high = min(0, *values.values()), (max(values.values()) if name == "inertia" else 1) or 1

    def place(value: float) -> float:
        return round(_HEIGHT * (high - value) / (high - low), 1)

    points = [_Point(places[s.k], place(value), s, number(value)) for s, value in values.items()]
    ticks = [(place(value), _tick(value)) for value in (0, high / 2, high)]
    return _Panel(name.capitalize(), points, ticks)


def _tick(value: float) -> str:
    return number(value, 3) if value < 1e7 else f"{value:.2g}"
