"""The one file that a service or client needs: where Redis is, a login, and keys."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.endpoint import ADDRESS_VARIABLE as ADDRESS_VARIABLE
from vericlust_common.protocol.endpoint import Endpoint as Endpoint
from vericlust_common.protocol.endpoint import refuse_address
from vericlust_common.protocol.keyspace import Role
from vericlust_common.protocol.messages import Key, Name, Party, checked_name
from vericlust_common.protocol.receipts import PublicKeys

if TYPE_CHECKING:
    from redis import Redis

T = TypeVar("T")


class _Secrets(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    password: str
    signing_key: Key
    redis: Endpoint
    keys: PublicKeys

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.redis!r}>"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        """Hide the secrets, which msgspec's own would show in a notebook or a rich traceback."""
        return [("redis", repr(self.redis))]

    def save(self, path: Path) -> None:
        write_secret(path, msgspec.toml.encode(self))


class Credential(_Secrets, frozen=True, kw_only=True):
    """The login and keys of a pool, the verifier or a client."""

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

    def channel(self) -> SignedChannel:
        return SignedChannel(
            login=self.login,
            at_owner=False,
            signing_key=self.signing_key,
            peer_key=self.keys.owner,
            seal_key=self.seal_key or None,
        )

    def connect(self) -> Redis:
        return self.redis.connect(self.login, self.password)


class OwnerCredential(_Secrets, frozen=True, kw_only=True):
    """The owner's login and keys, and the parties that the deployment began with."""

    parties: list[Party]
    """The deployment's first members. Later ones are only in the ledger."""

    @classmethod
    def load(cls, path: Path) -> OwnerCredential:
        return read_toml(path, cls, "an owner's credential")

    def connect(self) -> Redis:
        """Connect, exempt from eviction, which would hit the owner's large replies first."""
        return self.redis.connect("owner", self.password, evictable=False)


def owner_channel(signing_key: bytes, party: Party) -> SignedChannel:
    return SignedChannel(
        login=keyspace.login(party.role, party.name),
        at_owner=True,
        signing_key=signing_key,
        peer_key=party.public_key,
        seal_key=party.seal_key or None,
    )


def read_toml(path: Path, expected: type[T], description: str) -> T:
    """Read a TOML file into the expected type. Raises InputError."""
    refuse_address(path)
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
