"""docker-compose.yml's commands and environments, run as plain processes on loopback."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.integration.support import eventually, small_job
from tests.paths import ROOT
from vericlust import Client
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import find_redis_server

COMPOSE_FILE = ROOT / "docker-compose.yml"
REPLICAS = {"worker-a": 2, "verifier": 2}


@pytest.fixture
def compose(tmp_path):
    root = create_deployment(tmp_path / "deployment", Blueprint(port=any_free_port())).root
    lines = (root / "compose.env").read_text().splitlines()
    variables = {name: value.strip("'") for name, value in (line.split("=", 1) for line in lines)}
    variables["VERICLUST_BIND"] = "127.0.0.1"
    variables["VERICLUST_HTTP_PORT"] = str(any_free_port())
    text = re.sub(
        r"\$\{(\w+)(?::[-?]([^}]*))?\}",
        lambda match: variables.get(match[1], match[2]),
        COMPOSE_FILE.read_text(),
    )
    compose = yaml.safe_load(text)
    del compose["services"]["store"]  # It has a test of its own.
    return compose


class Container:
    """A folder stands in for the container's root, and holds only this service's secrets."""

    def __init__(self, compose, service, root):
        self.service, self.root = service, root
        for folder in ("run/secrets", "tmp", "var/lib/vericlust"):
            (root / folder).mkdir(parents=True)
        for name in service.get("secrets", []):
            shutil.copy(compose["secrets"][name]["file"], root / "run/secrets" / name)
        mounts = {}
        for volume in service["volumes"]:
            if isinstance(volume, str):
                source, target = volume.split(":")
                mounts[target] = source
            else:
                assert Path(volume["source"]).is_dir()
                (root / volume["target"].lstrip("/")).symlink_to(volume["source"])
        programs = [
            Path(sys.executable).parent,
            Path(find_redis_server()).parent,
            os.environ["PATH"],
        ]
        self.environment = {
            "PATH": os.pathsep.join(map(str, programs)),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            **{
                name: self.translate([value.replace("//redis:", "//127.0.0.1:")])[0]
                for name, value in service["environment"].items()
            },
        }
        self.process = subprocess.Popen(
            self.translate(service["command"]),
            cwd=mounts.get(service.get("working_dir"), root),
            env=self.environment,
        )

    def translate(self, words):
        return [re.sub(r"/(?=run/|tmp/|var/)", f"{self.root}/", word) for word in words]

    def is_healthy(self):
        form, *words = self.service["healthcheck"]["test"]
        command = self.translate(words if form == "CMD" else ["sh", "-c", *words])
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 0


def test_each_service_gets_only_its_own_credential_and_is_not_root(compose):
    services = compose["services"]
    held = [secret for service in services.values() for secret in service.get("secrets", [])]
    assert sorted(held) == sorted(compose["secrets"])
    assert not any(service["user"].startswith("0:") for service in services.values())
    for name in REPLICAS:
        assert not {"ports", "container_name"} & set(services[name])


def test_the_services_scale_finish_a_job_and_miss_a_deleted_ledger(compose, tmp_path, capfd):
    containers = []
    (snapshot := tmp_path / "deployment/redis/dump.rdb").write_bytes(b"REDIS0099")
    with snapshot.with_name("redis.conf").open("a") as configuration:
        configuration.write("save 3600 1\n")
    try:
        for name, service in compose["services"].items():
            for replica in range(REPLICAS.get(name, 1)):
                containers.append(Container(compose, service, tmp_path / f"{name}-{replica}"))
        eventually(lambda: all(container.is_healthy() for container in containers), seconds=120)
        with Client(tmp_path / "deployment") as client:
            assert client.result(client.submit(small_job())).accepted
            eventually(lambda: [len(pool.workers) for pool in client.pools()] == [2, 1])
            eventually(lambda: len(client.verifiers()) == 2)
    finally:
        for container in reversed(containers):
            container.process.terminate()
            container.process.wait(60)
    assert not containers[0].is_healthy()
    assert not snapshot.exists()

    # `docker compose down -v` keeps nothing but what is mounted from the deployment's folder.
    capfd.readouterr()
    owner = Container(compose, compose["services"]["owner"], tmp_path / "without-volumes")
    try:
        assert owner.process.wait(30) == 2
    finally:
        owner.process.kill()
    assert "--new-ledger" in capfd.readouterr().err
