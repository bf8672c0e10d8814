"""`vericlust rotate`: new keys, passwords and certificates for a deployment that may be running.

It only writes files. Each service sees that its own has changed, and takes it up once Redis
accepts the new login. So the right to rotate is the right to write the deployment's folder, which
no credential gives.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from redis import RedisError

from vericlust.client import Client
from vericlust.deployment import layout
from vericlust.deployment.access_rules import find_ledger, read_parties
from vericlust.deployment.rotation.journal import Journal
from vericlust.deployment.rotation.planning import Selection, plan
from vericlust.deployment.rotation.public_keys import list_receipts
from vericlust.wording import listed
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_common.protocol.records import PoolState
from vericlust_common.protocol.renewal import is_accepted
from vericlust_owner.broker import logins
from vericlust_owner.ledger import PartyEntry
from vericlust_owner.state import NO_SPACE

_POLL_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class Rotation:
    """How far a rotation has come."""

    credentials: dict[str, str]
    """The new file of each rotated login. Its machines need a copy in place of the old."""
    waiting_for: str
    """What must still happen before the old secrets are refused. Empty once they are."""
    added_since_init: list[str]
    """Logins that were not rotated, and that anyone with the old client.toml could have added."""

    @property
    def in_effect(self) -> bool:
        return not self.waiting_for


def rotate(
    directory: str | Path,
    *,
    pools: Sequence[str] = (),
    clients: Sequence[str] = (),
    verifier: bool = False,
    gateway: bool = False,
    all: bool = False,
    leaked: bool = False,
    host: str | None = None,
    port: int | None = None,
    redis: str | None = None,
    ca: str | Path | None = None,
    prepare: bool = False,
    state: str | Path | None = None,
    wait: float = 60,
    on_wait: Callable[[str], None] = lambda reason: None,
) -> Rotation:
    """Replace secrets, and wait up to `wait` seconds until the old ones are refused.

    The arguments are the options of `vericlust rotate`. With nothing to rotate, it finishes a
    rotation that was prepared or interrupted. `on_wait` is told what it is waiting for.

    Raises InputError, or UnfinishedError for a full disk.
    """
    selection = Selection(
        pools=[pools] if isinstance(pools, str) else pools,
        clients=[clients] if isinstance(clients, str) else clients,
        verifier=verifier,
        gateway=gateway,
        all=all or any(each is not None for each in (host, port, redis, ca)),
        leaked=leaked,
        host=host,
        port=port,
        redis=redis,
        ca=ca,
    )
    journal = Journal(layout.find_file(directory, layout.OWNER).parent)
    try:
        with journal.locked():
            ledger = find_ledger(journal.root, state)
            if selection:
                _begin(journal, selection, state)
            elif not journal.exists:
                raise InputError(
                    "no rotation is under way; name a pool, a client, the verifier, or all"
                )
            elif not journal.begun:
                _require_still_fitting(journal, state)
            if prepare and not journal.begun:
                waiting_for = f"`vericlust rotate {journal.root}`, once the files are handed out"
                return _describe(journal, journal.folder, waiting_for, state)
            running = _owner_runs(journal.previous) or _owner_runs(journal.owner)
            journal.install()
            list_receipts(journal.root, ledger)
            waiting_for = _wait(journal, state, wait if running else 0, on_wait)
            rotation = _describe(journal, journal.root, waiting_for, state)
            if rotation.in_effect:
                list_receipts(journal.root, ledger)  # The old key has now signed its last.
                _vacate(journal, read_parties(journal.owner, journal.root, state))
                journal.remove()
            return rotation
    except OSError as error:
        kind = UnfinishedError if error.errno in NO_SPACE else InputError
        raise kind(f"cannot rotate in {journal.root}: {error}; run it again") from error


def _begin(journal: Journal, selection: Selection, state: str | Path | None) -> None:
    if journal.begun:
        journal.install()  # A leak must not have to wait for an earlier rotation's administrator.
    elif journal.exists:
        raise InputError(
            f"a rotation is prepared: finish it with `vericlust rotate {journal.root}`, or delete "
            f"{journal.folder} to give it up"
        )
    owner = _present(journal)
    parties = read_parties(owner, journal.root, state)
    journal.write(owner, plan(journal.root, owner, parties, selection))


def _require_still_fitting(journal: Journal, state: str | Path | None) -> None:
    """Raises InputError if the deployment has changed in a way that the prepared files miss."""
    old, new = journal.previous, journal.owner
    begin_again = f"delete {journal.folder} and begin again"
    if old != _present(journal):
        raise InputError(
            f"{layout.OWNER} has changed since the rotation was prepared; {begin_again}"
        )
    prepared = {each.party().public_key for each in journal.credentials().values()}
    selection = Selection(all=old.keys.owner != new.keys.owner, verifier=old.keys != new.keys)
    due = selection.among(read_parties(old, journal.root, state))
    if late := [each.login for each in due if new.current(each)[0].public_key not in prepared]:
        raise InputError(
            f"the prepared rotation has no files for {listed(late)}, added since, and would cut "
            f"them off; remove them for now, or {begin_again}"
        )


def _present(journal: Journal) -> OwnerCredential:
    return OwnerCredential.load(journal.root / layout.OWNER)


def _owner_runs(owner: OwnerCredential) -> bool:
    with suppress(RedisError), owner.connect() as redis:
        return bool(redis.exists(owner.redis.prefix + keyspace.OWNER_ALIVE))
    return False


def _wait(
    journal: Journal, state: str | Path | None, seconds: float, on_wait: Callable[[str], None]
) -> str:
    deadline = time.monotonic() + seconds
    while (waiting_for := _obstacle(journal, state)) and time.monotonic() < deadline:
        on_wait(waiting_for)
        time.sleep(_POLL_SECONDS)
    return waiting_for


def _obstacle(journal: Journal, state: str | Path | None) -> str:
    """What must still happen before the new logins work and the old do not."""
    owner, root = journal.owner, journal.root
    administrator = f"the administrator of Redis to apply `vericlust acl {root}`"
    the_owner = f"the owner to run with the new {layout.OWNER}"
    if not is_accepted(owner):
        if owner.redis.prefix:
            return f"{owner.redis.url} to be reachable, and {administrator}"
        return f"Redis to be started with the new files in {root / 'redis'}"
    # A login that was ejected in the meantime will never be accepted.
    parties = [
        each for each in read_parties(owner, root, state) if each.state is not PoolState.EJECTED
    ]
    keys = {owner.current(each.party)[0].public_key for each in parties}
    due = [each for each in journal.credentials().values() if each.party().public_key in keys]
    if not all(map(is_accepted, due)):
        return the_owner if owner.manages_logins else administrator
    # An owner deletes a login's old user before it makes the new one. An administrator may not.
    if not owner.manages_logins:
        old = (replace(each, redis=owner.redis) for each in journal.revoked())
        if users := [each.user for each in old if is_accepted(each)]:
            return f"the administrator of Redis to delete {listed(users)}"
    if not (root / layout.CLIENT).exists():
        return "" if _owner_runs(owner) else the_owner
    try:
        with Client(root, patience=0) as client:
            client.verifiers()
    except UnfinishedError:
        return the_owner
    return ""


def _vacate(journal: Journal, parties: list[PartyEntry]) -> None:
    """Leave nothing on a shared Redis that the deployment has moved from.

    If the old address leads to the same server, the old login is refused there by now.
    """
    old, new = journal.previous, journal.owner
    if not (old.redis.prefix and old.manages_logins) or old.redis.address == new.redis.address:
        return
    prefix = old.redis.prefix
    keys = [prefix + keyspace.OWNER_CLAIM, *logins.owners_keys(prefix)]
    keys += [key for each in parties for key in logins.lasting_keys(each.party, prefix)]
    with suppress(RedisError), old.connect() as redis:
        for login in logins.wanted_logins(old, parties)[1:]:
            redis.acl_deluser(login.user)
        redis.unlink(*keys)
        redis.acl_deluser(old.user)


def _describe(
    journal: Journal, folder: Path, waiting_for: str, state: str | Path | None
) -> Rotation:
    files = {each.login: str(folder / name) for name, each in journal.credentials().items()}
    owner = journal.owner
    first_keys = {each.public_key for each in owner.parties}
    added = [
        each.party.login
        for each in read_parties(owner, journal.root, state)
        if each.state is not PoolState.EJECTED and each.party.public_key not in first_keys
    ]
    operator_rotated = keyspace.login("operator", "operator") in files
    return Rotation(
        credentials={owner.login: str(folder / layout.OWNER), **files},
        waiting_for=waiting_for,
        added_since_init=[each for each in added if operator_rotated and each not in files],
    )
