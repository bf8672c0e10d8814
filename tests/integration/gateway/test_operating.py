"""The gateway through kills, rotations and upgrades, with its webhooks and over TLS."""

import json
import ssl
import subprocess
import sys

import httpx
import msgspec
import pytest
from msgspec.structs import replace
from standardwebhooks import Webhook

from tests.integration.gateway.support import Served, receiving, submit
from tests.integration.support import eventually, small_job
from vericlust import Client, backup, restore, rotate
from vericlust.cli import main
from vericlust.deployment.certificates import make_certificate
from vericlust.deployment.creation import LOOPBACK, Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack
from vericlust_common.protocol.credentials import OwnerCredential


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A deployment that was made and backed up without a gateway's login. It has no workers."""
    root = tmp_path_factory.mktemp("gateway") / "cluster"
    create_deployment(root, Blueprint(port=any_free_port()))
    owner = OwnerCredential.load(root / "owner.toml")
    parties = [each for each in owner.parties if each.role != "gateway"]
    (root / "owner.toml").write_bytes(msgspec.toml.encode(replace(owner, parties=parties)))
    (root / "gateway.toml").unlink()
    with Stack(root) as stack, Client(root) as client:
        stack.start_redis()
        stack.start_owner()
        stack.wait_until_ready()
        backup(root, root.with_name("before.zip"))
        stack.start_gateway(port := any_free_port())
        yield Served(stack, client, port)


@pytest.fixture
def command(served, capsys):
    def run(*words):
        assert main([*words, "--deployment", str(served.stack.layout.root), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_webhooks_arrive_although_the_receiver_was_down_and_all_else_was_killed(served, command):
    client, services, port = served.client, served.stack.services, any_free_port()
    receiver = Webhook(command("webhook", "add", "hook", f"http://{LOOPBACK}:{port}")["secret"])
    jobs = [client.cancel(client.submit(small_job(seed))).job for seed in range(20)]
    eventually(lambda: "Connect" in client.webhooks()[0].error)
    services["gateway"].kill()
    client.set_pool_state("b", "quarantined")
    services["owner"].start()
    served.stack.wait_until_ready()
    statuses = iter([500, 302])
    with receiving(port, lambda: next(statuses, 204)) as posts:
        served.stack.start_gateway(served.port)
        eventually(lambda: command("webhook", "set", "hook") and not client.webhooks()[0].waiting)
    messages = {headers["webhook-id"]: receiver.verify(body, headers) for body, headers in posts}
    about = [each["data"].get("job") or each["data"]["pool"] for each in messages.values()]
    assert sorted(about) == sorted([*jobs, "b"])
    assert len(posts) >= len(messages) + 2
    (status,) = command("webhook", "list")["webhooks"]
    assert (status["delivered"], status["abandoned"]) == (21, 0)
    command("webhook", "remove", "hook")


def test_a_token_outlasts_the_gateways_rotation_but_not_its_own_logins(served, command):
    root = served.stack.layout.root
    command("client", "add", "robot", "--out", str(root / "robot.toml"))
    made = command("client", "token", "robot", "--label", "nightly", "--expires", "1h")
    assert [each["id"] for each in command("client", "tokens")["tokens"]] == [made["id"]]
    with served.http(made["token"]) as http:
        job = submit(http)
        assert rotate(root, gateway=True).credentials["gateway"] == str(root / "gateway.toml")
        assert http.get(f"/jobs/{job}").json()["client"] == "robot"
        rotate(root, clients=["robot"])
        assert http.get(f"/jobs/{job}").status_code == 401


def test_a_restore_sets_aside_a_credential_that_its_ledger_does_not_know(served, tmp_path):
    root = served.stack.layout.root
    for name in "owner.toml", "gateway.toml":
        (tmp_path / name).write_bytes((root / name).read_bytes())
    restore(root.with_name("before.zip"), tmp_path)
    assert not (tmp_path / "gateway.toml").exists()
    assert list(tmp_path.glob("replaced/*/gateway.toml"))


def test_it_serves_tls_and_ends_its_streams_when_it_stops(served, tmp_path):
    certificate, key = make_certificate(LOOPBACK)
    (both := tmp_path / "tls.pem").write_bytes(certificate.encode() + key)
    port, token = any_free_port(), served.client.add_token("operator").secret
    serve = [
        "serve",
        str(served.stack.layout.root),
        "--port",
        str(port),
        "--certificate",
        str(both),
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "vericlust", *serve], stderr=subprocess.PIPE
    ) as process:
        try:
            assert b"gateway.started" in process.stderr.readline()
            with httpx.stream(
                "GET",
                f"https://{LOOPBACK}:{port}/v1/events/stream",
                headers={"Authorization": f"Bearer {token}"},
                verify=ssl.create_default_context(cadata=certificate),
                trust_env=False,
            ) as stream:
                process.terminate()
                assert b"this gateway is stopping" in stream.read()
            assert process.wait(30) == 0
        finally:
            process.kill()
