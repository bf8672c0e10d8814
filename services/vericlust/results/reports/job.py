"""The report on one job or audit."""

import numpy as np

from vericlust.results.profiles import is_embedding
from vericlust.results.reports import histograms, scatter
from vericlust.results.reports.choice import choice_section
from vericlust.results.reports.clusters import FULL_DEVIATION, Clusters
from vericlust.results.reports.pages import render
from vericlust.results.result import NO_ISOLATION, Result, caveats_of
from vericlust.wording import duration, listed, number

_MAPPED_COLUMNS = 3
_LISTED_COLUMNS = 30
_MAX_MOVES = 10
# Neighbors differ in lightness as well as hue, for readers who confuse red and green.
_PALETTE = (
    *("#3f7fd0", "#ee9432", "#2fa085", "#b765b5", "#7cc0e8"),
    *("#9a6b45", "#a9b83a", "#f08fa8", "#5a54a8", "#7f8b99"),
)
_STANDARD = "Each column was scaled to mean 0 and variance 1."
_SCALINGS: dict[str, str] = {
    "robust": "Each column was scaled to median 0 and interquartile range 1.",
    "log": "Each value x became log(1 + x), and each column was scaled to mean 0 and variance 1.",
}


def job_report(result: Result) -> str:
    receipt, origin = result.receipt, result.origin
    audit = result.moves is not None
    clusters = Clusters(result) if result.sizes else None
    # Among hundreds of clusters, a projection shows only confetti.
    plotted = not (clusters and clusters.many) or len(origin.description.columns) <= _MAPPED_COLUMNS
    return render(
        "job.html",
        result=result,
        receipt=receipt,
        source=origin.description,
        names=result.names,
        audit=audit,
        eventful=not audit and any(each.state != "accepted" for each in receipt.attempts),
        tone=_tone(result),
        no_isolation=NO_ISOLATION,
        scaling=_SCALINGS.get(origin.reading.scale if origin.reading else "", _STANDARD),
        used=_name_columns(origin.description.columns),
        figures=_figures(result),
        choice=result.choice and choice_section(result.choice, result.row_count),
        plot=scatter.scatter(result) if plotted else None,
        frame=scatter,
        color=_color,
        colored=plotted,
        clusters=clusters,
        cards=clusters and clusters.profiles and not clusters.many,
        full_deviation=FULL_DEVIATION,
        moves=result.first_moves(_MAX_MOVES),
        longest=max(each.compute_seconds + each.check_seconds for each in receipt.attempts) or 1,
        **_spread(result, clusters),
    )


def _spread(result: Result, clusters: Clusters | None) -> dict[str, object]:
    """The histograms of sizes and of distances, and which rows count as typical."""
    values: dict[str, object] = {
        "bins": histograms,
        "sizes": None,
        "distances": None,
        "typical": "",
    }
    if clusters and clusters.many:
        sizes = np.array(result.sizes)
        values["sizes"] = histograms.histogram(sizes, "rows in a cluster", "clusters")
        values["imbalance"] = len(sizes) * np.square(sizes / sizes.sum()).sum()
    if clusters and (measured := clusters.measured):
        title = f"{result.measure.name} from a row to its center"
        limit = result.far_beyond if result.accepted else None
        values["distances"] = histograms.histogram(measured.distances, title, "rows", limit)
        sampled = len(measured.labels) < result.row_count
        among = f", in a sample of {len(measured.labels):,}" * sampled
        values["typical"] = f"those nearest to the center{among}"
    return values


def _name_columns(columns: list[str]) -> str:
    if is_embedding(columns):
        return f"{len(columns):,}, from {columns[0]} to {columns[-1]}"
    return listed(columns, _LISTED_COLUMNS)


def _tone(result: Result) -> str:
    """The style of the verdict, which is green only if nothing qualifies it."""
    if result.accepted:
        return "warn" if caveats_of(result.receipt) else "good"
    return "bad" if result.moves is None else "warn"


def _color(cluster: int | None) -> str:
    if cluster is None:
        return "#9aa3af"
    if cluster < len(_PALETTE):
        return _PALETTE[cluster]
    return f"hsl({cluster * 137.5 % 360:.0f} 55% {42 + cluster % 3 * 11}%)"  # The golden angle.


def _figures(result: Result) -> dict[str, str]:
    attempts = result.receipt.attempts
    figures = {
        "Rows": f"{result.row_count:,}",
        "Columns": f"{len(result.origin.description.columns):,}",
    }
    if sizes := result.sizes:
        occupied = np.count_nonzero(sizes)
        figures["Clusters"] = f"{occupied:,}" + (f" of {len(sizes):,}" if 0 in sizes else "")
    figures |= {name.capitalize(): number(value) for name, value in result.figures.items()}
    if result.moves is None:
        figures["Computing"] = duration(sum(each.compute_seconds for each in attempts))
    figures["Checking"] = duration(sum(each.check_seconds for each in attempts))
    return figures
