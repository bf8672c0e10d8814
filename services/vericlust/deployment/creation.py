"""`vericlust init`: the keys, logins and settings of a new deployment."""

import os
import socket
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from vericlust.deployment import layout, own_redis
from vericlust.deployment.layout import DeploymentPaths
from vericlust.deployment.own_redis import LOOPBACK as LOOPBACK
from vericlust.deployment.shared_redis import SharedRedis
from vericlust_common.errors import InputError
from vericlust_common.protocol import signing
from vericlust_common.protocol.credentials import (
    Credential,
    Endpoint,
    OwnerCredential,
    write_secret,
)
from vericlust_common.protocol.receipts import PublicKeys
from vericlust_owner.settings import OwnerSettings

FIRST_PORT = 6390
_CONTAINER_USER = "10001:10001"


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """The choices that a new deployment is made from."""

    pools: Sequence[str] = ("a", "b")
    host: str = LOOPBACK
    """The name by which others reach Redis. Any but loopback opens all interfaces, with TLS."""
    port: int | None = None
    tls: bool = False
    redis_megabytes: int = 8192
    shared: SharedRedis | None = None
    """The Redis to use in place of one of its own, which the four fields above describe."""
    settings: OwnerSettings = field(default_factory=OwnerSettings)


def create_deployment(directory: Path, blueprint: Blueprint | None = None) -> DeploymentPaths:
    """Make the folder whole or not at all. Raises InputError."""
    blueprint = blueprint or Blueprint()
    directory = directory.expanduser().resolve()
    own_redis.is_remote(blueprint.host)
    if len({name.lower() for name in blueprint.pools}) < max(1, len(blueprint.pools)):
        raise InputError("a deployment needs at least one pool, each with a name of its own")
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} is not an empty folder; its contents were left as they are")
    manages_logins = blueprint.shared.inspect() if blueprint.shared else True
    try:
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o700)
        with tempfile.TemporaryDirectory(dir=directory) as draft:
            _write(DeploymentPaths(Path(draft)), directory, blueprint, manages_logins)
            for path in Path(draft).iterdir():
                path.rename(directory / path.name)
    except OSError as error:
        raise InputError(f"cannot write {directory}: {error.strerror}") from error
    return DeploymentPaths(directory)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def any_free_port() -> int:
    """For a short-lived deployment."""
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def _write(draft: DeploymentPaths, final: Path, blueprint: Blueprint, manages_logins: bool) -> None:
    (draft.root / layout.STARTED).mkdir()  # Compose mounts it.
    if blueprint.shared:
        owner, _ = _write_credentials(draft, blueprint, blueprint.shared.endpoint, manages_logins)
        if manages_logins:
            blueprint.shared.admit(owner)
        return
    port = blueprint.port or next(filter(is_free, range(FIRST_PORT, 2**16)))
    endpoint, files = own_redis.make_endpoint(blueprint.host, port, blueprint.tls)
    owner, operator = _write_credentials(draft, blueprint, endpoint, manages_logins)
    files[own_redis.CONFIGURATION] = own_redis.configuration(
        owner, operator, blueprint.host, port, blueprint.redis_megabytes
    ).encode()
    draft.redis.mkdir()
    for name, contents in files.items():
        write_secret(draft.root / name, contents)
    (draft.root / layout.COMPOSE_ENVIRONMENT).write_text(compose_environment(final, port))


def _write_credentials(
    draft: DeploymentPaths, blueprint: Blueprint, endpoint: Endpoint, manages_logins: bool
) -> tuple[OwnerCredential, Credential]:
    """Write the settings and public keys too. Returns the owner's and the operator's."""
    owner_key, verifier_key = signing.new_key(), signing.new_key()
    keys = PublicKeys(signing.public_key(owner_key), signing.public_key(verifier_key))
    operator = Credential.issue("operator", "operator", endpoint, keys)
    members = {
        draft.root / layout.VERIFIER: Credential.issue(
            "verifier", "verifier", endpoint, keys, verifier_key
        ),
        draft.root / layout.CLIENT: operator,
        **{
            draft.pool(name): Credential.issue("pool", name, endpoint, keys)
            for name in blueprint.pools
        },
        draft.root / layout.GATEWAY: Credential.issue("gateway", "gateway", endpoint, keys),
    }
    owner = OwnerCredential(
        format=operator.format,
        manages_logins=manages_logins,
        password=signing.new_key().hex(),
        signing_key=owner_key,
        redis=endpoint,
        keys=keys,
        parties=[member.party() for member in members.values()],
    )
    owner.save(draft.root / layout.OWNER)
    for path, member in members.items():
        path.parent.mkdir(exist_ok=True)
        member.save(path)
    (draft.root / layout.SETTINGS).write_bytes(msgspec.toml.encode(blueprint.settings))
    (draft.root / layout.PUBLIC_KEYS).write_bytes(msgspec.json.encode(keys) + b"\n")
    return owner, operator


def compose_environment(directory: Path, port: int) -> str:
    # Containers must run as the user who can read the credentials, and that must not be root.
    user = f"{os.getuid()}:{os.getgid()}" if os.getuid() else _CONTAINER_USER
    quoted = str(directory).replace("'", r"\'")
    return f"VERICLUST_DIR='{quoted}'\nVERICLUST_PORT={port}\nVERICLUST_USER={user}\n"
