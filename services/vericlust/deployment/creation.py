"""`vericlust init`: the keys, logins and settings of a new deployment."""

import hashlib
import os
import re
import socket
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import msgspec

from vericlust.deployment import layout
from vericlust.deployment.certificates import make_certificate
from vericlust.deployment.layout import DeploymentPaths
from vericlust_common.errors import InputError
from vericlust_common.protocol import signing
from vericlust_common.protocol.credentials import (
    Credential,
    Endpoint,
    OwnerCredential,
    write_secret,
)
from vericlust_common.protocol.receipts import PublicKeys
from vericlust_owner.broker import logins
from vericlust_owner.settings import OwnerSettings

LOOPBACK = "127.0.0.1"
FIRST_PORT = 6390
_CONTAINER_USER = "10001:10001"
_TLS_LISTENER = """port 0
tls-port {port}
tls-cert-file redis.crt
tls-key-file redis.key
tls-auth-clients no"""


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """The choices that a new deployment is made from."""

    pools: Sequence[str] = ("a", "b")
    host: str = LOOPBACK
    """The name by which others reach Redis. Any but loopback opens all interfaces, with TLS."""
    port: int | None = None
    tls: bool = False
    redis_megabytes: int = 8192
    settings: OwnerSettings = field(default_factory=OwnerSettings)

    @property
    def remote(self) -> bool:
        return self.host not in (LOOPBACK, "localhost")


def create_deployment(directory: Path, blueprint: Blueprint | None = None) -> DeploymentPaths:
    """Make the folder whole or not at all. Raises InputError."""
    blueprint = blueprint or Blueprint()
    directory = directory.expanduser().resolve()
    if not re.fullmatch(r"[A-Za-z0-9.:-]{1,253}", blueprint.host):
        shown = blueprint.host.rpartition("@")[2].partition("?")[0]  # A URL may hold a password.
        raise InputError(f"the host must be only a host name or an IP address: {shown!r}")
    if len({name.lower() for name in blueprint.pools}) < max(1, len(blueprint.pools)):
        raise InputError("a deployment needs at least one pool, each with a name of its own")
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} is not an empty folder; its contents were left as they are")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o700)
        with tempfile.TemporaryDirectory(dir=directory) as draft:
            _write(DeploymentPaths(Path(draft)), directory, blueprint)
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


def _write(draft: DeploymentPaths, final: Path, blueprint: Blueprint) -> None:
    port = blueprint.port or next(filter(is_free, range(FIRST_PORT, 2**16)))
    draft.redis.mkdir()
    (draft.root / layout.STARTED).mkdir()  # Compose mounts it.
    endpoint = _make_endpoint(draft, blueprint, port)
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
    }
    owner = OwnerCredential(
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
    configuration = Template(Path(__file__).with_name("redis.conf").read_text()).substitute(
        bind="* -::*" if blueprint.remote else LOOPBACK,
        listener=(_TLS_LISTENER if endpoint.certificate else "port {port}").format(port=port),
        maxmemory=f"{blueprint.redis_megabytes}mb",
        maxmemory_clients=_client_memory(blueprint.redis_megabytes),
        owner_password_sha256=hashlib.sha256(owner.password.encode()).hexdigest(),
        owner_rules=logins.OWNER_RULES,
        operator_rules=" ".join(logins.rules(operator.party())),
    )
    write_secret(draft.redis / "redis.conf", configuration.encode())
    (draft.root / layout.SETTINGS).write_bytes(msgspec.toml.encode(blueprint.settings))
    (draft.root / layout.PUBLIC_KEYS).write_bytes(msgspec.json.encode(keys) + b"\n")
    (draft.root / layout.COMPOSE_ENVIRONMENT).write_text(compose_environment(final, port))


def _client_memory(redis_megabytes: int) -> str:
    """A tenth fits in what the owner leaves free. One of its replies can take 40 MiB, though."""
    return "10%" if redis_megabytes >= 640 else "64mb"


def _make_endpoint(draft: DeploymentPaths, blueprint: Blueprint, port: int) -> Endpoint:
    location = f"[{blueprint.host}]:{port}" if ":" in blueprint.host else f"{blueprint.host}:{port}"
    if not (blueprint.tls or blueprint.remote):
        return Endpoint(address=f"redis://{location}")
    certificate, private_key = make_certificate(blueprint.host)
    (draft.redis / "redis.crt").write_text(certificate)
    write_secret(draft.redis / "redis.key", private_key)
    return Endpoint(address=f"rediss://{location}", certificate=certificate)


def compose_environment(directory: Path, port: int) -> str:
    # Containers must run as the user who can read the credentials, and that must not be root.
    user = f"{os.getuid()}:{os.getgid()}" if os.getuid() else _CONTAINER_USER
    quoted = str(directory).replace("'", r"\'")
    return f"VERICLUST_DIR='{quoted}'\nVERICLUST_PORT={port}\nVERICLUST_USER={user}\n"
