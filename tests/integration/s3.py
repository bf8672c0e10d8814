"""A real S3 server for tests: the drills' MinIO, with a client."""

import os
from contextlib import contextmanager

import pytest
from obstore.store import S3Store

from vericlust.deployment.creation import LOOPBACK
from vericlust.deployment.watchdog import Watchdog
from vericlust_drills.drills.store import BUCKET, LocalStore


class S3Server(LocalStore):
    """It has one bucket, which tests share. Give each test a prefix of its own."""

    bucket = BUCKET

    @property
    def environment(self):
        return {**self.variables, "AWS_ALLOW_HTTP": "true"}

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


@contextmanager
def running_s3_server(folder):
    watchdog = Watchdog()
    server = S3Server(folder, folder / "minio.log", watchdog)
    try:
        server.start()
        yield server
    finally:
        server.service.kill()
        watchdog.close()
