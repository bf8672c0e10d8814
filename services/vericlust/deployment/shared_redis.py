"""A Redis or Valkey that others run, on which a deployment gets a prefix."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import msgspec
from redis import AuthenticationError, Redis, RedisError, ResponseError
from redis.exceptions import NoPermissionError

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_common.protocol.endpoint import ADDRESS_VARIABLE, Endpoint, Prefix, checked_address
from vericlust_owner.broker import logins
from vericlust_owner.broker.suitability import require_login, require_suitable

PASSWORD_VARIABLE = "VERICLUST_ADMIN_PASSWORD"


@dataclass(frozen=True)
class SharedRedis:
    """The server, and a login for setting the deployment up there, which is never stored."""

    endpoint: Endpoint
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str, prefix: str | None = None, ca: str | Path | None = None) -> Self:
        """Read `redis[s]://[USER:PASSWORD@]HOST:PORT`. Raises InputError, which never quotes it."""
        if os.environ.get(ADDRESS_VARIABLE):
            raise InputError(f"unset {ADDRESS_VARIABLE}, which would override the new address")
        scheme, separator, rest = url.strip().partition("://")
        if not separator:
            raise InputError("the Redis URL must begin with redis:// or rediss://")
        login, _, location = rest.rpartition("@")
        user, _, password = login.partition(":")
        address = checked_address(f"{scheme.lower()}://{location}", "the Redis URL")
        if ca and not address.startswith("rediss:"):
            raise InputError("a certificate authority needs a rediss:// address")
        endpoint = Endpoint(
            address=address,
            certificate=read_authority(ca) if ca else None,
            prefix=_checked_prefix(prefix or f"vericlust-{keyspace.new_id()[:8]}"),
        )
        password = unquote(password) or os.environ.get(PASSWORD_VARIABLE, "")
        if user and not password:
            raise InputError(f"the Redis URL has a user but no password; set {PASSWORD_VARIABLE}")
        return cls(endpoint, unquote(user), password)

    def inspect(self, own_user: str = "") -> bool:
        """Check what this login can see, and return whether it may manage logins.

        `own_user` is one that an interrupted run may have made. Raises InputError.
        """
        with self._explaining():
            require_login(self.endpoint)
            if not self.password:
                return False
            with self._connect() as redis:
                with suppress(NoPermissionError):  # The owner checks again when it starts.
                    require_suitable(redis, self.endpoint)
                users: Any = None
                with suppress(ResponseError):  # Hosted services deny ACL, or remove it.
                    users = redis.acl_users()
                self._require_free_prefix(redis, set(users or ()) - {own_user})
                return users is not None

    def admit(self, owner: OwnerCredential) -> None:
        """Make the owner's user, which then makes the others. Raises InputError."""
        with self._explaining(), self._connect() as redis:
            redis.execute_command("ACL SETUSER", owner.user, *logins.owner_rules(owner))

    def _require_free_prefix(self, redis: Redis, users: set[str]) -> None:
        prefix = self.endpoint.prefix
        taken = [f"a user named {each!r}" for each in sorted(users) if each.startswith(prefix)]
        with suppress(ResponseError):
            if key := next(redis.scan_iter(f"{prefix}*", count=10_000), None):
                taken.append(f"a key named {key.decode(errors='replace')[:200]!r}")
        if taken:
            raise InputError(
                f"the Redis at {self.endpoint.url} already has {taken[0]}, which was left as it "
                "is; choose another prefix"
            )

    def _connect(self) -> Redis:
        return self.endpoint.connect(self.user, self.password)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        server = f"the Redis at {self.endpoint.url}"
        try:
            yield
        except AuthenticationError:
            raise InputError(f"{server} refuses that user and password") from None
        except ResponseError as error:
            raise InputError(
                f"{server} said: {str(error).partition(', with args')[0]}. To leave the logins to "
                "its administrator, give a URL without a user"
            ) from error
        except RedisError as error:
            raise InputError(f"cannot reach {server} ({error})") from error


def read_authority(file: str | Path) -> str:
    """The certificates in a PEM file, without any private key beside them. Raises InputError."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        found = x509.load_pem_x509_certificates(Path(file).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{file} holds no certificate in PEM form") from error
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in found)


def _checked_prefix(name: str) -> str:
    try:
        return str(msgspec.convert(name.removesuffix(":") + ":", Prefix))
    except msgspec.ValidationError:
        raise InputError(
            f"{name[:100]!r} cannot be a prefix: use up to 40 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit"
        ) from None
