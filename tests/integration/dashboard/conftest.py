import os
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from tests.browser import running_browser
from tests.integration.support import running_stack
from tests.paths import ROOT
from vericlust import Client
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import Stack
from vericlust_common.protocol.records import PoolState

POOLS = {
    "lazy": ["--cheat", "stop-early:iterations=2"],
    "honest": [],
    "broken": ["--cheat", "tests.integration.dashboard.faults:fail_with_markup"],
    "empty": None,
}


@dataclass
class Site:
    """A deployment with a gateway, and a client and a token for each of its logins."""

    url: str
    stack: Stack
    clients: dict[str, Client]
    tokens: dict[str, str]

    @property
    def operator(self):
        return self.clients["operator"]

    def state_of(self, pool):
        return next(each.state for each in self.operator.pools() if each.pool == pool)


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("site"), any_free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        with running_stack(folder, POOLS) as (stack, operator):
            stack.start_gateway(port)
            for name in "xy":
                operator.add_submitter(name, folder / f"{name}.toml")
            operator.add_viewer("viewer", folder / "viewer.toml")
            tokens = {n: operator.add_token(n).secret for n in ("operator", "x", "y", "viewer")}
            with Client(folder / "x.toml") as x, Client(folder / "y.toml") as y:
                clients = {"operator": operator, "x": x, "y": y}
                yield Site(f"http://127.0.0.1:{port}", stack, clients, tokens)


@pytest.fixture
def site(running_site):
    yield running_site
    for job in running_site.operator.jobs():
        if not job.state.final:
            running_site.operator.cancel(job.job)
    for pool in POOLS:
        running_site.operator.set_pool_state(pool, PoolState.ACTIVE)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with running_browser() as running:
        yield running


@pytest.fixture
def page(browser, site):
    """It fails its test on a script's error, a breach of the policy, or a request elsewhere."""
    faults = []
    with browser.new_context(base_url=site.url, viewport={"width": 1200, "height": 700}) as context:
        page = context.new_page()
        page.clock.install()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
        yield page
    assert faults == []
