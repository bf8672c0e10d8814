#!/usr/bin/env python3
"""Run as many workers on this machine as the owner's metrics ask for, down to none.

    autoscale.py --metrics http://127.0.0.1:9464/metrics --pool a -- vericlust worker a.toml

It logs one JSON object a line to standard error. On SIGTERM or Ctrl-C it drains its workers.
"""

# This file is copied to workers' machines, so it imports only the standard library.
import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from collections import deque
from datetime import UTC, datetime
from http.client import HTTPException

_TIMEOUT_SECONDS = 5


def slots_wanted(url: str, pool: str) -> float:
    """Raises OSError, HTTPException or ValueError."""
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        page = response.read().decode()
    series = f'vericlust_slots_wanted{{pool="{pool}"}}'
    if sample := re.search(rf"^{re.escape(series)} (\d\S*)", page, re.MULTILINE):
        return float(sample[1])
    raise ValueError(f"there is no {series}; is that the pool's name?")


class RecentPeak:
    """The largest value of the last `seconds`. Following it, workers outlast a short lull."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._values: deque[tuple[float, int]] = deque()

    def add(self, value: int, now: float) -> int:
        """Record a value, and return the peak."""
        self._values.append((now, value))
        while self._values[0][0] < now - self._seconds:
            self._values.popleft()
        return max(value for _, value in self._values)


class Workers:
    """Copies of one command. Those that are draining still count towards `limit`."""

    def __init__(self, command: list[str], limit: int) -> None:
        self._command, self._limit = command, limit
        self._running: list[subprocess.Popen[bytes]] = []
        self._draining: list[subprocess.Popen[bytes]] = []

    def scale_to(self, count: int) -> None:
        """Start or drain workers, and replace any that have ended. Raises OSError."""
        self._forget_ended()
        while len(self._running) < min(count, self._limit - len(self._draining)):
            # In our session a worker would get Ctrl-C too, and a second signal ends its draining.
            self._running.append(subprocess.Popen(self._command, start_new_session=True))
            log("scaled.up", workers=len(self._running))
        while len(self._running) > count:
            self._draining.append(self._running.pop())
            self._draining[-1].terminate()
            log("scaled.down", workers=len(self._running))

    def close(self) -> None:
        self.scale_to(0)
        for worker in self._draining:
            worker.wait()

    def _forget_ended(self) -> None:
        self._draining = [worker for worker in self._draining if worker.poll() is None]
        for worker in [worker for worker in self._running if worker.poll() is not None]:
            self._running.remove(worker)
            log("worker.ended", status=worker.returncode)


def follow(options: argparse.Namespace, workers: Workers) -> None:
    """Scale until a signal comes. While the metric cannot be read, the number stays as it is."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    peak, count, problem = RecentPeak(options.linger), 0, ""
    while not signals:
        try:
            wanted = math.ceil(slots_wanted(options.metrics, options.pool) / options.slots)
            count, problem = peak.add(wanted, time.monotonic()), ""
        except (OSError, HTTPException, ValueError) as error:
            if str(error) != problem:
                problem = str(error)
                log("metrics.unavailable", detail=problem)
        workers.scale_to(count)
        time.sleep(options.interval)


def log(action: str, **fields: object) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = json.dumps({"time": now, "service": "autoscale", "action": action, **fields})
    sys.stderr.write(line + "\n")  # In one piece, since the workers write there too.


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--metrics", required=True, metavar="URL", help="the owner's metrics")
    add("--pool", required=True, help="the pool that the command's credential belongs to")
    add("--slots", type=int, default=1, help="for each worker, which is passed --slots (1)")
    add("--max-workers", type=int, help="by default, enough to use every core")
    add("--linger", type=float, default=60, metavar="SECONDS", help="keep a spare worker (60)")
    add("--interval", type=float, default=2, metavar="SECONDS", help="between readings (2)")
    add("command", nargs="+", help="after --, the command that runs one worker until SIGTERM")
    options = parser.parse_args()
    if not options.metrics.startswith(("http://", "https://")):
        parser.error("--metrics must be a URL, such as http://127.0.0.1:9464/metrics")
    if options.slots < 1 or (options.max_workers is not None and options.max_workers < 1):
        parser.error("--slots and --max-workers must be at least 1")
    if not (0 < options.interval <= 20 and options.linger >= 0):
        parser.error("--interval must be above 0 and at most 20, and --linger at least 0")
    return options


def main() -> None:
    options = parse_options()
    limit = options.max_workers or max(1, len(os.sched_getaffinity(0)) // options.slots)
    workers = Workers([*options.command, "--slots", str(options.slots)], limit)
    try:
        follow(options, workers)
    except OSError as error:
        sys.exit(f"cannot run {options.command[0]}: {error.strerror}")
    finally:
        workers.close()


if __name__ == "__main__":
    main()
