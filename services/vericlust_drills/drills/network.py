"""Separate hosts on one machine: a network namespace for each, joined by a bridge.

The bridge lies in a namespace too, and no link leads out, so the machine's own interfaces, routes
and firewall are never touched. The namespaces have no names. Only this process's descriptors and
the processes inside keep them alive, so the kernel removes them, with their links, however a
drill ends.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from io import FileIO
from ipaddress import IPv4Network
from typing import TypeVar

from vericlust_common.errors import UnfinishedError

T = TypeVar("T")
_SUBNET = IPv4Network("198.18.0.0/24")  # Set aside for tests by RFC 2544.
_BRIDGE = "switch"
_CLONE_NEWNET = 0x4000_0000
_SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


@cache
def why_no_namespaces() -> str:
    """Why this process cannot make separate hosts, and what would help; or else nothing."""
    if sys.platform != "linux":
        return "only Linux has them"
    try:
        with closing(Network()) as network:
            network.address_of("trial")
    except UnfinishedError as error:
        return str(error)
    return ""


class _Namespace:
    """A new network namespace. Raises UnfinishedError."""

    def __init__(self) -> None:
        self._nsenter, self._ip = _program("nsenter", "util-linux"), _program("ip", "iproute2")
        try:
            self._file = _on_new_thread(_unshare)
        except PermissionError as error:
            raise UnfinishedError(
                "this user may not make them; run it as root with CAP_SYS_ADMIN and "
                "CAP_NET_ADMIN, or as `unshare --map-root-user vericlust drill ...`"
            ) from error
        except OSError as error:
            raise UnfinishedError(f"the kernel made no namespace: {error.strerror}") from error

    @property
    def path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self._file.fileno()}"

    @property
    def launcher(self) -> list[str]:
        """The words before a command that run it in here. If they cannot, it does not run."""
        return [self._nsenter, f"--net={self.path}", "--"]

    def ip(self, *commands: str) -> str:
        """Run commands of iproute2 in here, and return their JSON. Raises UnfinishedError."""
        done = subprocess.run(
            [*self.launcher, self._ip, "-json", "-stats", "-batch", "-"],
            input="\n".join(commands),
            capture_output=True,
            text=True,
            start_new_session=True,  # Ctrl-C is for the drill to handle.
        )
        if done.returncode:
            raise UnfinishedError(f"`ip` failed: {' '.join(done.stderr.split())}")
        return done.stdout

    def enter(self) -> None:
        """Move this thread in, and with it the threads and processes that it starts."""
        _libc("setns", self._file.fileno(), _CLONE_NEWNET)

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class _Host:
    namespace: _Namespace
    address: str
    port: str
    """The bridge's end of its link."""


class Network:
    """Hosts by name, each made when it is first named. Methods raise UnfinishedError."""

    def __init__(self) -> None:
        self._switch = _Namespace()
        self._hosts: dict[str, _Host] = {}
        self._partitions: Counter[str] = Counter()
        self._lock = threading.RLock()
        try:
            self._switch.ip(
                # A bridge without an address of its own changes it as ports come and go.
                f"link add {_BRIDGE} address 02:00:00:00:00:01 type bridge",
                *_bring_up(_BRIDGE, str(_SUBNET[1])),
            )
        except UnfinishedError:
            self.close()
            raise

    def call(self, work: Callable[[], T]) -> T:
        """Do the work on a thread that reaches the hosts, and nothing else."""

        def inside() -> T:
            self._switch.enter()
            return work()

        return _on_new_thread(inside)

    def address_of(self, name: str) -> str:
        return self._host(name).address

    def launcher(self, name: str) -> list[str]:
        """The words before a command that run it on this host."""
        return self._host(name).namespace.launcher

    @contextmanager
    def partition(self, names: Sequence[str]) -> Iterator[None]:
        """Silently drop every packet to or from these hosts. Partitions may overlap."""
        self._count_partitions(names, +1)
        try:
            yield
        finally:
            self._count_partitions(names, -1)

    def packets_sent(self, names: Sequence[str]) -> int:
        """How many packets these hosts have put on their links, whether they arrived or not."""
        ports = {self._host(name).port for name in names}
        links = json.loads(self._switch.ip("link show"))
        return sum(each["stats64"]["rx"]["packets"] for each in links if each["ifname"] in ports)

    def close(self) -> None:
        for namespace in (*(host.namespace for host in self._hosts.values()), self._switch):
            namespace.close()

    def _host(self, name: str) -> _Host:
        with self._lock:
            if name not in self._hosts:
                number = len(self._hosts) + 2
                host = self._hosts[name] = _Host(
                    _Namespace(), str(_SUBNET[number]), f"port{number}"
                )
                self._switch.ip(
                    f"link add {host.port} type veth peer name eth0 netns {host.namespace.path}",
                    # Off the bridge, a port would itself answer ARP for the bridge's address.
                    f"link set {host.port} arp off master {_BRIDGE} up",
                )
                host.namespace.ip(*_bring_up("eth0", host.address))
            return self._hosts[name]

    def _count_partitions(self, names: Sequence[str], change: int) -> None:
        with self._lock:
            for name in names:
                self._partitions[name] += change
                # The link stays up, so the host learns nothing but from the silence.
                master = "nomaster" if self._partitions[name] else f"master {_BRIDGE}"
                self._switch.ip(f"link set {self._host(name).port} {master}")


def _bring_up(link: str, address: str) -> list[str]:
    return [
        "link set lo up",
        f"address add {address}/{_SUBNET.prefixlen} dev {link}",
        f"link set {link} up",
    ]


def _program(name: str, package: str) -> str:
    if (found := shutil.which(name, path=_SEARCH_PATH)) is None:
        raise UnfinishedError(f"`{name}` is not on the PATH; install {package}")
    return found


def _on_new_thread(work: Callable[[], T]) -> T:
    """A thread that changes its namespace must not be used again, so this one then ends."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def _unshare() -> FileIO:
    _libc("unshare", _CLONE_NEWNET)
    return FileIO("/proc/thread-self/ns/net")


def _libc(function: str, *arguments: int) -> None:
    """`os` has these calls only from Python 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
