import json
from dataclasses import dataclass

import pytest

from tests.integration.support import running_stack
from vericlust import jobs
from vericlust.cli import main
from vericlust.client import client as client_module
from vericlust_common import shards


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    """(stack, client), with a Redis that can take 37 MB at once."""
    folder = tmp_path_factory.mktemp("deployment")
    with running_stack(folder, {"a": []}, redis_megabytes=64) as running:
        yield running


@pytest.fixture
def stack(deployment):
    return deployment[0]


@pytest.fixture
def client(deployment):
    return deployment[1]


@pytest.fixture
def state(stack):
    return stack.layout.root / "state"


@pytest.fixture
def cli(stack, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VERICLUST_DEPLOYMENT", str(stack.layout.root))
    return lambda command: Ran(main(command.split()), *capsys.readouterr())


@pytest.fixture
def small_shards(monkeypatch):
    """This process cuts rows over 128 KiB into shards of 48 KiB."""
    monkeypatch.setattr(shards, "SHARD_BYTES", 48 * 2**10)
    for module in (jobs, client_module):
        monkeypatch.setattr(module, "MAX_WHOLE_BYTES", 128 * 2**10)
