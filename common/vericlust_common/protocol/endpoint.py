"""Where a deployment's Redis listens, and the clients that connect to it."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import msgspec

from vericlust_common.errors import InputError

if TYPE_CHECKING:
    from redis import Redis

ADDRESS_VARIABLE = "VERICLUST_REDIS"
# With one colon, at its end, no prefix can begin with another.
Prefix = Annotated[str, msgspec.Meta(pattern=r"^([A-Za-z0-9][A-Za-z0-9_.-]{0,39}:)?\Z")]


class Endpoint(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where Redis listens: `redis://host:port`, or `rediss://` and the certificate to trust.

    Whatever reads the address raises InputError if it is not of that form.
    """

    address: str
    certificate: str | None = None
    prefix: Prefix = ""
    """On a shared Redis, what the names of the deployment's keys and users begin with."""

    def __repr__(self) -> str:
        try:
            return f"<Endpoint {checked_address(self.address, 'address')}>"
        except InputError:
            return "<Endpoint>"

    @property
    def url(self) -> str:
        """The address in use, which is safe to print.

        Containers and tunnels know the same Redis under another name.
        """
        if override := os.environ.get(ADDRESS_VARIABLE):
            return checked_address(override, ADDRESS_VARIABLE)
        return checked_address(self.address, "the credential's address")

    def host_and_port(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return str(parts.hostname), parts.port or 6379

    def tls_options(self) -> dict[str, Any]:
        """For a TlsConnection, or empty without TLS. An address can never turn TLS off."""
        if self.certificate is None and urlsplit(self.url).scheme != "rediss":
            return {}
        return {"certificate": self.certificate}

    def connect(self, user: str, password: str, *, evictable: bool = True) -> Redis:
        """A client that connects on first use, and leaves retries to its caller."""
        from redis import ConnectionPool, Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        from vericlust_common.protocol import redis_connection

        host, port = self.host_and_port()
        tls = self.tls_options()
        pool = ConnectionPool(
            redis_connection.TlsConnection if tls else redis_connection.Connection,
            max_connections=2**12,
            host=host,
            port=port,
            username=user or None,
            password=password or None,
            protocol=2,
            socket_timeout=redis_connection.SOCKET_TIMEOUT,
            socket_connect_timeout=redis_connection.SOCKET_TIMEOUT,
            socket_read_size=2**18,
            retry=Retry(NoBackoff(), 0),
            evictable=evictable,
            **tls,
        )
        return Redis.from_pool(pool)


def refuse_address(path: str | Path) -> None:
    """Raises InputError for an address given in place of a file, and does not quote it."""
    if str(path).startswith(("redis:/", "rediss:/")):
        raise InputError("name a deployment's folder or a credential file, not a Redis address")


def checked_address(address: str, source: str) -> str:
    """Validate an address. An error never quotes it, since any part may be a password."""
    if fault := _fault(address):
        raise InputError(f"{source} {fault}; write redis://HOST:PORT or rediss://HOST:PORT")
    return address


def _fault(address: str) -> str | None:
    if "@" in address:
        return "has a login, but vericlust uses only the login in the credential"
    with suppress(ValueError):
        parts = urlsplit(address)
        if parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0:
            if parts.query or parts.fragment:
                return "has a query, but vericlust takes no options there"
            if parts.path not in ("", "/", "/0"):
                return "names a database, but vericlust uses only database 0, and a prefix"
            return None
    return "is not a Redis address"
