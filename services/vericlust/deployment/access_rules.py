"""`vericlust acl`: a deployment's Redis users, for an administrator to apply."""

from dataclasses import dataclass
from pathlib import Path

from vericlust.deployment import first_start, layout
from vericlust_common.errors import Advice, InputError
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_common.protocol.records import PoolState
from vericlust_owner.broker import logins
from vericlust_owner.ledger import PartyEntry
from vericlust_owner.ledger.inspection import snapshot
from vericlust_owner.state import LEDGER


@dataclass(frozen=True, kw_only=True)
class AccessRules:
    """The users that Redis must have, and those that it must not. It holds no password."""

    prefix: str
    users: dict[str, str]
    """Each one's rules, with the SHA-256 of its password."""
    deleted: list[str]

    @property
    def commands(self) -> list[str]:
        """For redis-cli. Deleting first closes the connections made with any earlier password."""
        lines = [f"ACL DELUSER {user}" for user in self.deleted]
        for user, rules in self.users.items():
            lines += [f"ACL DELUSER {user}", f"ACL SETUSER {user} {rules}"]
        return lines

    @property
    def lines(self) -> list[str]:
        """For redis.conf or an ACL file."""
        return [f"user {user} {rules}" for user, rules in self.users.items()]


def acl(directory: str | Path, *, state: str | Path | None = None) -> AccessRules:
    """The rules for a deployment as it is now. This needs no Redis. Raises InputError.

    `state` is the owner's state folder, if that is not in `directory`.
    """
    file = layout.find_file(directory, layout.OWNER)
    owner = OwnerCredential.load(file)
    wanted = logins.wanted_logins(owner, read_parties(owner, file.parent, state))
    return AccessRules(
        prefix=owner.redis.prefix,
        users={each.user: " ".join(each.rules) for each in wanted if each.rules},
        deleted=[user for each in wanted for user in each.revoked],
    )


def find_ledger(root: Path, state: str | Path | None) -> Path | None:
    """None before the owner's first start. Raises InputError if it is elsewhere."""
    folder = Path(state).expanduser() if state else root / layout.STATE
    if (folder / LEDGER).exists():
        return folder / LEDGER
    if state or first_start.has_started(root, folder):
        raise InputError(f"there is no ledger in {folder}; name its folder with ", Advice("state"))
    return None


def read_parties(owner: OwnerCredential, root: Path, state: str | Path | None) -> list[PartyEntry]:
    """Every login that the deployment has had. Raises InputError."""
    entries = {
        each.login: PartyEntry(each, PoolState.ACTIVE, "", 0, 0, 0) for each in owner.parties
    }
    if file := find_ledger(root, state):
        with snapshot(file) as ledger:
            entries |= {each.party.login: each for each in ledger.parties()}
    return list(entries.values())
