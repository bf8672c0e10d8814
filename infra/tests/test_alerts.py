"""A drill in which a real Prometheus scrapes a real deployment, and every alert fires.

The rules' minutes are shortened to seconds, unless VERICLUST_REAL_TIME is set.
"""

import json
import os
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress

import pytest
import yaml

from tests.integration.support import eventually, small_job
from tests.paths import ROOT
from vericlust import Client, JobOptions
from vericlust.deployment.creation import LOOPBACK, Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack

FOLDER = ROOT / "infra/prometheus"
MINUTE = 60 if os.environ.get("VERICLUST_REAL_TIME") else 1


class Prometheus(ExitStack):
    """A server with the kit's configuration, which remembers the alerts that were expected."""

    def __init__(self, folder, target):
        super().__init__()
        self._address, self.fired = f"{LOOPBACK}:{any_free_port()}", set()
        shutil.copytree(FOLDER, folder)
        for path in (folder / "prometheus.yml", folder / "alerts.yml"):
            text = path.read_text().replace("127.0.0.1:9464", target)
            if MINUTE == 1:
                text = text.replace("_interval: 15s", "_interval: 250ms").replace(" * 60", "")
                text = re.sub(r"(for: \d+)m", r"\1s", text)
            path.write_text(text)
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
        command = ["prometheus", *options, f"--web.listen-address={self._address}"]
        self.callback(self.enter_context(subprocess.Popen(command, cwd=folder)).terminate)

    def query(self, expression):
        """[(labels, value)], or None while the server starts."""
        url = f"http://{self._address}/api/v1/query?query={urllib.parse.quote(expression)}"
        with suppress(OSError), urllib.request.urlopen(url) as response:
            series = json.load(response)["data"]["result"]
            return [(each["metric"], float(each["value"][1])) for each in series]

    def firing(self):
        return {
            " ".join(
                [labels["alertname"].removeprefix("Vericlust"), labels.get("pool", "")]
            ).strip()
            for labels, _ in self.query('ALERTS{alertstate="firing"}')
        }

    def expect(self, *alerts):
        """Wait until these, written as "Name" or "Name pool", are firing, and no others."""
        try:
            eventually(lambda: self.firing() == set(alerts), seconds=60 + 12 * MINUTE)
        finally:
            print("Firing:", sorted(self.firing()))
        self.fired |= {"Vericlust" + alert.split()[0] for alert in alerts}


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def drill(tmp_path, disk):
    """(stack, client, prometheus), with one pool that has no worker yet."""
    blueprint = Blueprint(pools=["a"], port=any_free_port())
    root, port = create_deployment(tmp_path / "deployment", blueprint).root, any_free_port()
    with (
        Stack(root) as stack,
        Client(root) as client,
        Prometheus(tmp_path / "prometheus", f"{LOOPBACK}:{port}") as prometheus,
    ):
        stack.start_redis()
        stack.start_owner("--state", str(disk / "state"), "--metrics-port", str(port))
        stack.start_verifier("--slots", "1")
        stack.wait_until_ready()
        eventually(lambda: prometheus.query("vericlust_verifiers == 1"))
        yield stack, client, prometheus


def kedas_reading(prometheus):
    _, scaler = yaml.safe_load_all((ROOT / "infra/kubernetes/pool-a.yaml").read_text())
    ((_, value),) = prometheus.query(scaler["spec"]["triggers"][0]["metadata"]["query"])
    return value


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    subprocess.run(["promtool", "check", "config", FOLDER / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", ROOT / "infra/tests/alerts.yml"], check=True)


@pytest.mark.timeout(600 + 30 * MINUTE)
def test_each_alert_fires_on_its_own_fault(drill, disk, tmp_path, monkeypatch):
    stack, client, prometheus = drill
    prometheus.expect()
    assert kedas_reading(prometheus) == 0

    jobs = [client.submit(small_job(seed)) for seed in range(3)]
    prometheus.expect("PoolWithoutWorkers a", "JobWaiting")
    assert kedas_reading(prometheus) == 3
    stack.start_worker("a", "--slots", "1")
    assert all(client.result(job, timeout=300).accepted for job in jobs)
    prometheus.expect()
    eventually(lambda: kedas_reading(prometheus) == 0)

    stack.services["verifier"].kill()
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 2**22))
    prometheus.expect("NoVerifier", "DiskFull")
    stack.services["verifier"].start()
    (disk / "filler").unlink()
    prometheus.expect()

    stack.services["redis"].kill()
    prometheus.expect("RedisUnusable")
    stack.services["redis"].start()
    prometheus.expect()

    with monkeypatch.context() as patch:
        (old := tmp_path / "old/vericlust-0.1.0.dist-info").mkdir(parents=True)
        (old / "METADATA").write_text("Name: vericlust\nVersion: 0.1.0\n")
        patch.setenv("PYTHONPATH", str(old.parent), prepend=os.pathsep)
        old_worker = stack.start_worker("a", "--slots", "1", name="old")
    prometheus.expect("WorkerTooOld a")
    old_worker.kill()
    prometheus.expect()

    # These alerts count events, and go on firing for the length of their windows.
    lasting = ["PoolLosingWork a", "JobFailed"]
    stack.services["worker-a"].terminate()
    stack.services["worker-a"].wait(30)
    stack.start_worker("a", "--slots", "1", "--cheat", "crash")
    assert client.wait(client.submit(small_job(), JobOptions(max_attempts=3))).state == "failed"
    prometheus.expect(*lasting)

    stack.start_worker("a", "--slots", "1", "--cheat", "stop-early")
    client.submit(small_job())
    eventually(lambda: client.pools()[0].rejected, seconds=120)
    for job in client.jobs():
        client.cancel(job.job)
    prometheus.expect(*lasting, "ResultRejected a", "NoActivePool")

    stack.services["owner"].kill()
    prometheus.expect(*lasting, "ResultRejected a", "OwnerDown")

    (group,) = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    assert prometheus.fired == {rule["alert"] for rule in group["rules"]}
