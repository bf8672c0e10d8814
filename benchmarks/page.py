"""Writes a section's figures into the performance page, as a table and a plot."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.rows import Row

_BAR_COLOR = "#4a6f96"


def write_section(folder: Path, section: str, rows: Sequence[Row]) -> None:
    """Replace the section's block in `performance.md`, or append one, and draw its plot."""
    measures: dict[str, list[Row]] = {}
    for row in rows:
        measures.setdefault(row.measure, []).append(row)
    image = f"images/bench-{section}.png"
    (folder / "images").mkdir(parents=True, exist_ok=True)
    _plot(measures, folder / image)

    lines = [f"![The figures below, as bars]({image})", ""]
    lines += ["| Case | Figure | Measured |", "|---|--:|---|"]
    for measure, cases in measures.items():
        lines.append(f"| **{measure}** | | |")
        lines += [f"| {row.case} | {row.format(row.figure)} | {row.detail} |" for row in cases]
    opening, closing = f"<!-- bench: {section} -->", "<!-- end -->"
    block = "\n".join([opening, *lines, closing])

    page = folder / "performance.md"
    text = page.read_text("utf-8") if page.exists() else ""
    text, found = re.subn(f"{opening}.*?{closing}", lambda _: block, text, flags=re.DOTALL)
    page.write_text(text if found else f"{text}\n{block}\n", "utf-8")


def _plot(measures: dict[str, list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure

    heights = [len(cases) for cases in measures.values()]
    figure = Figure((9, 0.24 * sum(heights) + 0.4 * len(heights)), layout="constrained")
    grid = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
    for axes, (measure, cases) in zip(grid[:, 0], measures.items(), strict=True):
        figures = [row.figure for row in cases]
        bars = axes.barh(range(len(cases)), figures, height=0.7, color=_BAR_COLOR)
        axes.bar_label(bars, [row.format(row.figure) for row in cases], padding=3, size=8)
        axes.set_yticks(range(len(cases)), [row.case.replace("`", "") for row in cases], size=8)
        axes.set(xlim=(0, 1.15 * max(figures)), ylim=(len(cases) - 0.5, -0.5), xticks=[])
        axes.set_title(measure.replace("`", ""), loc="left", size=9, weight="bold")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
