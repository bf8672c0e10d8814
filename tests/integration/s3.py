"""A real S3 server for tests: MinIO, on loopback."""

import os
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from obstore.store import S3Store

from tests.integration.support import eventually
from vericlust.deployment.creation import LOOPBACK, any_free_port
from vericlust.deployment.stack import Service
from vericlust.deployment.watchdog import Watchdog

PROGRAM = Path(sys.prefix) / "minio" / "bin" / "minio"


class S3Server:
    """It has one bucket, which tests share. Give each test a prefix of its own."""

    bucket = "vericlust-test"

    def __init__(self, folder, watchdog):
        self.port = any_free_port()
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test-user",
            "AWS_SECRET_ACCESS_KEY": os.urandom(16).hex(),
        }
        (folder / "data" / self.bucket).mkdir(parents=True)  # MinIO takes a folder for a bucket.
        command = [
            *("env", "-i", f"HOME={folder}", "MINIO_UPDATE=off", "MINIO_BROWSER=off"),
            f"MINIO_ROOT_USER={self.environment['AWS_ACCESS_KEY_ID']}",
            f"MINIO_ROOT_PASSWORD={self.environment['AWS_SECRET_ACCESS_KEY']}",
            *(str(PROGRAM), "server", "--quiet", "--address", f"{LOOPBACK}:{self.port}", "data"),
        ]
        self.service = Service(command, folder, folder / "minio.log", watchdog)

    def start(self):
        self.service.start()
        eventually(self._listens)
        self.keys()  # The client retries until the server has finished starting.

    def use(self, monkeypatch):
        """Point this process, and those that it starts, at this server and at no other."""
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {**self.environment, "no_proxy": LOOPBACK, "NO_PROXY": LOOPBACK}.items():
            monkeypatch.setenv(name, value)

    def client(self):
        """An obstore store for the bucket."""
        with pytest.MonkeyPatch.context() as patch:
            self.use(patch)
            return S3Store(self.bucket)

    def keys(self, prefix=None):
        return sorted(each["path"] for each in self.client().list(prefix).collect())

    def _listens(self):
        assert self.service.running, self.service.last_words()
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0


@contextmanager
def running_s3_server(folder):
    assert PROGRAM.exists(), f"{PROGRAM} is missing; `make test` installs it"
    watchdog = Watchdog()
    server = S3Server(folder, watchdog)
    try:
        server.start()
        yield server
    finally:
        server.service.kill()
        watchdog.close()
