"""The command and environment of Compose's `store` profile, run as a plain process on loopback."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from tests.integration.support import eventually
from tests.paths import ROOT
from vericlust.deployment.creation import LOOPBACK, any_free_port
from vericlust_common.storage.objects import Bucket
from vericlust_common.storage.signed_urls import StoreError
from vericlust_drills.drills.store import find_minio


def start_store(folder, **variables):
    """Returns the process, and the AWS_* variables that Compose would give the owner."""
    port = str(any_free_port())
    variables |= {"VERICLUST_BIND": LOOPBACK, "VERICLUST_STORE_PORT": port}
    variables["AWS_ENDPOINT_URL"] = f"http://{LOOPBACK}:{port}"
    text = re.sub(
        r"(?<!\$)\$\{(\w+)(?::[-?]([^}]*))?\}",
        lambda match: variables.get(match[1], "0" if match[2] is None else match[2]),
        (ROOT / "docker-compose.yml").read_text(),
    )
    text = re.sub(r"/(?=tmp/|var/)", f"{folder}/", text.replace("$$", "$"))
    services = yaml.safe_load(text)["services"]
    path = f"{Path(find_minio()).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.Popen(
        services["store"]["command"],
        env={"PATH": path, **services["store"]["environment"]},
        stderr=subprocess.PIPE,
        text=True,
    )
    return process, services["owner"]["environment"]


def works(bucket):
    try:
        bucket.check()
    except StoreError:
        return False
    return True


def test_the_store_has_a_bucket_that_the_owner_can_use(tmp_path, s3_server, monkeypatch):
    s3_server.use(monkeypatch)
    process, owner = start_store(
        tmp_path, AWS_ACCESS_KEY_ID="compose", AWS_SECRET_ACCESS_KEY="compose-secret"
    )
    try:
        for name, value in owner.items():
            monkeypatch.setenv(name, value)
        eventually(lambda: works(Bucket("s3://vericlust", "d")), seconds=30)
    finally:
        process.kill()
        process.communicate()


def test_the_store_does_not_start_without_keys(tmp_path):
    process, _ = start_store(tmp_path)
    try:
        assert "set AWS_ACCESS_KEY_ID" in process.communicate(timeout=20)[1]
    finally:
        process.kill()
