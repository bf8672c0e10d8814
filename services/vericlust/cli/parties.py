"""`vericlust pool` and `vericlust client`: who may take part in a deployment."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.listing import print_table
from vericlust.cli.options import Deployment, Json, OptionalDeployment, option, print_json
from vericlust.client import Client
from vericlust.deployment.layout import DeploymentPaths
from vericlust_common.errors import InputError
from vericlust_common.protocol.messages import checked_name
from vericlust_common.protocol.records import PoolState

pool = typer.Typer(add_completion=False, help="List, add, quarantine, readmit and eject pools.")
client = typer.Typer(add_completion=False, help="Add and remove logins that only submit jobs.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
CredentialOut = Annotated[Path | None, option("Write the credential here.", metavar="FILE")]


@pool.callback(invoke_without_command=True)
def _list_by_default(
    context: typer.Context, deployment: OptionalDeployment = None, as_json: Json = False
) -> None:
    if context.invoked_subcommand is None:
        if deployment is None:
            raise InputError("name the deployment with --deployment or VERICLUST_DEPLOYMENT")
        list_pools(deployment, as_json)
    else:
        given = {"as_json": as_json} | ({"deployment": deployment} if deployment else {})
        context.default_map = {context.invoked_subcommand: given}


@pool.command("list")
def list_pools(deployment: Deployment, as_json: Json = False) -> None:
    """Show each pool's workers, load and record."""
    with Client(deployment) as connected:
        pools, verifiers = connected.pools(), connected.verifiers()
    if as_json:
        print_json({"pools": pools, "verifiers": verifiers})
        return
    print_table(
        ["pool", "state", "load", "accepted", "rejected", "lost", "workers", "note"],
        (
            [
                each.pool,
                "resting" if each.resting and each.state is PoolState.ACTIVE else each.state,
                f"{each.busy}/{each.slots}",
                *(each.accepted, each.rejected, each.lost),
                ", ".join(each.workers) or "-",
                each.reason,
            ]
            for each in pools
        ),
    )
    typer.echo(f"Verifiers: {', '.join(verifiers) or 'none, so every job waits for its check'}")


@pool.command("add")
def add_pool(
    name: Name, deployment: Deployment, out: CredentialOut = None, as_json: Json = False
) -> None:
    """Add a pool, and write the one file that its workers need."""
    checked_name(name)
    path = out or (
        DeploymentPaths(deployment).pool(name) if deployment.is_dir() else Path(f"{name}.toml")
    )
    with Client(deployment) as connected:
        ejected = [each.pool for each in connected.pools() if each.state is PoolState.EJECTED]
        if name in ejected and out is None and deployment.is_dir():
            path.unlink(missing_ok=True)  # Its login is gone, so the file opens nothing.
        connected.add_pool(name, path)
    advice = f"Copy {path} to each of its machines, and run there: vericlust worker {path.name}"
    _confirm({"pool": name, "credential": str(path)}, f"Added the pool {name}. {advice}", as_json)


def _state_command(state: PoolState) -> Callable[..., None]:
    def change(name: Name, deployment: Deployment, as_json: Json = False) -> None:
        with Client(deployment) as connected:
            connected.set_pool_state(name, state)
        _confirm({"pool": name, "state": state}, f"The pool {name} is {state}.", as_json)

    return change


pool.command("quarantine", help="Take a pool's jobs away, and send it no more.")(
    _state_command(PoolState.QUARANTINED)
)
pool.command("readmit", help="Send jobs to a quarantined pool again.")(
    _state_command(PoolState.ACTIVE)
)
pool.command("eject", help="Delete a pool's login and close its connections, for good.")(
    _state_command(PoolState.EJECTED)
)


@client.command("add")
def add_client(
    name: Name,
    deployment: Deployment,
    out: CredentialOut = None,
    all_events: Annotated[
        bool, option("Let it read the events of all jobs and pools.", "--all-events")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add a login that can submit jobs and follow its own."""
    path = out or Path(f"{checked_name(name)}.toml")
    with Client(deployment) as connected:
        connected.add_submitter(name, path, all_events=all_events)
    text = f"Added the client {name}. It connects with --deployment {path}"
    _confirm({"client": name, "credential": str(path)}, text, as_json)


@client.command("remove")
def remove_client(name: Name, deployment: Deployment, as_json: Json = False) -> None:
    """Delete a client's login. Its jobs stay."""
    with Client(deployment) as connected:
        connected.remove_submitter(name)
    _confirm({"client": name, "state": "removed"}, f"Removed the client {name}.", as_json)


def _confirm(fields: dict[str, str], text: str, as_json: bool) -> None:
    if as_json:
        print_json(fields)
    else:
        typer.echo(text)
