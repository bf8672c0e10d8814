"""What studies cost through Redis, and what they find, under real encryption at epsilon 3."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.encrypted_data import Labelled, gaussians, shape
from benchmarks.rows import Row
from benchmarks.units import Unit
from benchmarks.usage import Usage, deployment
from vericlust import Client, studies
from vericlust_common.protocol.events import Action

_SITES = 3


@dataclass(frozen=True)
class Cost:
    """One study, from its keys to its model."""

    data: Labelled
    result: studies.StudyResult
    usage: Usage
    unit_seconds: float
    seconds: float
    pool_seconds: float
    """From each question's first task to its last, on the owner's clock."""
    key_bytes: int
    site_bytes: int

    @property
    def dusts(self) -> int:
        return sum(len(each.question.dusts) for each in self.result.receipt.requests)


def measure(data: Path | None) -> Iterator[Row]:
    small = gaussians("Three sites of 2,000 x 4", 8.6 * np.eye(4), 6000)
    one, two = run_study(small, workers=1), run_study(small, workers=2)
    yield from rows(one, units=10_000)
    yield Row(
        measure="The pools' part, two workers over one",
        case=small.name,
        figure=(one.pool_seconds / one.dusts) / (two.pool_seconds / two.dusts),
        target=1.6,
        detail=f"{two.pool_seconds:.1f} s for {two.dusts} dusts; one worker "
        f"{one.pool_seconds:.1f} s for {one.dusts}",
    )
    if data is not None:
        s1 = shape("s1", data)._replace(name="s1, three sites")
        yield from rows(run_study(s1, workers=2, limits=(0, 10**6)), share_right=98)


def run_study(data: Labelled, *, workers: int, limits: tuple[float, float] | None = None) -> Cost:
    """The rows go to the sites in the order of their clusters, so no site has all of those.

    Without `limits`, each column's range is a fifth wider than its values.
    """
    low, high = data.rows.min(axis=0), data.rows.max(axis=0)
    ranges = np.column_stack([low - (high - low) / 10, high + (high - low) / 10]).tolist()
    columns = {f"x{at}": limits or tuple(each) for at, each in enumerate(ranges)}
    unit = Unit()
    with deployment(1) as (stack, operator):
        for number in range(1, workers):
            stack.start_worker("pool0", "--slots", "1", name=f"worker-{number}")
        if workers == 1:  # Or the tasks would be cut for the verifier's two slots.
            stack.start_verifier("--slots", "1")
        stack.wait_until_ready()
        root, names = stack.layout.root, ["analyst", *(f"site{at}" for at in range(_SITES))]
        analyst, *sites = (root / f"{name}.toml" for name in names)
        for name in names:
            operator.add_submitter(name, root / f"{name}.toml")
        unit.sample()
        with Usage(stack) as usage:
            terms = studies.create("benchmark", columns, root / "study", deployment=analyst)
            parts = np.array_split(data.rows[np.argsort(data.truth, kind="stable")], _SITES)
            uploads = [
                studies.contribute(terms, part, deployment=site).uploaded_bytes
                for part, site in zip(parts, sites, strict=True)
            ]
            began = time.perf_counter()
            result = studies.run(root / "study", deployment=analyst)
            seconds = time.perf_counter() - began
        inputs = result.receipt.answers[0].inputs
        keys = sum(ref.size for name, ref in inputs.items() if not name.startswith("block"))
        pools = sum(_pool_seconds(operator, each.job) for each in result.receipt.answers)
    return Cost(data, result, usage, unit.seconds(), seconds, pools, keys, max(uploads))


def rows(
    cost: Cost, *, units: float | None = None, share_right: float | None = None
) -> Iterator[Row]:
    case, cpu, found = cost.data.name, cost.usage.cpu_seconds, cost.result
    yield Row(
        measure="Rows right",
        case=case,
        figure=100 * cost.data.share_right(found.model.predict(cost.data.rows)),
        unit="%",
        target=share_right,
        detail=f"{len(found.sizes)} clusters of {cost.data.clusters}; {len(found.receipt.answers)} "
        f"questions, {cost.dusts} dusts",
    )
    for party, whose in ("pools", "pools'"), ("verifier", "verifier's"), ("owner", "owner's"):
        yield Row(
            measure=f"The {whose} CPU time",
            case=case,
            figure=cpu[party] / cost.unit_seconds,
            unit=" units",
            target=units if party == "pools" else None,
            bound="at most",
            detail=f"{cpu[party]:.0f} s at {cost.unit_seconds * 1e3:.1f} ms a unit",
        )
    for measure, size, target, detail in (
        ("Largest process", cost.usage.peak_resident_bytes, 1500, "resident"),
        ("The analyst's upload", cost.key_bytes, 150, f"a site's: {cost.site_bytes / 1e6:,.0f} MB"),
    ):
        yield Row(
            measure=measure,
            case=case,
            figure=size / 1e6,
            unit=" MB",
            target=target,
            bound="at most",
            detail=detail,
        )
    yield Row(
        measure="Time of the run",
        case=case,
        figure=cost.seconds,
        unit=" s",
        detail=f"the analyst and the sites used {cpu['client']:.0f} s of CPU in all",
    )


def _pool_seconds(client: Client, job: str) -> float:
    working = Action.TASK_STARTED, Action.TASK_FINISHED
    times = [event.time for event in client.events(job) if event.action in working]
    return max(times) - min(times)
