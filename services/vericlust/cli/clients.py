"""`vericlust client`: the logins that submit or watch jobs, with their limits and tokens."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict
from rich import filesize

from vericlust.cli.listing import local_time, print_table
from vericlust.cli.options import (
    AvoidedPools,
    Deployment,
    Json,
    OnlyPools,
    grouped,
    option,
    parse_age,
    print_json,
    tell,
)
from vericlust.cli.parties import CredentialOut, Name, confirm
from vericlust.client import Client
from vericlust.deployment import layout
from vericlust_common.errors import InputError
from vericlust_common.protocol.messages import checked_name
from vericlust_common.protocol.records import ClientStatus
from vericlust_common.runtime.cache_folder import parse_size

client = typer.Typer(add_completion=False, help="Manage clients' logins, limits and tokens.")

_NONE = "none"


@dataclass(frozen=True)
class TermOptions:
    """The options that say where a client's jobs run, and how much it may use."""

    pool: OnlyPools = None
    avoid_pool: AvoidedPools = None
    max_running: Annotated[str | None, option("Jobs that run at once.", metavar="N|none")] = None
    max_queued: Annotated[str | None, option("Jobs that wait.", metavar="N|none")] = None
    max_stored: Annotated[
        str | None, option("Datasets, inputs and results, as in 50GB.", metavar="SIZE|none")
    ] = None

    def given(self) -> dict[str, Any]:
        """The terms that the options name. Raises InputError."""
        terms: dict[str, Any] = {}
        if self.pool:
            terms["pools"] = self.pool
        if self.avoid_pool:
            terms["avoid_pools"] = self.avoid_pool
        limits = {"max_running": _count, "max_queued": _count, "max_stored": _size}
        for name, parse in limits.items():
            if (text := getattr(self, name)) is not None:
                flag, text = f"--{name.replace('_', '-')}", text.strip().lower()
                terms[name] = None if text == _NONE else parse(flag, text)
        return terms


@client.command("list")
def list_clients(deployment: Deployment, as_json: Json = False) -> None:
    """Show this login's load, limits and pools or, to an operator, every client's."""
    with Client(deployment) as connected:
        _show(connected.clients(), as_json)


@client.command("add")
@grouped
def add_client(
    name: Name,
    deployment: Deployment,
    terms: TermOptions,
    out: CredentialOut = None,
    all_events: Annotated[
        bool, option("Let it read the events of all jobs and pools.", "--all-events")
    ] = False,
    read_only: Annotated[
        bool, option("It sees all jobs and pools, but changes and fetches nothing.", "--read-only")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add a login that can submit jobs and follow its own, or one that only watches."""
    path = out or Path(f"{checked_name(name)}.toml")
    if read_only and terms.given():
        raise InputError("a --read-only login submits nothing, so it takes no pools or limits")
    with Client(deployment) as connected:
        if read_only:
            connected.add_viewer(name, path)
        else:
            connected.add_submitter(name, path, all_events=all_events, **terms.given())
    text = f"Added the client {name}. It connects with --deployment {path}"
    confirm({"client": name, "credential": str(path)}, text, as_json)


@client.command("set")
@grouped
def set_terms(
    name: Name,
    deployment: Deployment,
    terms: TermOptions,
    any_pool: Annotated[
        bool, option("Drop its earlier --pool and --avoid-pool.", "--any-pool")
    ] = False,
    as_json: Json = False,
) -> None:
    """Change a client's pools or limits. What is not named stays, as does each --avoid-pool."""
    lifted: dict[str, Any] = {"pools": None, "avoid_pools": []} if any_pool else {}
    if not (changes := lifted | terms.given()):
        raise InputError("name something to change; see `vericlust client set --help`")
    with Client(deployment) as connected:
        if terms.avoid_pool and not any_pool:
            # Ruling out one more pool must not let the others back in.
            earlier = [
                each.terms.avoid_pools for each in connected.clients() if each.client == name
            ]
            changes["avoid_pools"] = sorted(set(terms.avoid_pool).union(*earlier))
        connected.set_terms(name, **changes)
        _show([each for each in connected.clients() if each.client == name], as_json)


@client.command("remove")
def remove_client(name: Name, deployment: Deployment, as_json: Json = False) -> None:
    """Delete a client's login, and end its tokens. Its jobs stay."""
    with Client(deployment) as connected:
        connected.remove_submitter(name)
    confirm({"client": name, "state": "removed"}, f"Removed the client {name}.", as_json)


@client.command("token")
def add_token(
    name: Name,
    deployment: Deployment,
    label: Annotated[str, option("What it is for.", metavar="TEXT")] = "",
    read_only: Annotated[bool, option("It can change nothing.", "--read-only")] = False,
    expires: Annotated[
        str | None, option("End it after so long, as in 12h or 90d.", metavar="AGE")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a new token for the HTTP API and the dashboard, with that login's rights."""
    seconds = None if expires is None else parse_age(expires)
    if expires is not None and not seconds:
        raise InputError(f"--expires {expires}: write a length of time, such as 12h or 90d")
    with Client(deployment) as connected:
        token = connected.add_token(name, label=label, read_only=read_only, expires_in=seconds)
    tell(f"This token is shown only now. `vericlust client revoke {token.status.id}` ends it.")
    confirm({"token": token.secret, **asdict(token.status)}, token.secret, as_json)


@client.command("tokens")
def list_tokens(deployment: Deployment, as_json: Json = False) -> None:
    """Show this login's tokens or, to an operator, all."""
    with Client(deployment) as connected:
        tokens = connected.tokens()
    if as_json:
        print_json({"tokens": tokens})
        return
    print_table(
        ["id", "client", "rights", "made", "by", "expires", "label"],
        (
            [
                *(each.id, each.client, "read-only" if each.read_only else "all"),
                *(local_time(each.made), each.made_by),
                "never" if each.expires is None else local_time(each.expires),
                each.label,
            ]
            for each in tokens
        ),
    )


@client.command("revoke")
def revoke_token(
    token: Annotated[str, typer.Argument(metavar="TOKEN", help="Its id, or the token itself.")],
    deployment: Deployment,
    as_json: Json = False,
) -> None:
    """End a token, at once."""
    with Client(deployment) as connected:
        revoked = connected.revoke_token(token)
    confirm({"revoked": revoked}, f"Revoked the token {revoked}.", as_json)


@client.command("gateway")
def add_gateway(deployment: Deployment, out: CredentialOut = None, as_json: Json = False) -> None:
    """Add the gateway's login to a deployment that was made without one."""
    path = out or (deployment if deployment.is_dir() else Path()) / layout.GATEWAY
    with Client(deployment) as connected:
        connected.add_gateway(path)
    confirm({"credential": str(path)}, f"Added the login. Next: vericlust serve {path}", as_json)


def _show(clients: list[ClientStatus], as_json: bool) -> None:
    if as_json:
        print_json({"clients": clients})
        return

    def of(used: int, limit: int | None, write: Any = "{:,}".format) -> str:
        return f"{write(used)}" + (f" of {write(limit)}" if limit else "")

    print_table(
        ["client", "running", "queued", "stored", "pools"],
        (
            [
                each.client,
                of(each.running, each.terms.max_running),
                of(each.queued, each.terms.max_queued),
                of(each.stored, each.terms.max_stored, filesize.decimal),
                "none: it is read-only" if each.role == "viewer" else each.terms.placement,
            ]
            for each in clients
        ),
    )


def _count(flag: str, text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,14}", text):
        raise InputError(f"{flag} {text}: write a whole number from 1, or {_NONE}")
    return int(text)


def _size(flag: str, text: str) -> int:
    try:
        return parse_size(text)
    except InputError:
        raise InputError(f"{flag} {text}: write a size such as 500MB or 2GiB, or {_NONE}") from None
