"""Drills in network namespaces. They are skipped, with the reason, where none can be made."""

import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.integration.support import eventually
from tests.integration.test_drills import command, drill
from vericlust_drills.drills.network import Network, why_no_namespaces

pytestmark = pytest.mark.skipif(
    bool(why_no_namespaces()), reason=f"it needs network namespaces: {why_no_namespaces()}"
)
SCENARIO = """
separate_hosts = true
owner = { lease_seconds = 2 }
pools = [{ name = "a", cheats = ["slow:seconds=0.5"] }]
jobs = [{ at_once = 1, outlast_faults = true, options = { max_attempts = 10 } }]
faults = [{ do = "partition", target = "a", on = "task.started", until = "attempt.lost" }]
"""
ECHO = """
import socket
with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("", 7000))
    while True:
        server.sendto(*server.recvfrom(16))
"""


def machines_network():
    routes = Path("/proc/thread-self/net/route").read_text()
    return str(Path("/proc/thread-self/ns/net").readlink()), socket.if_nameindex(), routes


def namespaces_held(processes):
    """Those that the processes are in, or have open."""
    found = set()
    for process in processes:
        with suppress(OSError):
            folder = Path("/proc", str(process.pid))
            for link in (folder / "ns/net", *(folder / "fd").iterdir()):
                with suppress(OSError):
                    found.add(str(link.readlink()))
    return {each for each in found if each.startswith("net:")}


def test_a_host_is_silent_until_the_last_of_its_partitions_ends():
    def answers(address):
        with socket.socket(type=socket.SOCK_DGRAM) as probe, suppress(TimeoutError):
            probe.settimeout(0.2)
            probe.sendto(b"ping", (address, 7000))
            return probe.recv(16) == b"ping"
        return False

    def try_partitions():
        address = network.address_of("echo")
        assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
        eventually(lambda: answers(address))
        with network.partition(["echo"]):
            with network.partition(["echo"]):
                assert not answers(address)
            assert not answers(address)
        eventually(lambda: answers(address))

    before = machines_network()
    with closing(Network()) as network:
        with subprocess.Popen([*network.launcher("echo"), sys.executable, "-c", ECHO]) as echo:
            try:
                network.call(try_partitions)
            finally:
                echo.kill()
        assert machines_network() == before
    assert namespaces_held([psutil.Process()]) == {before[0]}


def test_a_job_outlasts_its_workers_partition(tmp_path):
    (tmp_path / "apart.toml").write_text(SCENARIO)
    assert drill(tmp_path, str(tmp_path / "apart.toml")) == (0, {"apart": {}})


def test_each_service_has_a_host_of_its_own_and_a_killed_drill_leaves_none(tmp_path):
    (tmp_path / "apart.toml").write_text(SCENARIO)
    before = machines_network()

    def hosts():
        found = namespaces_held(process.children()) - {before[0]}
        return len(found) == 5 and found  # The switch, Redis, owner, verifier and worker.

    variables = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen(command(tmp_path, str(tmp_path / "apart.toml")), env=variables) as process:
        try:
            made = eventually(hosts, 150)
            assert machines_network() == before
            (credential,) = tmp_path.glob("vericlust-drill-*/pools/a.toml")
            assert "rediss://" in credential.read_text()
        finally:
            process.kill()
    eventually(lambda: not made & namespaces_held(psutil.process_iter()))
