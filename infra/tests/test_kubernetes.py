"""The manifests, before a real API server, and their containers run from the images."""

import json
import re
import secrets
import shutil
import subprocess
import urllib.request
from contextlib import ExitStack

import pytest
import yaml

from infra.tests.containers import USER, both_kinds_are_accepted, gateway_gives_labels
from tests.integration.support import eventually
from tests.paths import ROOT
from vericlust import Client
from vericlust.deployment.certificates import make_certificate
from vericlust.deployment.creation import LOOPBACK, Blueprint, any_free_port, create_deployment


@pytest.fixture(scope="module")
def manifests():
    """{kind: {name: manifest}}"""
    built = subprocess.check_output(["kubectl", "kustomize", ROOT / "infra/kubernetes"])
    found = {}
    for manifest in yaml.safe_load_all(built):
        found.setdefault(manifest["kind"], {})[manifest["metadata"]["name"]] = manifest
    return found


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs kubectl against an API server that has no nodes."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    certificate, key = make_certificate(LOOPBACK)
    (folder / "crt").write_text(certificate)
    (folder / "key").write_bytes(key)
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    clients, peers, port = (any_free_port() for _ in range(3))
    etcd = f"""etcd --data-dir etcd --listen-peer-urls http://{LOOPBACK}:{peers}
        --listen-client-urls http://{LOOPBACK}:{clients}
        --advertise-client-urls http://{LOOPBACK}:{clients}"""
    server = f"""kube-apiserver --etcd-servers http://{LOOPBACK}:{clients}
        --bind-address {LOOPBACK} --advertise-address {LOOPBACK} --secure-port {port}
        --endpoint-reconciler-type none --tls-cert-file crt --tls-private-key-file key
        --token-auth-file tokens --authorization-mode RBAC --service-account-issuer test
        --service-account-key-file crt --service-account-signing-key-file key"""
    client = f"""kubectl --kubeconfig /dev/null --cache-dir cache
        --server https://{LOOPBACK}:{port} --certificate-authority crt --token {token}"""

    def kubectl(arguments, text=None):
        command = f"{client} {arguments}".split()
        return subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True)

    with ExitStack() as cleanup, (folder / "log").open("w") as log:
        for command in (etcd, server):
            process = subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
        eventually(lambda: kubectl("get --raw /readyz").returncode == 0, seconds=120)
        yield kubectl


def workloads(manifests):
    return manifests["Deployment"] | manifests["StatefulSet"]


def test_the_api_server_accepts_them_under_the_restricted_policy(manifests, kubectl, tmp_path):
    def apply(*each):
        return kubectl("apply --validate=strict -f -", yaml.safe_dump_all(each))

    root = create_deployment(tmp_path / "cluster", Blueprint(tls=True)).root
    page = (ROOT / "docs/deploying.md").read_text().replace("cluster/", f"{root}/")
    for arguments in re.findall(r"^kubectl (.*create .*)", page, re.MULTILINE):
        assert kubectl(arguments).returncode == 0, arguments

    # The server does not know KEDA's kind.
    for kind in sorted(set(manifests) - {"ScaledObject"}, key=lambda kind: kind != "Namespace"):
        done = apply(*manifests[kind].values())
        assert done.returncode == 0, done.stderr
        assert "PodSecurity" not in done.stderr

    worker = json.dumps(manifests["Deployment"]["pool-a"])
    for right, wrong, complaint in (
        ("readinessProbe", "readynessProbe", "unknown field"),
        ('"runAsNonRoot": true', '"runAsNonRoot": false', "PodSecurity"),
    ):
        done = apply(json.loads(worker.replace(right, wrong)))
        assert complaint in done.stderr


def test_keda_counts_a_workers_slots_and_may_reach_zero(manifests):
    for scaler in (each["spec"] for each in manifests["ScaledObject"].values()):
        target = manifests["Deployment"][scaler["scaleTargetRef"]["name"]]["spec"]
        command = target["template"]["spec"]["containers"][0]["command"]
        assert (
            scaler["triggers"][0]["metadata"]["threshold"] == command[command.index("--slots") + 1]
        )
        assert scaler["minReplicaCount"] == 0
        assert "replicas" not in target


def mount_secret(volume, files, folder):
    """Lay the files out as the kubelet does: root's, and readable by the pod's group."""
    source = volume.get("secret") or volume["projected"]
    name = source.get("secretName") or source["sources"][0]["secret"]["name"]
    for key, path in files[name].items():
        shutil.copy(path, folder / key)
        shutil.chown(folder / key, 0, USER)
        (folder / key).chmod(source["defaultMode"])
    return f"{folder}:ro"


def test_their_containers_make_a_working_deployment(manifests, containers, tmp_path, monkeypatch):
    port, metrics, http = (any_free_port() for _ in range(3))
    blueprint = Blueprint(pools=["a"], host="redis.vericlust.svc", port=port)
    root = create_deployment(tmp_path / "cluster", blueprint).root
    with (root / "redis/redis.conf").open("a") as configuration:
        configuration.write(f"bind {LOOPBACK}\n")
    files = {
        "redis": {path.name: path for path in (root / "redis").iterdir()},
        "owner": {name: root / name for name in ("owner.toml", "settings.toml")},
        "verifier": {"verifier.toml": root / "verifier.toml"},
        "gateway": {"gateway.toml": root / "gateway.toml"},
        "pool-a": {"pool.toml": root / "pools/a.toml"},
    }
    on_loopback = {"0.0.0.0": LOOPBACK, "9464": str(metrics), "8390": str(http)}
    for name in files:
        pod = workloads(manifests)[name]["spec"]["template"]["spec"]
        (spec,), volumes = pod["containers"], {each["name"]: each for each in pod["volumes"]}
        mounts = {}
        for mount in spec["volumeMounts"]:
            folder = containers.volume(f"{name}-{mount['name']}")
            if mount["name"] == "credential":
                folder = mount_secret(volumes["credential"], files, folder)
            mounts[mount["mountPath"]] = folder
        container = containers.create(spec["image"].split("/")[-1].split(":")[0])
        container.start(
            [on_loopback.get(word, word) for word in spec["command"]],
            user="{runAsUser}:{runAsGroup}".format(**pod["securityContext"]),
            mounts=mounts,
            environment={},
            folder=spec.get("workingDir", "/"),
        )
        if probe := spec["readinessProbe"].get("exec"):
            eventually(lambda c=container, probe=probe: c.succeeds(probe["command"]), 120)

    monkeypatch.setenv("VERICLUST_REDIS", f"rediss://localhost:{port}")
    with Client(root) as client:
        assert both_kinds_are_accepted(client)
        assert gateway_gives_labels(client, http)
    with urllib.request.urlopen(f"http://{LOOPBACK}:{metrics}/metrics") as response:
        assert b"vericlust_verifiers 1" in response.read()
    containers.stop_cleanly()
