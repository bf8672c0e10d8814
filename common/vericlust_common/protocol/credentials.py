"""The one file that a service or client needs: where Redis is, a login, and keys."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.endpoint import ADDRESS_VARIABLE as ADDRESS_VARIABLE
from vericlust_common.protocol.endpoint import Endpoint as Endpoint
from vericlust_common.protocol.endpoint import refuse_address
from vericlust_common.protocol.keyring import Keyring, RetiredKeys
from vericlust_common.protocol.keyspace import Role
from vericlust_common.protocol.messages import Key, Name, Party, checked_name
from vericlust_common.protocol.payloads import Sha256
from vericlust_common.protocol.receipts import PublicKeys

if TYPE_CHECKING:
    from redis import Redis

T = TypeVar("T")
Generation = Annotated[int, msgspec.Meta(ge=0, le=10**5)]


class _Secrets(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1, 2] = 1
    """2 under a prefix or after a rotation, which a release that knows neither must not ignore."""
    generation: Generation = 0
    """How often this login was rotated."""
    password: str
    signing_key: Key
    redis: Endpoint
    keys: PublicKeys
    retired: list[RetiredKeys] = []

    @property
    def login(self) -> str:
        raise NotImplementedError

    @property
    def namespace(self) -> str:
        return self.redis.prefix + self.login

    @property
    def user(self) -> str:
        return keyspace.user(self.namespace, self.generation)

    @property
    def keyring(self) -> Keyring:
        return Keyring(owner=self.keys.owner, verifier=self.keys.verifier, retired=self.retired)

    @property
    def deployment_id(self) -> str:
        return keyspace.deployment_id(self.keyring.identity)

    def issue_to(self, role: Role, name: str) -> Credential:
        """Make fresh secrets for a party of the same deployment. Raises InputError."""
        issued = Credential.issue(role, name, self.redis, self.keys)
        return replace(issued, format=self.format, retired=self.retired)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.redis!r}>"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        """Hide the secrets, which msgspec's own would show in a notebook or a rich traceback."""
        return [("redis", repr(self.redis))]

    def save(self, path: Path) -> None:
        write_secret(path, msgspec.toml.encode(self))


class Credential(_Secrets, frozen=True, kw_only=True):
    """The login and keys of a pool, the verifier, the gateway or a client."""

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
            format=2 if redis.prefix else 1,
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

    @property
    def revision(self) -> int:
        """Rises with each rotation that changes this file."""
        return self.generation

    def channel(self) -> SignedChannel:
        return SignedChannel(
            login=self.login,
            at_owner=False,
            signing_key=self.signing_key,
            peer_key=self.keys.owner,
            seal_key=self.seal_key or None,
            prefix=self.redis.prefix,
        )

    def connect(self) -> Redis:
        return self.redis.connect(self.user, self.password)


class Reissue(msgspec.Struct, frozen=True, kw_only=True):
    """What the owner knows of a rotated login. It overrides the ledger, even a restored one."""

    enrolled: list[Key]
    """The public keys under which a ledger may know the login. Under another, it was added anew."""
    generation: Generation
    public_key: Key
    password_sha256: Sha256
    seal_key: Key | msgspec.UnsetType = msgspec.UNSET

    def __repr__(self) -> str:
        return f"<Reissue {self.generation}>"


class OwnerCredential(_Secrets, frozen=True, kw_only=True):
    """The owner's login and keys, and the parties that the deployment began with."""

    parties: list[Party]
    """The deployment's first members. Later ones are only in the ledger."""
    manages_logins: bool = True
    """False if an administrator writes them into Redis."""
    reissued: dict[str, Reissue] = {}
    """By login."""

    @property
    def login(self) -> str:
        return keyspace.OWNER

    @property
    def revision(self) -> int:
        """Rises with each rotation."""
        return self.generation + sum(each.generation for each in self.reissued.values())

    def current(self, party: Party) -> tuple[Party, int]:
        """A party of the ledger with the keys and password that it has now, and its generation."""
        new = self.reissued.get(party.login)
        if new is None or party.public_key not in new.enrolled:
            return party, 0
        return replace(
            party,
            public_key=new.public_key,
            password_sha256=new.password_sha256,
            seal_key=new.seal_key,
        ), new.generation

    def channel_to(self, party: Party) -> SignedChannel:
        return owner_channel(self.signing_key, self.current(party)[0], self.redis.prefix)

    @classmethod
    def load(cls, path: Path) -> OwnerCredential:
        return read_toml(path, cls, "an owner's credential")

    def connect(self) -> Redis:
        """Connect, on its own Redis exempt from eviction, which hits large replies first."""
        return self.redis.connect(self.user, self.password, evictable=bool(self.redis.prefix))


def owner_channel(signing_key: bytes, party: Party, prefix: str = "") -> SignedChannel:
    return SignedChannel(
        login=keyspace.login(party.role, party.name),
        at_owner=True,
        signing_key=signing_key,
        peer_key=party.public_key,
        seal_key=party.seal_key or None,
        prefix=prefix,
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
