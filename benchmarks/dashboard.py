"""How fast the dashboard's pages load, and what open dashboards cost, on a large deployment."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from statistics import mean, stdev

import httpx
import numpy as np
import psutil
from msgspec.structs import replace

from benchmarks.rows import Row
from benchmarks.timing import show
from tests.browser import running_browser
from vericlust import Client, Job, KMeansSpec
from vericlust.deployment import layout
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import OWNER, Stack
from vericlust.deployment.temporary import temporary_stack
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import Presence
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.versions import OLDEST_WORKER
from vericlust_common.runtime.outbox import Outbox
from vericlust_owner.ledger import Inputs
from vericlust_owner.state import StateFolder

_TINY = Job(KMeansSpec(k=3), np.random.default_rng(0).normal(size=(100, 2)))
_JOBS, _WORKERS, _DASHBOARDS = 100_000, 200, 10
_IDLE_POOLS = [f"idle-{each}" for each in range(10)]
_SUBMITTERS, _LOADS = 12, 3
_UPDATE_SECONDS = 2
_TURNS = 20


def measure(data: Path | None) -> Iterator[Row]:
    with temporary_stack(["a", *_IDLE_POOLS]) as (stack, client), ExitStack() as running:
        stack.start_worker("a", "--slots", "2")
        stack.wait_until_ready()
        job = client.wait(client.submit(_TINY)).job
        _fill_ledger(stack, job)
        stack.start_gateway(port := any_free_port())
        running.enter_context(_repeating(_announcing_workers(stack)))
        url = f"http://127.0.0.1:{port}"
        pages = {
            "overview": "/",
            "jobs": "/jobs",
            "a job": f"/jobs/{job}",
            "pools": "/pools",
            "timeline": "/timeline",
        }
        dashboards = _Dashboards(client, url, list(pages.values()))
        with _repeating(*[lambda: client.wait(client.submit(_TINY))] * _SUBMITTERS):
            pages["failed jobs, of which there are none"] = "/jobs?state=failed"
            yield from _page_loads(client, url, pages)
            yield _lost_rate(client, dashboards)
        assert sum(len(pool.workers) for pool in client.pools()) > _WORKERS
        yield _owners_time(stack, dashboards)


def _fill_ledger(stack: Stack, job: str) -> None:
    """Copy a finished job, with its attempts and events, while the owner is stopped."""
    stack.services[OWNER].terminate()
    stack.services[OWNER].wait(30)
    state = StateFolder(stack.layout.root / layout.STATE)
    ledger = state.open_ledger()
    entry, events, attempts = ledger.job(job), ledger.events(0, 100, job), ledger.attempts(job)
    inputs = Inputs(Payload(b"").wire)
    for number in range(_JOBS):
        copy = keyspace.new_id()
        ledger.add_job(replace(entry.submission, job=copy), inputs)
        for attempt in attempts:
            ledger.put_attempt(copy, attempt)
        for event in events:
            ledger.add_event(replace(event, job=copy))
        ledger.end_job(copy, entry.state, entry.ending)
        if number % 5000 == 0:
            ledger.commit()
    ledger.commit()
    ledger.close()
    state.unlock()
    stack.services[OWNER].start()
    stack.wait_until_ready()


def _announcing_workers(stack: Stack) -> Callable[[], None]:
    """So many real workers would not fit on one machine. These only send their signs of life."""
    outboxes = [Outbox(Credential.load(stack.layout.pool(pool), "pool")) for pool in _IDLE_POOLS]
    kinds = frozenset(["idle"])

    def announce() -> None:
        for number, outbox in zip(range(_WORKERS), cycle(outboxes)):
            outbox.push(Presence(worker=f"w{number}", slots=4, kinds=kinds, version=OLDEST_WORKER))
            if number % 20 == 0:
                time.sleep(20 / _WORKERS)

    return announce


@contextmanager
def _repeating(*actions: Callable[[], object]) -> Iterator[None]:
    """Repeat each action on a thread of its own, and raise afterwards if one has failed."""
    stop = threading.Event()

    def repeat(action: Callable[[], object]) -> None:
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(len(actions)) as threads:
        repeats = [threads.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            stop.set()
    for each in repeats:
        each.result()


class _Dashboards:
    """The requests of open dashboards, each with its own token, spread over the pages."""

    def __init__(self, client: Client, url: str, pages: list[str]) -> None:
        self._open = []
        for _, page in zip(range(_DASHBOARDS), cycle(pages)):
            http = httpx.Client(base_url=url, timeout=30, trust_env=False)
            http.post("/sign-in", data={"token": client.add_token("operator").secret})
            self._open.append((http, page))

    def update(self, seconds: float) -> None:
        """Each fetches its page once, at even intervals over so many seconds."""
        began = time.monotonic()
        for number, (http, page) in enumerate(self._open, 1):
            http.get(page).raise_for_status()
            time.sleep(max(0.0, began + seconds * number / _DASHBOARDS - time.monotonic()))


def _page_loads(client: Client, url: str, pages: dict[str, str]) -> Iterator[Row]:
    with running_browser() as browser:
        page = browser.new_page(base_url=url)
        page.request.post("/sign-in", form={"token": client.add_token("operator").secret})
        page.goto("/sign-in")
        cache = page.context.new_cdp_session(page)
        for name, address in pages.items():
            times = []
            for _ in range(_LOADS):
                cache.send("Network.clearBrowserCache")
                assert page.goto(address).ok
                times.append(
                    page.evaluate("performance.getEntriesByType('navigation')[0].toJSON()")
                )
            yield Row(
                measure="Loading a page in Chromium, the slowest of three",
                case=name,
                figure=max(each["loadEventStart"] for each in times),
                unit=" ms",
                target=1000,
                bound="at most",
                detail=f"the response ended after {max(e['responseEnd'] for e in times):.0f} ms",
            )
        browser.close()


def _lost_rate(client: Client, dashboards: _Dashboards) -> Row:
    """The two sides take short turns, because a machine's speed drifts."""

    def rate(during: Callable[[float], None]) -> float:
        before, began = client.pools()[0].accepted, time.perf_counter()
        during(_UPDATE_SECONDS)
        return (client.pools()[0].accepted - before) / (time.perf_counter() - began)

    turns = [(rate(time.sleep), rate(dashboards.update)) for _ in range(_TURNS)]
    without, watched = map(mean, zip(*turns, strict=True))
    error = 100 * stdev(one - other for one, other in turns) / without / _TURNS**0.5
    return Row(
        measure="What ten open dashboards cost",
        case="of the rate of tiny jobs",
        figure=100 * (1 - watched / without),
        unit="%",
        target=5,
        bound="at most",
        detail=f"{watched:.0f} jobs/s, {without:.0f} without; standard error {error:.1f} points",
    )


def _owners_time(stack: Stack, dashboards: _Dashboards) -> Row:
    """With no jobs running, so that the owner does little else. What it does is counted too."""
    owner, rounds = psutil.Process(stack.services[OWNER].process.pid), 20
    before = sum(owner.cpu_times()[:2])
    for _ in range(rounds):
        dashboards.update(0)
    seconds = (sum(owner.cpu_times()[:2]) - before) / rounds
    return Row(
        measure="What ten open dashboards cost",
        case="of the owner's one core",
        figure=100 * seconds / _UPDATE_SECONDS,
        unit="%",
        target=5,
        bound="at most",
        detail=f"{show(seconds / _DASHBOARDS)} of CPU for an update",
    )
