"""The one file that a service or client needs: where Redis is, a login, and keys."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec

from vericlust_common import keyspace, signing
from vericlust_common.errors import InputError
from vericlust_common.links import Link
from vericlust_common.messages import Key, Name, Party, Role, checked_name
from vericlust_common.receipts import PublicKeys

if TYPE_CHECKING:
    from redis import Redis

T = TypeVar("T")
ADDRESS_VARIABLE = "VERICLUST_REDIS"
SOCKET_TIMEOUT = 5


class Endpoint(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where Redis listens: `redis://host:port`, or `rediss://` and the certificate to trust."""

    address: str
    certificate: str | None = None

    @property
    def url(self) -> str:
        """Containers and tunnels know the same Redis under another name."""
        return os.environ.get(ADDRESS_VARIABLE) or self.address

    def host_and_port(self) -> tuple[str, int]:
        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("redis", "rediss") or not parts.hostname:
                raise ValueError("it must look like redis://HOST:PORT or rediss://HOST:PORT")
            return parts.hostname, parts.port or 6379
        except ValueError as error:
            raise InputError(f"{self.url!r} is not a Redis address: {error}") from error

    def tls_options(self) -> dict[str, Any]:
        """Empty without TLS. An address can never turn off the TLS of a deployment."""
        if self.certificate is None and not self.url.startswith("rediss:"):
            return {}
        return {
            "ssl_ca_data": self.certificate,
            "ssl_cert_reqs": "required",
            "ssl_check_hostname": True,
        }

    def connect(self, login: str, password: str) -> Redis:
        """A client that connects on first use, and leaves retries to its caller."""
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        host, port = self.host_and_port()
        tls = self.tls_options()
        return Redis(
            host,
            port,
            username=login,
            password=password,
            protocol=2,
            socket_timeout=SOCKET_TIMEOUT,
            socket_connect_timeout=SOCKET_TIMEOUT,
            socket_read_size=2**18,
            max_connections=2**12,
            retry=Retry(NoBackoff(), 0),
            ssl=bool(tls),
            **tls,
        )


class _Secrets(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    password: str
    signing_key: Key
    redis: Endpoint
    keys: PublicKeys

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.redis.address}>"

    def save(self, path: Path) -> None:
        write_secret(path, msgspec.toml.encode(self))


class Credential(_Secrets, frozen=True, kw_only=True):
    """A pool's, the verifier's or a client's."""

    role: Role
    name: Name
    seal_key: Key | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def load(cls, path: Path, *roles: Role) -> Credential:
        credential = read_toml(path, cls, f"a {roles[0]}'s credential")
        if credential.role not in roles:
            raise InputError(f"{path} is the credential of a {credential.role}, not a {roles[0]}")
        return credential

    @classmethod
    def issue(
        cls, role: Role, name: str, redis: Endpoint, keys: PublicKeys, signing_key: bytes = b""
    ) -> Credential:
        """Make fresh secrets for a new party. Raises InputError for an unusable name."""
        return cls(
            role=role,
            name=checked_name(name),
            password=signing.new_key().hex(),
            signing_key=signing_key or signing.new_key(),
            seal_key=msgspec.UNSET if role == "pool" else signing.new_key(),
            redis=redis,
            keys=keys,
        )

    def party(self) -> Party:
        return Party(
            role=self.role,
            name=self.name,
            public_key=signing.public_key(self.signing_key),
            password_sha256=hashlib.sha256(self.password.encode()).hexdigest(),
            seal_key=self.seal_key,
        )

    @property
    def login(self) -> str:
        return keyspace.login(self.role, self.name)

    def link(self) -> Link:
        return Link(
            login=self.login,
            at_owner=False,
            signing_key=self.signing_key,
            peer_key=self.keys.owner,
            seal_key=self.seal_key or None,
        )

    def connect(self) -> Redis:
        return self.redis.connect(self.login, self.password)


class OwnerCredential(_Secrets, frozen=True, kw_only=True):
    parties: list[Party]
    """The deployment's first members. Later ones are only in the ledger."""

    @classmethod
    def load(cls, path: Path) -> OwnerCredential:
        return read_toml(path, cls, "an owner's credential")

    def connect(self) -> Redis:
        return self.redis.connect("owner", self.password)


def owner_link(signing_key: bytes, party: Party) -> Link:
    return Link(
        login=keyspace.login(party.role, party.name),
        at_owner=True,
        signing_key=signing_key,
        peer_key=party.public_key,
        seal_key=party.seal_key or None,
    )


def read_toml(path: Path, expected: type[T], description: str) -> T:
    """Raises InputError."""
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=expected)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not {description}: {error}") from error


def write_secret(path: Path, contents: bytes) -> None:
    """Create a file that only its owner can read. Raises InputError rather than overwrite."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}") from error
    with os.fdopen(descriptor, "wb") as file:
        file.write(contents)
