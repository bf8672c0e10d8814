"""Makes the new secrets of a rotation, and the contents of every file that changes with them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from vericlust.deployment import layout, own_redis
from vericlust.deployment.certificates import host_of
from vericlust.deployment.rotation.public_keys import encode_keyring
from vericlust.deployment.shared_redis import SharedRedis, read_authority
from vericlust.wording import listed
from vericlust_common.errors import Advice, InputError
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.credentials import Credential, OwnerCredential, Reissue
from vericlust_common.protocol.keyring import RetiredKeys
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.receipts import PublicKeys
from vericlust_common.protocol.records import PoolState
from vericlust_common.protocol.renewal import is_accepted
from vericlust_owner.ledger import PartyEntry

_USUAL_FILES = {"operator": layout.CLIENT, "verifier": layout.VERIFIER, "gateway": layout.GATEWAY}

Files = dict[str, bytes]
"""By their path in the deployment's folder."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Selection:
    """What to rotate. It is false if that is nothing. Making one raises InputError."""

    pools: Sequence[str] = ()
    clients: Sequence[str] = ()
    verifier: bool = False
    gateway: bool = False
    all: bool = False
    leaked: bool = False
    host: str | None = None
    port: int | None = None
    redis: str | None = None
    ca: str | Path | None = None

    def __post_init__(self) -> None:
        if self.leaked and not self.all:
            raise InputError(
                *(Advice("leaked", True), " is about the owner's key, so it needs "),
                *(Advice("all", True), "; a login's old secrets are refused without it"),
            )
        if self.port is not None and not 0 < self.port < 2**16:
            raise InputError(Advice("port"), " must be from 1 to 65535")

    def __bool__(self) -> bool:
        return bool(self.pools or self.clients or self.verifier or self.gateway or self.all)

    @property
    def changes_listener(self) -> bool:
        return self.host is not None or self.port is not None

    def among(self, entries: Sequence[PartyEntry]) -> list[Party]:
        """The parties that need a new credential. Raises InputError for an unknown name."""
        parties = [each.party for each in entries if each.state is not PoolState.EJECTED]
        named = {keyspace.login("pool", name) for name in self.pools}
        named |= {keyspace.login("submitter", name) for name in self.clients}
        named |= {keyspace.GATEWAY} if self.gateway else set()
        if unknown := sorted(named - {each.login for each in parties}):
            known = [each.login for each in parties if each.role != "verifier"]
            raise InputError(f"there is no {listed(unknown)}; the logins are {listed(known, 20)}")
        # Every credential pins the owner's key, and a client's checks receipts with the verifier's.
        return [
            each
            for each in parties
            if self.all or each.login in named or (self.verifier and each.role != "pool")
        ]


def plan(
    root: Path, old: OwnerCredential, entries: Sequence[PartyEntry], selection: Selection
) -> Files:
    """Changes no file. On a shared Redis it makes the owner's next user. Raises InputError."""
    parties = selection.among(entries)
    owner, files, verifier_key = replace(old, format=2), Files(), signing.new_key()
    if selection.all:
        password, key = signing.new_key().hex(), signing.new_key()
        owner = replace(owner, generation=old.generation + 1, password=password, signing_key=key)
    if selection.all or selection.verifier:
        owner = _with_new_keys(owner, verifier_key, leaked=selection.leaked)
        files[layout.PUBLIC_KEYS] = encode_keyring(root, owner.keyring)
    if selection.all and (old.redis.prefix or selection.redis is not None):
        owner = _on_shared_redis(old, owner, selection)
    elif selection.all:
        owner = _on_own_redis(root, owner, selection, files)

    reissued, in_configuration = dict(old.reissued), list[OwnerCredential | Credential]()
    moved = owner.redis.address != old.redis.address
    for party in parties:
        name, present = _file_of(root, party)
        new = owner.issue_to(party.role, party.name)
        earlier = reissued.get(party.login)
        new = replace(
            new,
            generation=earlier.generation + 1 if earlier else 1,
            signing_key=verifier_key if party.role == "verifier" else new.signing_key,
        )
        if present and not moved:  # It may reach the same Redis under another name.
            new = replace(new, redis=replace(new.redis, address=present.redis.address))
        known = new.party()
        reissued[party.login] = Reissue(
            enrolled=list(
                dict.fromkeys([*(earlier.enrolled if earlier else ()), party.public_key])
            ),
            generation=new.generation,
            public_key=known.public_key,
            password_sha256=known.password_sha256,
            seal_key=known.seal_key,
        )
        files[name] = msgspec.toml.encode(new)
        in_configuration += [new] * (party.role == "operator")
    files[layout.OWNER] = msgspec.toml.encode(replace(owner, reissued=reissued))
    # The owner deletes an old operator that redis.conf brings back, so that file may be elsewhere.
    if not owner.redis.prefix and (selection.all or (root / own_redis.CONFIGURATION).exists()):
        for each in [owner] * selection.all + in_configuration:
            text = own_redis.with_user(_configuration(root, files), each)
            files[own_redis.CONFIGURATION] = text.encode()
    return files


def _with_new_keys(owner: OwnerCredential, verifier_key: bytes, *, leaked: bool) -> OwnerCredential:
    now = datetime.now(UTC).replace(microsecond=0)
    last = RetiredKeys(owner=owner.keys.owner, verifier=owner.keys.verifier, retired=now)
    # What leaked may be an old backup, with any of the earlier keys.
    retired = [replace(each, leaked=each.leaked or leaked) for each in (*owner.retired, last)]
    keys = PublicKeys(signing.public_key(owner.signing_key), signing.public_key(verifier_key))
    return replace(owner, keys=keys, retired=retired)


def _on_own_redis(
    root: Path, owner: OwnerCredential, selection: Selection, files: Files
) -> OwnerCredential:
    if selection.ca is not None:
        raise InputError(Advice("ca"), " is for a shared Redis; this one gets a new certificate")
    address, certificate = urlsplit(owner.redis.address), owner.redis.certificate
    host = selection.host or (host_of(certificate) if certificate else str(address.hostname))
    port = selection.port or address.port or 6379
    if not (certificate or selection.changes_listener):
        return owner
    endpoint, tls_files = own_redis.make_endpoint(host, port, tls=bool(certificate))
    files |= tls_files
    if not selection.changes_listener:
        return replace(owner, redis=replace(owner.redis, certificate=endpoint.certificate))
    text = own_redis.with_listener(_configuration(root, files), endpoint, host, port)
    files[own_redis.CONFIGURATION] = text.encode()
    with suppress(FileNotFoundError):
        environment = (root / layout.COMPOSE_ENVIRONMENT).read_bytes()
        files[layout.COMPOSE_ENVIRONMENT] = re.sub(
            rb"(?m)^VERICLUST_PORT=.*", b"VERICLUST_PORT=%d" % port, environment
        )
    return replace(owner, redis=endpoint)


def _on_shared_redis(
    old: OwnerCredential, owner: OwnerCredential, selection: Selection
) -> OwnerCredential:
    if selection.changes_listener:
        raise InputError("a shared Redis is named by ", Advice("redis"), ", not by host and port")
    if selection.redis is not None:
        server = SharedRedis.parse(selection.redis, old.redis.prefix, selection.ca)
    elif selection.ca is None:
        server = SharedRedis(old.redis)
    elif old.redis.address.startswith("rediss:"):
        server = SharedRedis(replace(old.redis, certificate=read_authority(selection.ca)))
    else:
        raise InputError("a certificate authority needs a rediss:// address")
    owner = replace(owner, redis=server.endpoint)
    if selection.redis is not None and not is_accepted(replace(old, redis=server.endpoint)):
        owner = replace(owner, manages_logins=server.inspect(owner.user))  # It is another server.
    elif not server.password:
        # A new certificate may not be in service yet.
        endpoint = old.redis if is_accepted(old) else server.endpoint
        if owner.manages_logins and not is_accepted(replace(old, redis=endpoint)):
            raise InputError(
                f"the Redis at {endpoint.url} is down, or refuses the owner's login; in that case "
                "have its administrator apply the rules that `vericlust acl` prints"
            )
        server = SharedRedis(endpoint, old.user, old.password)
    if owner.manages_logins:
        server.admit(owner)
    return owner


def _file_of(root: Path, party: Party) -> tuple[str, Credential | None]:
    """Where a party's new credential goes, and the one that is there now."""
    usual = _USUAL_FILES.get(party.role)
    name = usual or f"pools/{party.name}.toml"
    # `up` runs a worker for each file in pools/, so one that was kept elsewhere must stay out.
    if not usual and not (party.role == "pool" and (root / name).exists()):
        return f"{layout.ISSUED}/{party.login.replace(':', '-')}.toml", None
    with suppress(InputError):
        return name, Credential.load(root / name, party.role)
    return name, None


def _configuration(root: Path, files: Files) -> str:
    path = own_redis.CONFIGURATION
    return (files.get(path) or (root / path).read_bytes()).decode()
