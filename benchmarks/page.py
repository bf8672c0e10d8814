"""Writing a section's table and plot into the performance page."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.rows import Row

_MET, _MISSED, _REPORTED = "#2a7f62", "#c8452f", "#8a94a0"


def cells(row: Row) -> tuple[str, str, str]:
    """A row's figure, target and outcome, as text."""
    if row.target is None:
        return _amount(row.figure, row.unit), "", ""
    target = f"{'≥' if row.bound == 'at least' else '≤'} {_amount(row.target, row.unit)}"
    return _amount(row.figure, row.unit), target, "met" if row.met else "MISSED"


def write_section(folder: Path, section: str, rows: Sequence[Row]) -> None:
    """Replace the section's block in `performance.md`, or append one, and draw its plot."""
    measures: dict[str, list[Row]] = {}
    for row in rows:
        measures.setdefault(row.measure, []).append(row)
    image = f"images/bench-{section}.png"
    (folder / "images").mkdir(parents=True, exist_ok=True)
    _plot(measures, folder / image)

    lines = [f"![The figures below, against their targets]({image})", ""]
    lines += ["| Case | Figure | Target | | Measured |", "|---|--:|--:|---|---|"]
    for measure, cases in measures.items():
        lines.append(f"| **{measure}** | | | | |")
        lines += [f"| {row.case} | {' | '.join(cells(row))} | {row.detail} |" for row in cases]
    opening, closing = f"<!-- bench: {section} -->", "<!-- end -->"
    block = "\n".join([opening, *lines, closing])

    page = folder / "performance.md"
    text = page.read_text("utf-8") if page.exists() else ""
    text, found = re.subn(f"{opening}.*?{closing}", lambda _: block, text, flags=re.DOTALL)
    page.write_text(text if found else f"{text}\n{block}\n", "utf-8")


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f}{unit}" if abs(value) >= 100 else f"{value:.3g}{unit}"


def _plot(measures: dict[str, list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure

    heights = [len(cases) for cases in measures.values()]
    figure = Figure((9, 0.24 * sum(heights) + 0.4 * len(heights) + 0.3), layout="constrained")
    grid = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
    for axes, (measure, cases) in zip(grid[:, 0], measures.items(), strict=True):
        reach = max(max(row.figure, row.target or 0) for row in cases)
        for place, row in enumerate(cases):
            color = _REPORTED if row.target is None else _MET if row.met else _MISSED
            axes.barh(place, row.figure, height=0.7, color=color)
            if row.target is not None:
                axes.vlines(row.target, place - 0.45, place + 0.45, color="black")
            amount, target, _ = cells(row)
            caption = f"{amount} (target {target})" if target else amount
            axes.text(1.02 * reach, place, caption, va="center", size=8)
        axes.set_yticks(range(len(cases)), [row.case.replace("`", "") for row in cases], size=8)
        axes.set(xlim=(0, 1.35 * reach), ylim=(len(cases) - 0.5, -0.5), xticks=[])
        axes.set_title(measure.replace("`", ""), loc="left", size=9, weight="bold")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("A black line marks the target; a red bar misses it.", size=8)
    figure.savefig(path, dpi=110)
