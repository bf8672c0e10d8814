"""redis-py's connection, made to bear slow links and to trust only a pinned certificate."""

import socket
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import hiredis
import redis

from vericlust_common.errors import InputError

SOCKET_TIMEOUT: float = 5
MIN_BYTES_PER_SECOND = 20_000
"""The slowest link that is sure to be waited for."""
MAX_IDLE_SECONDS: float = 30
"""Half of the `timeout` in redis.conf."""
# What the sockets at both ends and a tunnel between them can hold, with room to spare.
_MAX_BUFFERED_BYTES = 16 * 2**20
_SLICE_BYTES = 2**18


class Connection(redis.Connection):
    """A connection whose timeout grows with what it has just sent.

    Bytes that a socket has taken may wait in buffers further on, where their progress cannot be
    seen. So each wait allows the time that they would need on the slowest link.

    One that is not `evictable` asks Redis not to close it when clients use too much memory.
    """

    def __init__(self, *, evictable: bool = True, **options: Any) -> None:
        options["driver_info"] = None  # Redis would refuse CLIENT SETINFO, and log each refusal.
        super().__init__(redis_connect_func=type(self)._log_in, **options)  # type: ignore[no-untyped-call]
        self._evictable = evictable
        self._last_sent = time.monotonic()

    @property
    def is_stale(self) -> bool:
        """Whether Redis may close it for idleness just as the next command is on its way."""
        return self._sock is not None and time.monotonic() - self._last_sent > MAX_IDLE_SECONDS

    def connect(self) -> None:
        """The pool calls this whenever it hands the connection out."""
        if self.is_stale:
            self.disconnect()  # type: ignore[no-untyped-call]
        if self._sock is None:
            super().connect()  # type: ignore[no-untyped-call]

    def pack_commands(self, commands: Any) -> Any:
        """Let hiredis encode the arguments too, which redis-py does one by one in Python."""
        packed = []
        for name, *arguments in commands:
            if " " in name or memoryview in map(type, arguments):  # hiredis would copy a chunk.
                return super().pack_commands(commands)  # type: ignore[no-untyped-call]
            packed.append(hiredis.pack_command((name, *arguments)))
        return [b"".join(packed)]

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        """Send a command or a whole pipeline. Its timeout also holds for all of its replies."""
        if self._sock is None:
            self.connect()
        if check_health:
            self.check_health()  # type: ignore[no-untyped-call]
        size = sum(map(len, command))
        allowance = min(size, _MAX_BUFFERED_BYTES) // MIN_BYTES_PER_SECOND
        sock: Any = self._sock
        if sock.gettimeout() != (timeout := SOCKET_TIMEOUT + allowance):
            sock.settimeout(timeout)
        pieces = command if size <= _SLICE_BYTES else _slices(command)
        super().send_packed_command(pieces, False)  # type: ignore[no-untyped-call]
        self._last_sent = time.monotonic()

    def _log_in(self) -> None:
        try:
            self.on_connect()  # type: ignore[no-untyped-call]
        except redis.RedisError as error:
            # A server that does not know AUTH quotes its arguments.
            if self.password and self.password[:16] in str(error):
                raise redis.AuthenticationError("the server does not accept AUTH") from None
            raise
        if not self._evictable:
            self.send_command("CLIENT", "NO-EVICT", "ON")  # type: ignore[no-untyped-call]
            with suppress(redis.ResponseError):  # The redis.conf of 0.1.0 does not allow it.
                self.read_response()


class TlsConnection(Connection):
    """Trusts `certificate` alone, or the system's authorities if there is none.

    redis-py's own class would trust those authorities beside the certificate.
    """

    def __init__(self, *, certificate: str | None, **options: Any) -> None:
        super().__init__(**options)
        self._context = _tls_context(certificate)

    def _connect(self) -> socket.socket:
        with super()._connect() as plain:  # type: ignore[no-untyped-call]
            return self._context.wrap_socket(plain, server_hostname=self.host)


def push_and_pop(
    client: redis.Redis, outbox: str, message: bytes, inbox: str, seconds: int
) -> tuple[bytes, bytes] | None:
    """LPUSH and BLPOP in one round trip. A pipeline would sit out the wait after a refused push."""
    connection: Any = client.connection_pool.get_connection()
    try:
        commands = [("LPUSH", outbox, message), ("BLPOP", inbox, seconds)]
        connection.send_packed_command(connection.pack_commands(commands))
        connection.read_response()
        popped: tuple[bytes, bytes] | None = connection.read_response()
    except BaseException:
        connection.disconnect()  # It may still owe a reply.
        raise
    finally:
        client.connection_pool.release(connection)
    return popped


@cache
def _tls_context(certificate: str | None) -> ssl.SSLContext:
    if certificate is None:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(cadata=certificate)
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise InputError("the credential's certificate is damaged") from error
    return context


def _slices(pieces: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    """Cut data into slices, since a socket's timeout bounds the whole of one `sendall`."""
    for piece in pieces:
        for start in range(0, len(piece), _SLICE_BYTES):
            yield memoryview(piece)[start : start + _SLICE_BYTES]
