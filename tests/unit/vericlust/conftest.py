import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from vericlust import embedded
from vericlust.cli import main
from vericlust_worker.cheating import Cheater


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, after saving `name=text` as name.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VERICLUST_DEPLOYMENT", raising=False)

    def run(command, **files):
        for name, text in files.items():
            Path(f"{name}.csv").write_text(text, encoding="utf-8")
        return Ran(main(command.split()), *capsys.readouterr())

    return run


@pytest.fixture
def use_pools(monkeypatch):
    """Give embedded mode these pools: "forger" forges its centers, and any other is honest."""
    real = embedded.Embedded

    def use(*names):
        pools = {name: Cheater(cheats=("forge-centers",) * (name == "forger")) for name in names}
        monkeypatch.setattr(embedded, "Embedded", lambda threads: real(pools, threads))

    return use
