"""A private object store: MinIO on loopback, with one bucket and keys of its own."""

import os
import secrets
import shutil
import sys
import time
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from vericlust.deployment.creation import LOOPBACK, any_free_port
from vericlust.deployment.stack import Service
from vericlust.deployment.watchdog import Watchdog
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_drills.drills.history import POLL_SECONDS

BUCKET = "vericlust"
ADDRESS = f"s3://{BUCKET}"
_START_SECONDS = 60


def find_minio() -> str | None:
    """Where `make test` puts it, or on the PATH."""
    beside_python = Path(sys.prefix) / "minio" / "bin"
    return shutil.which("minio", path=beside_python) or shutil.which("minio")


def environment_without_stores() -> dict[str, str]:
    """This process's variables, but for those that lead to another store or through a proxy."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    return kept | {"no_proxy": LOOPBACK, "NO_PROXY": LOOPBACK}


class LocalStore:
    """One MinIO server, which keeps its objects under `folder`."""

    def __init__(self, folder: Path, log: Path, watchdog: Watchdog) -> None:
        """Nothing is started. Raises InputError."""
        if (program := find_minio()) is None:
            raise InputError("MinIO's `minio` is not on the PATH; `make test` installs it")
        self.port = any_free_port()
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        user, password = "vericlust", secrets.token_hex(16)
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
        }
        """What an owner needs to use it."""
        self._bucket = folder / "data" / BUCKET
        self._bucket.mkdir(parents=True)  # MinIO takes a folder for a bucket.
        command = [program, "server", "--quiet", "--address", f"{LOOPBACK}:{self.port}", "data"]
        environment = {
            "HOME": str(folder),
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": user,
            "MINIO_ROOT_PASSWORD": password,
        }
        self.service = Service(command, folder, log, watchdog, environment)

    def start(self) -> None:
        """Return once it serves. Raises UnfinishedError."""
        self.service.start()
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if not self.service.running or time.monotonic() > deadline:
                raise UnfinishedError(f"MinIO did not start: {self.service.last_words()}")
            time.sleep(POLL_SECONDS)

    def wipe(self) -> int:
        """Lose every object, as a failed disk would, and return how many there were."""
        objects = self._objects()
        for path in objects:
            shutil.rmtree(path, ignore_errors=True)
        return len(objects)

    def has_object_since(self, since: float) -> bool:
        with suppress(FileNotFoundError):
            return any(path.stat().st_mtime >= since for path in self._objects())
        return False

    def _objects(self) -> list[Path]:
        """MinIO keeps an object as a folder, and ours are named by their hash."""
        folders = (Path(folder) for folder, _, _ in os.walk(self._bucket))
        return [folder for folder in folders if len(folder.name) == 64]

    def _is_ready(self) -> bool:
        probe = HTTPConnection(LOOPBACK, self.port, timeout=5)
        with suppress(OSError, HTTPException), closing(probe):
            probe.request("GET", "/minio/health/cluster")
            return probe.getresponse().status == HTTPStatus.OK
        return False
