"""`vericlust client`: the logins that submit jobs, with their pools and limits."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import filesize

from vericlust.cli.listing import print_table
from vericlust.cli.options import (
    AvoidedPools,
    Deployment,
    Json,
    OnlyPools,
    grouped,
    option,
    print_json,
)
from vericlust.cli.parties import CredentialOut, Name, confirm
from vericlust.client import Client
from vericlust_common.errors import InputError
from vericlust_common.protocol.messages import checked_name
from vericlust_common.protocol.records import ClientStatus
from vericlust_common.runtime.cache_folder import parse_size

client = typer.Typer(add_completion=False, help="List, add, limit and remove clients' logins.")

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
    as_json: Json = False,
) -> None:
    """Add a login that can submit jobs and follow its own."""
    path = out or Path(f"{checked_name(name)}.toml")
    with Client(deployment) as connected:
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
    """Delete a client's login. Its jobs stay."""
    with Client(deployment) as connected:
        connected.remove_submitter(name)
    confirm({"client": name, "state": "removed"}, f"Removed the client {name}.", as_json)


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
                each.terms.placement,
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
