"""What encrypted jobs cost through Redis, from key generation to labels made under encryption."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.encrypted_data import Labelled, large, shape, wide
from benchmarks.rows import Row
from benchmarks.units import Unit
from vericlust import Client, Job
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_owner.meanshift import preview

_POOL = "pool"


@dataclass(frozen=True)
class _Cost:
    seconds: float
    cpu_seconds: float
    unit_seconds: float
    peak_bytes: int
    written_bytes: int
    right: int


def measure(data: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent) / "deployment"
        create_deployment(folder, Blueprint(pools=[_POOL], port=any_free_port()))
        with Stack(folder) as stack, Client(folder) as client:
            stack.start_redis()
            stack.start_owner()
            stack.start_verifier("--slots", "1")
            stack.start_worker(_POOL, "--slots", "1")
            stack.wait_until_ready()
            yield from _cases(_Meter(stack, client), data)


def _cases(meter: "_Meter", data: Path | None) -> Iterator[Row]:
    for each in (shape(name, data) for name in ("hepta", "tetra", "twodiamonds")):
        yield from _rows(each.name, meter.run(each, assisted=False), units=500, megabytes=150)
    mode = preview(wide().rows, MeanShiftSpec()).recommended
    cost = meter.run(wide(), assisted=mode == "assisted")
    yield from _rows(f"{wide().name}, {mode} as recommended", cost, units=5000, megabytes=1000)
    yield from _rows("Large, assisted", meter.run(large(), assisted=True), units=1500)
    one = meter.run(large(), assisted=False)
    yield from _rows("Large, one-shot", one, units=5000)

    meter.stack.start_worker(_POOL, "--slots", "1", name="second")
    meter.stack.wait_until_ready()
    two = meter.run(large(), assisted=False)
    yield Row(
        measure="Two workers over one",
        case="Large, one-shot",
        figure=one.seconds / two.seconds,
        target=1.6,
        detail=f"{two.seconds:.1f} s; one worker {one.seconds:.1f} s",
    )


def _rows(case: str, cost: _Cost, units: float, megabytes: float | None = None) -> Iterator[Row]:
    yield Row(
        measure="Encrypted job, CPU time of all processes",
        case=case,
        figure=cost.cpu_seconds / cost.unit_seconds,
        unit=" units",
        target=units,
        bound="at most",
        detail=f"{cost.cpu_seconds:.1f} s at {cost.unit_seconds * 1e3:.1f} ms a unit; "
        f"{cost.right:,} rows right",
    )
    for name, size, target in (
        ("largest process", cost.peak_bytes, 1500),
        ("upload, with all else written to Redis", cost.written_bytes, megabytes),
    ):
        yield Row(
            measure=f"Encrypted job, {name}",
            case=case,
            figure=size / 1e6,
            unit=" MB",
            target=target,
            bound="at most",
        )


class _Meter:
    def __init__(self, stack: Stack, client: Client) -> None:
        self.stack, self._client = stack, client
        self._unit = Unit()

    def run(self, each: Labelled, *, assisted: bool) -> _Cost:
        spec = preview(each.rows, MeanShiftSpec(assisted=assisted, labelling="worker")).spec
        self._unit.sample()
        with closing(_MemoryWatch()) as watch:
            written, cpu, began = self._written_bytes(), _cpu_seconds(), time.perf_counter()
            outcome = self._client.result(self._client.submit(Job(spec, each.rows)))
            seconds = time.perf_counter() - began
            time.sleep(0.5)  # Until the attempt's process has been reaped, and so counted.
            cpu = _cpu_seconds() - cpu - watch.cpu_seconds
        unit = self._unit.seconds()
        written = self._written_bytes() - written
        return _Cost(seconds, cpu, unit, watch.peak_bytes, written, each.right(outcome.labels))

    def _written_bytes(self) -> int:
        with self.stack.credential.connect() as redis:
            return int(redis.info("stats")["total_net_input_bytes"])


class _MemoryWatch:
    """Samples the resident memory of every process that this one started."""

    def __init__(self) -> None:
        self.peak_bytes, self.cpu_seconds = 0, 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stop.wait(0.1):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    self.peak_bytes = max(self.peak_bytes, process.memory_info().rss)
            self.cpu_seconds = time.thread_time()


def _cpu_seconds() -> float:
    """Of this process and all its descendants, running or ended."""
    total, this = 0.0, psutil.Process()
    for process in [this, *this.children(recursive=True)]:
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
