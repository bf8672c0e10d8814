"""A loopback proxy between one party and Redis, through which a drill harms their link."""

import random
import socket
import tempfile
import threading
import time
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from vericlust.deployment.creation import LOOPBACK
from vericlust_drills.drills.scenario import LinkAction

THROTTLE_SECONDS = 1.0


@dataclass(eq=False)
class _Connection:
    client: socket.socket
    server: socket.socket
    silenced: bool = False

    def close(self) -> None:
        _hang_up(self.server)
        if not self.silenced:
            _hang_up(self.client)


class Proxy:
    """A TCP proxy in front of Redis that can cut, delay, duplicate or corrupt traffic."""

    def __init__(self, redis_port: int, seed: int, tap: Path | None = None) -> None:
        """The folder `tap` gets a file for each connection, with all that Redis sent on it."""
        self._tap = tap
        self.affected: Counter[LinkAction] = Counter()
        """Connections or messages, since the proxy started."""
        self._harms: dict[LinkAction, float] = {}
        self._redis_port = redis_port
        self._random = random.Random(seed)
        self._owed: dict[tuple[LinkAction, bytes, bytes], float] = {}
        self._lock = threading.Lock()
        self._connections: set[_Connection] = set()
        self._closed = False
        self._listener = socket.create_server((LOOPBACK, 0))
        self._listener.settimeout(0.2)
        self.address = f"redis://{LOOPBACK}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept_until_closed, daemon=True).start()

    def harm(self, action: LinkAction, share: float = 1.0) -> None:
        """A cut resets every connection. A black hole leaves them open, and dead for good."""
        self._harms[action] = share
        if action in ("cut", "blackhole"):
            for connection in list(self._connections):
                connection.silenced = action == "blackhole"
                connection.close()
                self.affected[action] += 1

    def mend(self, action: LinkAction) -> None:
        self._harms.pop(action, None)

    def close(self) -> None:
        self._closed = True
        self.harm("cut")

    def _accept_until_closed(self) -> None:
        with self._listener:
            while not self._closed:
                with suppress(TimeoutError):
                    client, _ = self._listener.accept()
                    threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        address = (LOOPBACK, self._redis_port)
        with client, suppress(OSError), socket.create_connection(address) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = _Connection(client, server)
            self._connections.add(connection)
            replies = threading.Thread(
                target=_pass_replies, args=[connection, self._tap], daemon=True
            )
            replies.start()
            try:
                if not {"cut", "blackhole"} & set(self._harms):
                    self._pass_commands(connection)
            finally:
                self._connections.discard(connection)
                connection.close()
                replies.join()

    def _pass_commands(self, connection: _Connection) -> None:
        with connection.client.makefile("rb") as commands:
            while command := _read_command(commands):
                if not connection.silenced:
                    connection.server.sendall(_packed(self._tampered(command)))

    def _tampered(self, command: list[bytes]) -> list[bytes]:
        """Messages and results travel by LPUSH, and a task's arrays by RPUSH and BLPOP.

        One command still gets one reply.
        """
        name = command[0].upper()
        if name in (b"GET", b"BLPOP") and self._affects("throttle", command):
            time.sleep(THROTTLE_SECONDS)
        carries_data = name in (b"LPUSH", b"RPUSH", b"SET") and not command[1].startswith(b"owner:")
        if carries_data and self._affects("corrupt", command):
            damaged = bytearray(command[2])
            damaged[self._random.randrange(len(damaged))] ^= 1 << self._random.randrange(8)
            command[2] = bytes(damaged)
        if name == b"LPUSH" and self._affects("duplicate", command):
            command.append(command[2])
        return command

    def _affects(self, action: LinkAction, command: list[bytes]) -> bool:
        """Each sort of traffic gets its exact share, so that none escapes by luck."""
        sort = (action, command[0], command[1].partition(b":")[0])
        with self._lock:
            due, self._owed[sort] = divmod(self._owed.get(sort, 0) + self._harms.get(action, 0), 1)
            self.affected[action] += int(due)
        return bool(due)


def _pass_replies(connection: _Connection, tap: Path | None) -> None:
    """What cannot be copied to the tap is not passed on, so the copy is never short."""
    with (
        suppress(OSError),
        tempfile.NamedTemporaryFile(dir=tap, delete=False) if tap else nullcontext() as copy,
    ):
        while data := connection.server.recv(2**16):
            if copy:
                copy.write(data)
                copy.flush()
            connection.client.sendall(data)
    connection.close()


def _read_command(stream: BinaryIO) -> list[bytes]:
    """A RESP array of bulk strings, or nothing if the client hung up, even halfway."""
    try:
        parts = []
        for _ in range(int(stream.readline()[1:])):
            size = int(stream.readline()[1:])
            parts.append(stream.read(size))
            if stream.read(2) != b"\r\n":
                return []
        return parts
    except ValueError:
        return []


def _packed(command: list[bytes]) -> bytes:
    parts = (b"$%d\r\n%b\r\n" % (len(part), part) for part in command)
    return b"".join([b"*%d\r\n" % len(command), *parts])


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
