"""What the trusted side spends on a large, capped job, and how that job scales."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.rows import Row
from benchmarks.timing import show
from benchmarks.usage import Usage, deployment
from vericlust import Client, Job, KMeansSpec

_ROWS, _K, _ITERATIONS = 1_000_000, 4096, 20


def measure(data: Path | None) -> Iterator[Row]:
    name, rows = datasets.jittered(datasets.wordnet(data), _ROWS)
    job = f"{name}, {_ROWS:,} rows, k={_K:,}, {_ITERATIONS} iterations"
    seconds = {}
    # Each case has a new deployment, so it pays for filling every cache.
    for case, check, workers, target in [
        ("as a dataset", "exact", 2, 12),
        ("one-off, with its upload", "exact", 1, 25),
        ("as a dataset, `--check steps`", "steps", 2, 7),
    ]:
        with deployment(workers) as (stack, client):
            _compile_kernels(client, rows)
            if "dataset" in case:
                client.add_dataset("rows", rows)
            spec = KMeansSpec(k=_K, max_iter=_ITERATIONS, check=check)
            with Usage(stack) as usage:
                submitted = client.submit(Job(spec, "@rows" if "dataset" in case else rows))
                began = time.perf_counter()
                assert client.result(submitted).accepted
                seconds[check, workers] = time.perf_counter() - began
        spent = usage.cpu_seconds
        pools = spent.pop("pools")
        trusted = ", ".join(f"{service} {each:.1f} s" for service, each in spent.most_common())
        yield Row(
            measure=f"CPU of the trusted side, share of the pools': {job}",
            case=case,
            figure=100 * spent.total() / pools,
            unit="%",
            target=target,
            bound="at most",
            detail=f"{trusted}; pools {pools:.0f} s",
        )
        if (check, workers) == ("exact", 1):
            one, two = seconds["exact", 1], seconds["exact", 2]
            yield Row(
                measure="Two single-thread workers over one",
                case="that job, from its submission to its result",
                figure=one / two,
                target=1.7,
                detail=f"{show(two)}; one worker {show(one)}",
            )


def _compile_kernels(client: Client, rows: datasets.Matrix) -> None:
    job = Job(KMeansSpec(k=_K, max_iter=3, shards=4), rows[:30_000])
    for submitted in [client.submit(job), client.submit(job)]:  # One for each verifier slot.
        assert client.result(submitted).accepted
