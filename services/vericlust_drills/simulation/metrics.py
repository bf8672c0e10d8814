"""The figures that a sweep tabulates."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

Metric = Literal[
    "throughput", "completion", "latency_median", "latency_p95", "cost", "wasted", "time_to_catch",
    "wrong_released", "cheats_released", "unfinished", "owner_busy", "verifiers_busy",
    "workers_busy",
]  # fmt: skip


class Meaning(NamedTuple):
    """How a metric is shown."""

    title: str
    is_share: bool = False


METRICS: dict[Metric, Meaning] = {
    "throughput": Meaning("Jobs a second"),
    "completion": Meaning("Seconds until the last job ended"),
    "latency_median": Meaning("Median latency, seconds"),
    "latency_p95": Meaning("95th percentile of latency, seconds"),
    "cost": Meaning("Cost of 1,000 accepted jobs"),
    "wasted": Meaning("Work wasted", is_share=True),
    "time_to_catch": Meaning("Seconds to catch a cheating pool"),
    "wrong_released": Meaning("Wrong results released"),
    "cheats_released": Meaning("Cheats' results released"),
    "unfinished": Meaning("Jobs not accepted"),
    "owner_busy": Meaning("Owner busy", is_share=True),
    "verifiers_busy": Meaning("Verifiers busy", is_share=True),
    "workers_busy": Meaning("Workers busy", is_share=True),
}
_USUAL: list[Metric] = [
    "throughput", "latency_median", "cost", "wasted", "time_to_catch", "wrong_released"
]  # fmt: skip


def plotted(wanted: list[Metric] | None, rows: Sequence[dict[str, Any]]) -> list[Metric]:
    """Those that a scenario names, or else the usual ones that have any value.

    Unfinished jobs are always shown, since the other figures then cover only some of the jobs.
    """
    chosen = wanted or [each for each in _USUAL if any(row[each] is not None for row in rows)]
    if "unfinished" not in chosen and any(row["unfinished"] for row in rows):
        return [*chosen, "unfinished"]
    return chosen
