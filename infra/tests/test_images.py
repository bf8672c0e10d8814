"""The images, and docker-compose.yml's services run from them."""

import re

import numpy as np
import pytest
import yaml

from infra.tests.containers import both_kinds_are_accepted, gateway_gives_labels, give_to_user
from tests.integration.support import eventually
from tests.paths import ROOT
from vericlust import Client, Job, KMeansSpec
from vericlust.deployment.creation import LOOPBACK, Blueprint, any_free_port, create_deployment
from vericlust_owner.settings import OwnerSettings


@pytest.fixture
def deployment(tmp_path):
    blueprint = Blueprint(port=any_free_port(), settings=OwnerSettings(store="s3://vericlust"))
    root = create_deployment(tmp_path / "deployment", blueprint).root
    give_to_user(root)
    return root


@pytest.fixture
def compose(deployment):
    lines = (deployment / "compose.env").read_text().splitlines()
    variables = {name: value.strip("'") for name, value in (line.split("=", 1) for line in lines)}
    variables |= {
        "VERICLUST_BIND": LOOPBACK,
        "VERICLUST_HTTP_PORT": str(any_free_port()),
        "VERICLUST_STORE_PORT": str(port := any_free_port()),
        "AWS_ENDPOINT_URL": f"http://store:{port}",
        "AWS_ACCESS_KEY_ID": "compose",
        "AWS_SECRET_ACCESS_KEY": "compose-secret",
    }
    text = re.sub(
        r"(?<!\$)\$\{(\w+)(?::[-?]([^}]*))?\}",
        lambda match: variables.get(match[1], match[2]),
        (ROOT / "docker-compose.yml").read_text(),
    )
    return yaml.safe_load(text.replace("$$", "$"))


def start(containers, compose, name):
    """Start a service, and wait until it passes its health check."""
    service = compose["services"][name]
    container = containers.create(service["image"])
    mounts = {"/tmp": containers.volume(f"{name}-tmp")}
    for secret in service.get("secrets", []):
        mounts[f"/run/secrets/{secret}"] = compose["secrets"][secret]["file"] + ":ro"
    for volume in service["volumes"]:
        source, target = (
            volume.split(":") if isinstance(volume, str) else (volume["source"], volume["target"])
        )
        if source in compose["volumes"]:
            source = containers.volume(source, like=f"{container.root}{target}")
        mounts[target] = source
    container.start(
        service["command"],
        user=service["user"],
        mounts=mounts,
        environment=service["environment"],
        folder=service.get("working_dir", "/"),
    )
    form, *words = service["healthcheck"]["test"]
    eventually(lambda: container.succeeds(words if form == "CMD" else ["sh", "-c", *words]), 120)


def test_the_workers_packages_take_under_half_the_space(containers):
    worker, full = (containers.create(image) for image in ("vericlust-worker", "vericlust"))
    sizes = [each.megabytes("/opt/vericlust") for each in (worker, full)]
    print("MiB in /opt/vericlust: {} for a worker, {} in all".format(*sizes))
    assert sizes[0] < sizes[1] / 2


def test_the_services_finish_jobs_on_each_pool_and_stop_cleanly(containers, compose, deployment):
    for name in ("redis", "store", "owner", "verifier", "gateway", "worker-a", "worker-b"):
        start(containers, compose, name)
    with Client(deployment) as client:
        eventually(lambda: [len(pool.workers) for pool in client.pools()] == [1, 1])
        assert both_kinds_are_accepted(client)
        (published,) = compose["services"]["gateway"]["ports"]
        assert gateway_gives_labels(client, published.rpartition(":")[2])
        rows = np.random.default_rng(0).random((200_000, 4))
        sharded = Job(KMeansSpec(k=3, shards=2), rows)
        assert client.result(client.submit(sharded), timeout=400).accepted
        assert all(pool.accepted for pool in client.pools())
    containers.stop_cleanly()
