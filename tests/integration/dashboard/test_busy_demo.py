"""`vericlust demo --http`, as a newcomer runs it."""

import os
import signal
import socket
import subprocess
import sys

import httpx
import psutil

from tests.integration.support import eventually, is_alive
from vericlust.cli import main
from vericlust.deployment.creation import any_free_port


def test_the_demo_prints_a_link_to_a_busy_dashboard_and_ctrl_c_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "vericlust", "demo", "--http", str(any_free_port())]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            link = next(line for line in demo.stdout if "#token=" in line)
            url, token = link.strip().split("/#token=")
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                http.post("/sign-in", data={"token": token})
                eventually(lambda: "<tbody" in http.get("/jobs?state=running").text)
                assert "bargain-1" in http.get("/pools").text
            children = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(120) == 0
    eventually(lambda: not any(map(is_alive, children)))
    assert list(tmp_path.glob("vericlust-*")) == []


def test_the_demo_refuses_a_port_in_use_before_it_starts_anything(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["demo", "--http", str(taken.getsockname()[1])]) == 2
    printed = capsys.readouterr()
    assert (printed.out, "is in use" in printed.err) == ("", True)
