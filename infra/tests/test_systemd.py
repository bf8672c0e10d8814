"""The units, before systemd's own checks, and their commands run as plain processes."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from infra.tests.containers import both_kinds_are_accepted, gateway_gives_labels
from tests.paths import ROOT
from vericlust import Client
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import find_redis_server

UNITS = [
    f"vericlust-{name}.service" for name in ("redis", "owner", "verifier", "gateway", "worker@a")
]


@pytest.fixture
def folder(tmp_path):
    """A copy of the units that names this machine's programs."""
    folder = shutil.copytree(ROOT / "infra/systemd", tmp_path / "units")
    for unit in folder.glob("*.service"):
        text = unit.read_text().replace("/opt/vericlust", sys.prefix)
        unit.write_text(text.replace("/usr/bin/redis-server", find_redis_server()))
    return folder


def analyze(folder, *arguments):
    command = ["systemd-analyze", *arguments]
    variables = {"SYSTEMD_UNIT_PATH": f"{folder}:"}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_systemd_finds_nothing_to_report(folder):
    done = analyze(folder, "verify", *UNITS)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")

    with (folder / "vericlust-.service.d/common.conf").open("a") as common:
        common.write("ProtectEverything=yes\n")
    for unit in UNITS:
        assert "ProtectEverything" in analyze(folder, "verify", unit).stderr


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_rates_its_exposure_at_2_of_10_or_less(folder, unit):
    done = analyze(folder, "security", "--offline=true", "--threshold=20", unit)
    print(done.stdout.splitlines()[-1])
    assert done.returncode == 0, done.stdout


def test_their_commands_make_a_working_deployment(folder, tmp_path):
    blueprint = Blueprint(pools=["a"], port=any_free_port())
    root = create_deployment(tmp_path / "state/vericlust", blueprint).root
    port = any_free_port()
    with ExitStack() as cleanup:
        for unit in UNITS:
            (credentials := tmp_path / unit).mkdir()
            text = (folder / unit.replace("@a", "@")).read_text().replace("\\\n", " ")
            for name, value in {
                "%i": "a",
                "%S": root.parent,
                "%C": tmp_path / "cache",
                "%d": credentials,
                "/etc/vericlust": root,
                "9464": any_free_port(),
                "8390": port,
            }.items():
                text = text.replace(name, str(value))
            settings = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
            if "LoadCredential" in settings:
                name, source = settings["LoadCredential"].split(":")
                shutil.copy(source, credentials / name)
            command = [
                "env",
                settings.get("Environment", "--"),
                *shlex.split(settings["ExecStart"]),
            ]
            process = subprocess.Popen(command, cwd=settings.get("WorkingDirectory", "/"))
            cleanup.enter_context(process)
            cleanup.callback(process.terminate)
        with Client(root) as client:
            assert both_kinds_are_accepted(client)
            assert gateway_gives_labels(client, port)
