"""A worker that can import only what infra/worker-requirements.txt brings."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.integration.support import running_stack, small_job
from tests.paths import ROOT
from vericlust import Job, MeanShiftSpec

LINES = (ROOT / "infra/worker-requirements.txt").read_text().splitlines()
REQUIREMENTS = [Requirement(line) for line in LINES if not line.startswith("#")]


def installed_by(requirement):
    """The names of a requirement's distribution, and of all that this needs."""
    yield canonicalize_name(requirement.name)
    for need in map(Requirement, metadata.requires(requirement.name) or []):
        extras = ({"extra": extra} for extra in ("", *requirement.extras))
        if not need.marker or any(map(need.marker.evaluate, extras)):
            yield from installed_by(need)


@pytest.fixture
def path_that_hides_the_rest(tmp_path):
    kept = {"vericlust", "pyfhel"}.union(*map(installed_by, REQUIREMENTS))
    hidden = [
        module
        for module, distributions in metadata.packages_distributions().items()
        if kept.isdisjoint(map(canonicalize_name, distributions))
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({hidden}))"
    (tmp_path / "sitecustomize.py").write_text(script)
    return os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))


def test_each_is_one_of_the_projects_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["s3"]
    assert {each.name for each in REQUIREMENTS} <= {Requirement(each).name for each in declared}


def test_the_worker_runs_both_kinds_of_job(tmp_path, path_that_hides_the_rest, monkeypatch):
    with running_stack(tmp_path / "deployment", {"a": None}) as (stack, client):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", path_that_hides_the_rest)
            for module in ("polars", "matplotlib", "sklearn", "scipy"):
                run = subprocess.run(
                    [sys.executable, "-c", f"import {module}"], capture_output=True
                )
                assert b"ModuleNotFoundError" in run.stderr
            worker = stack.start_worker("a", "--slots", "1")
        stack.wait_until_ready()
        assert worker.running, worker.last_words()
        encrypted = Job(MeanShiftSpec(bandwidth=1), np.repeat([[4.0], [8.0]], 4, axis=0))
        for job in (small_job(), encrypted):
            assert client.result(client.submit(job), timeout=120).accepted
