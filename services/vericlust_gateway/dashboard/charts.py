"""The overview's charts. pygal draws them as SVG, and the stylesheet colors them."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import pygal
from markupsafe import Markup
from pygal.etree import etree

from vericlust.wording import number
from vericlust_common.protocol.monitoring import PERIODS_KEPT, Overview, Period, Step
from vericlust_gateway.dashboard.templating import age, latency

_WIDTH, _HEIGHT = 380, 150
_SHORTEST_SECONDS = 5
"""The open period is left out until it has lasted so long, since its rate would mean nothing."""
_SPANS = {Step.FIVE_MINUTES: "5 min", Step.HOUR: "1 h", Step.DAY: "24 h"}
_DRAWN = ("plot", "plot overlay")
_Values = tuple[float | None, ...]
_Lines = dict[str, Callable[[Period], float | None]]


class Series(NamedTuple):
    """One line of a chart."""

    name: str
    readings: list[str]
    """Each period's value in words."""


class Chart(NamedTuple):
    """A chart, and its values for a reader who points at it or cannot see it."""

    title: str
    unit: str
    svg: Markup
    times: list[str]
    series: list[Series]


def charts(seen: Overview, step: Step) -> list[Chart]:
    """The queue, the throughput and the latency. Before the owner started, there are no values."""
    newest = int((seen.now - _SHORTEST_SECONDS) // step) * step
    starts = range(newest - (PERIODS_KEPT - 1) * step, newest + 1, step)
    known = {period.start: period for period in seen.trend}
    periods = [known.get(s, Period(s)) if s + step > seen.started else None for s in starts]
    times = [f"{age(newest - start)} ago" for start in starts[:-1]] + ["now"]

    def per_minute(count: int, period: Period) -> float:
        seconds = min(period.start + step, seen.now) - max(period.start, seen.started)
        return float(f"{60 * count / max(seconds, _SHORTEST_SECONDS):.3g}")

    def chart(title: str, unit: str, lines: _Lines, *, timed: bool = False) -> Chart:
        values = tuple(
            tuple(None if each is None else value_of(each) for each in periods)
            for value_of in lines.values()
        )
        series = [
            Series(name, [_in_words(value, timed) for value in line])
            for name, line in zip(lines, values, strict=True)
        ]
        return Chart(title, unit, _draw(values, timed, _SPANS[step]), times, series)

    queue: _Lines = {"waiting": lambda each: each.waiting, "running": lambda each: each.running}
    throughput: _Lines = {
        "accepted": lambda each: per_minute(each.accepted, each),
        "failed": lambda each: per_minute(each.failed, each),
    }
    latencies: _Lines = {"median": lambda each: each.median, "95%": lambda each: each.p95}
    return [
        chart("Queue", "most jobs at once", queue),
        chart("Throughput", "jobs a minute", throughput),
        chart("Latency", "submission to release", latencies, timed=True),
    ]


def _in_words(value: float | None, timed: bool) -> str:
    """A count or, if it is `timed`, seconds."""
    if value is None:
        return "none"
    return latency(value).replace(".0 ", " ") if timed and value else number(value, 3)


@lru_cache(256)
def _draw(lines: tuple[_Values, ...], timed: bool, span: str) -> Markup:
    """The first line also gets a filled area, which makes it series 1 and the next series 2."""
    ticks = _ticks(max((value for line in lines for value in line if value), default=0), timed)
    chart = pygal.Line(
        width=_WIDTH,
        height=_HEIGHT,
        margin=4,
        margin_right=12,
        css=[],
        js=[],
        show_legend=False,
        show_dots=False,
        dots_size=1.5,
        range=(0, ticks[-1]),
        y_labels=[{"value": tick, "label": _in_words(tick, timed)} for tick in ticks],
        x_labels=[f"{span} ago", *[""] * (PERIODS_KEPT - 2), "now"],
        x_labels_major=[f"{span} ago", "now"],
        show_minor_x_labels=False,
        truncate_label=-1,
    )
    chart.add("", [value or 0 for value in lines[0]], fill=True)
    for line in lines:
        chart.add("", list(line), allow_interruptions=True, show_dots=_has_lone_value(line))
    # The rest of pygal's document has inline styles and a script, which our policy forbids.
    groups = (each for each in chart.render_tree().iter("g") if each.get("class") in _DRAWN)
    drawing = "".join(etree.tostring(each, encoding="unicode") for each in groups)
    return Markup(f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" aria-hidden="true">{drawing}</svg>')


def _ticks(most: float, timed: bool) -> list[float]:
    """Zero and two round values, the last at least `most`. Counts get whole ones."""
    half = most / 2 or 1
    unit = (3600 if half > 3600 else 60 if half > 60 else 1) if timed else 1
    power = unit * 10.0 ** math.floor(math.log10(half / unit))
    step = next(power * each for each in (1, 1.5, 2, 3, 4, 5, 7.5, 10) if power * each >= half)
    step = step if timed else math.ceil(step)
    return [0, step, 2 * step]


def _has_lone_value(line: Sequence[float | None]) -> bool:
    """Whether a value has no neighbor, and so would not show as a line."""
    present = [False, *(value is not None for value in line), False]
    return any(
        now and not (before or after) for (before, now), (_, after) in pairwise(pairwise(present))
    )
