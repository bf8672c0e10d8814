"""Redis and a deployment's services as child processes of this one."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from types import FrameType
from typing import Self

from vericlust.client import Client
from vericlust.deployment import layout
from vericlust.deployment.creation import LOOPBACK, is_free
from vericlust.deployment.layout import DeploymentPaths
from vericlust.deployment.watchdog import Watchdog
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_common.protocol.records import PoolState
from vericlust_common.protocol.renewal import successor_in

REDIS, OWNER, VERIFIER, GATEWAY = "redis", "owner", "verifier", "gateway"
_POLL_SECONDS = 0.05
_STOP_SECONDS = 10.0


def find_redis_server() -> str | None:
    """Redis 7 or later: on the PATH, or where `make install` puts it without root."""
    beside_python = Path(sys.prefix) / "redis" / "bin"
    for folder in (beside_python, None):
        if program := shutil.which("redis-server", path=folder):
            version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
            if (major := re.search(r"v=(\d+)", version)) and int(major[1]) >= 7:
                return program
    return None


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP like Ctrl-C, so that `with` blocks get to end their processes."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        for each in numbers:  # A second signal must not cut the cleaning up short.
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@dataclass
class Service:
    """One program of a stack, with its children."""

    command: list[str]
    folder: Path | None
    log: Path
    watchdog: Watchdog
    environment: Mapping[str, str] | None = None
    """By default, this process's."""
    process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        """A process group of its own lets one signal reach its children, and keeps Ctrl-C out."""
        self.kill()
        with self.log.open("ab") as log:
            self.process = self.watchdog.start(
                self.command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )

    def signal_all(self, number: signal.Signals) -> None:
        """Signal the service and its children, as when its machine dies or freezes."""
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def terminate(self) -> None:
        """Ask it to finish, without waiting."""
        if self.process:
            self.process.terminate()

    def wait(self, seconds: float) -> None:
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)

    def kill(self) -> None:
        self.signal_all(signal.SIGKILL)
        if self.process:
            self.process.wait()
            self.watchdog.forget(self.process.pid)
            self.process = None

    def last_words(self) -> str:
        return "".join(self.log.read_text(errors="replace").strip().splitlines()[-1:])


class Stack:
    """Use it in a `with` block, which ends every process that it started.

    They also end if this process is killed.
    """

    def __init__(
        self,
        directory: Path,
        environment: Mapping[str, str] | None = None,
        launcher: Callable[[str], Sequence[str]] = lambda name: (),
    ) -> None:
        """The services get `environment`, or else this process's.

        `launcher` gives, for a service's name, the words to put before its command.
        """
        self._launcher = launcher
        self._environment = environment
        owner_file = layout.find_file(directory, layout.OWNER).resolve()
        self.layout = DeploymentPaths(owner_file.parent)
        self.credential = OwnerCredential.load(owner_file)
        self.services: dict[str, Service] = {}
        self._pool_of: dict[str, str | None] = {}
        self.layout.logs.mkdir(exist_ok=True)
        self.watchdog = Watchdog()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            runtimes = [self.services[name] for name in self._pool_of]
            others = [
                [self.services[name]] for name in (GATEWAY, OWNER, REDIS) if name in self.services
            ]
            for group in (runtimes, *others):
                _stop(group)
        finally:
            for service in self.services.values():
                service.kill()
            self.watchdog.close()

    def start_redis(self) -> Service:
        """Raises InputError."""
        if (program := find_redis_server()) is None:
            raise InputError("redis-server 7 or later is not on the PATH; `make install` adds it")
        _, port = self.credential.redis.host_and_port()
        require_free_port(port)
        # The redis.conf of 0.1.0 asks for snapshots. They hold rows, and one that a later Redis
        # wrote stops an earlier one from starting.
        for pattern in ("dump.rdb", "temp-*.rdb"):
            for snapshot in self.layout.redis.glob(pattern):
                snapshot.unlink()
        return self._start(
            REDIS, [program, "redis.conf", "--save", "", "--acllog-max-len", "0"], self.layout.redis
        )

    def follow_rotation(self) -> None:
        """After a rotation of the owner's secrets, give Redis its new files, or end it for good."""
        before = self.credential
        self.credential = successor_in(self.layout.root / layout.OWNER, before) or before
        if REDIS in self.services and self.credential.generation != before.generation:
            self.services[REDIS].kill()
            if not self.credential.redis.prefix:
                self.services[REDIS].start()

    def start_owner(self, *options: str, environment: Mapping[str, str] | None = None) -> Service:
        command = _vericlust("owner", str(self.layout.root), *options)
        return self._start(OWNER, command, environment=environment)

    def start_verifier(self, *options: str, name: str = VERIFIER) -> Service:
        self._pool_of[name] = None
        command = _vericlust("verifier", str(self.layout.root), "--name", name, *options)
        return self._start(name, command)

    def start_worker(self, pool: str, *options: str, name: str | None = None) -> Service:
        name = name or f"worker-{pool}"
        self._pool_of[name] = pool
        command = _vericlust("worker", str(self.layout.pool(pool)), "--name", name, *options)
        return self._start(name, command)

    def start_gateway(self, port: int, *options: str, seconds: float = 120) -> Service:
        """Start it on loopback once the owner is ready, and wait until it answers.

        Raises InputError or UnfinishedError.
        """
        if GATEWAY in self.services:
            self.services[GATEWAY].kill()
        require_free_port(port)
        command = _vericlust("serve", str(self.layout.root), "--port", str(port), *options)
        service, deadline = self._start(GATEWAY, command), time.monotonic() + seconds
        while not _answers(port):
            if not service.running:
                raise UnfinishedError(f"{GATEWAY} stopped: {service.last_words()}")
            if time.monotonic() > deadline:
                raise UnfinishedError(
                    f"{GATEWAY} did not start in {seconds:g} s; see {service.log}"
                )
            time.sleep(_POLL_SECONDS)
        return service

    def wait_until_ready(self, seconds: float = 120) -> None:
        """Until the owner knows every worker and verifier. Raises UnfinishedError."""
        deadline = time.monotonic() + seconds
        with Client(self.layout.root, patience=0) as client:
            while missing := self._missing(client):
                for name, service in self.services.items():
                    if service.process and service.process.poll():
                        raise UnfinishedError(f"{name} stopped: {service.last_words()}")
                if time.monotonic() > deadline:
                    raise UnfinishedError(
                        f"{', '.join(missing)} did not start in {seconds:g} s; "
                        f"see {self.layout.logs}"
                    )
                time.sleep(_POLL_SECONDS)

    def _missing(self, client: Client) -> list[str]:
        try:
            pools, verifiers = client.pools(), client.verifiers()
        except UnfinishedError:
            return [OWNER]
        present = {worker for pool in pools for worker in pool.workers} | set(verifiers)
        ejected = {pool.pool for pool in pools if pool.state is PoolState.EJECTED}
        return [
            name
            for name, pool in self._pool_of.items()
            if self.services[name].running and name not in present and pool not in ejected
        ]

    def _start(
        self,
        name: str,
        command: list[str],
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> Service:
        if name in self.services:
            self.services[name].kill()
        log, command = self.layout.logs / f"{name}.log", [*self._launcher(name), *command]
        service = self.services[name] = Service(
            command, folder, log, self.watchdog, environment or self._environment
        )
        service.start()
        return service


def require_free_port(port: int) -> None:
    """Raises InputError."""
    if not is_free(port):
        raise InputError(f"port {port} is in use; is this deployment already up?")


def _answers(port: int) -> bool:
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", "/healthz")
            connection.getresponse()
    except (OSError, HTTPException):
        return False
    return True


def _vericlust(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "vericlust", *arguments]


def _stop(services: Sequence[Service]) -> None:
    """A worker that is told twice hands its work back at once, instead of draining."""
    deadline = time.monotonic() + _STOP_SECONDS
    for service in services:
        service.signal_all(signal.SIGCONT)
    while (running := [each for each in services if each.running]) and time.monotonic() < deadline:
        for service in running:
            service.terminate()
        time.sleep(4 * _POLL_SECONDS)
