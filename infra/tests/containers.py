"""Commands run from the images of build-images.sh, with buildah in place of a container engine.

Each has its image's files, its own mounts and its user. All share this machine's network.
"""

import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

from tests.integration.gateway.support import Served, submit
from tests.integration.support import eventually, small_job
from vericlust import Job, MeanShiftSpec, UnfinishedError

USER = 10001
LOOPBACK_NAMES = ("redis", "store", "redis.vericlust.svc")


def buildah(*arguments):
    done = subprocess.run(["buildah", *arguments], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()


def give_to_user(folder):
    subprocess.run(["chown", "-R", f"{USER}:{USER}", folder], check=True)


def answers(client):
    with suppress(UnfinishedError):
        return client.pools()


def both_kinds_are_accepted(client):
    eventually(lambda: answers(client))
    encrypted = Job(MeanShiftSpec(bandwidth=1), np.repeat([[4.0], [8.0]], 4, axis=0))
    jobs = [client.submit(job) for job in (small_job(), encrypted)]
    return all(client.result(job, timeout=400).accepted for job in jobs)


class Container:
    """One copy of an image."""

    def __init__(self, image):
        hosts = [f"--add-host={name}:127.0.0.1" for name in LOOPBACK_NAMES]
        self.name = buildah("from", "--pull-never", *hosts, f"localhost/{image}")
        self.root = Path(buildah("mount", self.name))
        self.process = None
        self._run, self._mounted = [], set()

    def start(self, command, *, user, mounts, environment, folder="/"):
        """`mounts` maps a path in the container to `SOURCE` or `SOURCE:ro`."""
        self._mounted = set(mounts)
        self._run = ["buildah", "run", "--isolation=chroot", "--cap-drop=all"]
        self._run += [f"--user={user}", f"--workingdir={folder}"]
        self._run += [f"--env={name}={value}" for name, value in environment.items()]
        for target, source in mounts.items():
            source, *options = str(source).split(":")
            self._run.append("--volume=" + ":".join([source, target, *options]))
        self._run += [self.name, "--"]
        self.process = subprocess.Popen([*self._run, *command], stdin=subprocess.DEVNULL)

    def succeeds(self, command):
        """Run a health check beside the main command, which must still run."""
        assert self.process.poll() is None
        return subprocess.run([*self._run, *command], capture_output=True).returncode == 0

    def stop(self):
        """Send SIGTERM to the main command, as an engine would, and return the exit status."""
        if self.process and self.process.poll() is None:
            descendants = psutil.Process(self.process.pid).children(recursive=True)
            next(each for each in descendants if "buildah" not in each.cmdline()[0]).terminate()
            self.process.wait(60)
        return self.process and self.process.returncode

    def files_written(self):
        """Those outside its mounts, where a read-only root would have refused them."""
        command = ["find", self.root, "-xdev", "-user", str(USER)]
        found = subprocess.check_output(command, text=True).splitlines()
        return {path.removeprefix(str(self.root)) for path in found} - self._mounted

    def megabytes(self, path):
        return int(subprocess.check_output(["du", "-sm", f"{self.root}{path}"]).split()[0])


class Containers(ExitStack):
    """Makes containers and their volumes. On exit it stops and removes them, the last first."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.all = []
        folder.mkdir()

    def create(self, image):
        container = Container(image)
        self.callback(buildah, "rm", container.name)
        self.callback(container.stop)
        self.all.append(container)
        return container

    def volume(self, name, like=None):
        """A folder of that name. As in Docker, a new one gets the mode of the image's folder."""
        path = self._folder / name
        if not path.exists():
            path.mkdir()
            shutil.copymode(like, path) if like else path.chmod(0o1777)
        return path

    def stop_cleanly(self):
        for container in reversed(self.all):
            assert container.stop() == 0
            written = container.files_written()
            assert not written, written


def gateway_gives_labels(client, port):
    with Served(None, client, port).http(client.add_token("operator").secret) as http:
        return http.get(f"/jobs/{submit(http)}/labels.csv?wait=100").is_success
