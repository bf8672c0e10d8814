"""What the trusted side spends on a large, capped job, and how that job scales."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.rows import Row
from benchmarks.timing import show
from benchmarks.usage import Usage, deployment
from vericlust import Client, Job, KMeansSpec
from vericlust.deployment.stack import Stack
from vericlust_common.kmeans.spec import CheckName

_ROWS, _K, _ITERATIONS = 1_000_000, 4096, 20


def measure(data: Path | None) -> Iterator[Row]:
    name, rows = datasets.jittered(datasets.wordnet(data), _ROWS)
    job = f"{name}, {_ROWS:,} rows, k={_K:,}, {_ITERATIONS} iterations"

    def share(case: str, usage: Usage, target: float) -> Row:
        spent = usage.cpu_seconds
        pools = spent.pop("pools")
        trusted = ", ".join(f"{service} {each:.1f} s" for service, each in spent.most_common())
        return Row(
            measure=f"CPU of the trusted side, share of the pools': {job}",
            case=case,
            figure=100 * spent.total() / pools,
            unit="%",
            target=target,
            bound="at most",
            detail=f"{trusted}; pools {pools:.0f} s",
        )

    with deployment(workers=2) as (stack, client):
        _compile_kernels(client, rows)
        client.add_dataset("rows", rows)
        usage, two = _run(stack, client, "@rows")
        yield share("a dataset's first job, which fills the caches", usage, 12)
        yield share("its next job", _run(stack, client, "@rows")[0], 12)
        yield share("its next job, `--check steps`", _run(stack, client, "@rows", "steps")[0], 7)
    with deployment(workers=1) as (stack, client):
        _compile_kernels(client, rows)
        usage, one = _run(stack, client, rows)
        yield share("one-off, with its upload", usage, 25)
    yield Row(
        measure="Two single-thread workers over one",
        case="that job with empty caches, from its submission to its result",
        figure=one / two,
        target=1.7,
        detail=f"{show(two)}; one worker {show(one)}",
    )


def _run(
    stack: Stack, client: Client, rows: datasets.Matrix | str, check: CheckName = "exact"
) -> tuple[Usage, float]:
    """What the job used, and the seconds from when the owner had it."""
    with Usage(stack) as usage:
        submitted = client.submit(Job(KMeansSpec(k=_K, max_iter=_ITERATIONS, check=check), rows))
        began = time.perf_counter()
        assert client.result(submitted).accepted
        return usage, time.perf_counter() - began


def _compile_kernels(client: Client, rows: datasets.Matrix) -> None:
    job = Job(KMeansSpec(k=_K, max_iter=3, shards=4), rows[:30_000])
    for submitted in [client.submit(job), client.submit(job)]:  # One for each verifier slot.
        assert client.result(submitted).accepted
