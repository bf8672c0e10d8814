"""What a deployment's processes use, as the operating system counts it."""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from vericlust import Client
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack

_SAMPLE_SECONDS = 0.25


@contextmanager
def deployment(workers: int, **blueprint: Any) -> Iterator[tuple[Stack, Client]]:
    """One single-thread worker in each of so many pools, and a verifier with two slots."""
    pools = [f"pool{number}" for number in range(workers)]
    with tempfile.TemporaryDirectory() as name:
        create_deployment(Path(name), Blueprint(pools=pools, port=any_free_port(), **blueprint))
        with Stack(Path(name)) as stack, Client(name) as client:
            stack.start_redis()
            stack.start_owner()
            stack.start_verifier("--slots", "2")
            for pool in pools:
                stack.start_worker(pool, "--slots", "1")
            stack.wait_until_ready()
            yield stack, client


class Usage:
    """Samples each service with its children, and this process as the client, during a block.

    A process that is killed is counted up to its last sample, so call `sample` just before.
    """

    def __init__(self, stack: Stack) -> None:
        self.peak_private_bytes: Counter[str] = Counter()
        """Of each service's largest process. Pages of mapped files are the system's to reclaim."""
        self.peak_resident_bytes = 0
        """Of the largest process, with those pages."""
        self._stack = stack
        self._seconds: dict[tuple[str, int], float] = {}
        self._before: dict[tuple[str, int], float] = {}
        self._own_seconds = 0.0
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling)

    def __enter__(self) -> "Usage":
        self.sample()
        self._before = dict(self._seconds)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()
        self.sample()

    @property
    def cpu_seconds(self) -> Counter[str]:
        """By service, with all workers as "pools". The sampling itself is left out."""
        seconds: Counter[str] = Counter(client=-self._own_seconds)
        for (name, pid), total in self._seconds.items():
            seconds[name] += total - self._before.get((name, pid), 0.0)
        return seconds

    def sample(self) -> None:
        with self._lock:
            self._note("client", psutil.Process())
            for name, service in list(self._stack.services.items()):
                with suppress(psutil.Error):
                    if process := service.process:
                        parent = psutil.Process(process.pid)
                        for each in (parent, *parent.children(recursive=True)):
                            self._note("pools" if name.startswith("worker") else name, each)

    def _note(self, name: str, process: psutil.Process) -> None:
        times, memory = process.cpu_times(), process.memory_info()
        self._seconds[name, process.pid] = times.user + times.system
        private = memory.rss - memory.shared
        self.peak_private_bytes[name] = max(self.peak_private_bytes[name], private)
        self.peak_resident_bytes = max(self.peak_resident_bytes, memory.rss)

    def _keep_sampling(self) -> None:
        while not self._over.wait(_SAMPLE_SECONDS):
            self.sample()
        self._own_seconds = time.thread_time()
