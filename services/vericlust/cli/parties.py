"""`vericlust pool`: who computes for a deployment."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from vericlust.cli.listing import print_table
from vericlust.cli.options import Deployment, Json, OptionalDeployment, option, print_json
from vericlust.client import Client
from vericlust.deployment.layout import DeploymentPaths
from vericlust_common.errors import InputError
from vericlust_common.protocol.messages import checked_name
from vericlust_common.protocol.records import PoolState

pool = typer.Typer(
    add_completion=False, help="List, add, price, quarantine, readmit and eject pools."
)

Name = Annotated[str, typer.Argument(metavar="NAME")]
CredentialOut = Annotated[Path | None, option("Write the credential here.", metavar="FILE")]
_PRICE = "What one slot costs for an hour, for `vericlust usage`."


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
    """Show each pool's workers, versions, load and record."""
    with Client(deployment) as connected:
        fleet = connected.fleet()
    if as_json:
        print_json(asdict(fleet))
        return
    print_table(
        [
            "pool",
            "state",
            "load",
            "accepted",
            "rejected",
            "lost",
            "price",
            "versions",
            "workers",
            "note",
        ],
        (
            [
                each.pool,
                "resting" if each.resting and each.state is PoolState.ACTIVE else each.state,
                f"{each.busy}/{each.slots}",
                *(each.accepted, each.rejected, each.lost),
                "-" if each.price is None else f"{each.price:g}",
                _versions(each.versions) or "-",
                ", ".join(each.workers) or "-",
                "; ".join(filter(None, [each.reason, _too_old(each.too_old)])),
            ]
            for each in fleet.pools
        ),
    )
    about = filter(None, [_versions(fleet.verifier_versions), _too_old(fleet.verifiers_too_old)])
    verifiers = f"{', '.join(fleet.verifiers)} ({'; '.join(about)})"
    none = "none, so every job waits for its check"
    typer.echo(f"Verifiers: {verifiers if fleet.verifiers else none}")


def _versions(by_worker: dict[str, str]) -> str:
    return ", ".join(sorted({version or "unknown" for version in by_worker.values()}))


def _too_old(workers: list[str]) -> str:
    return f"too old to get work: {', '.join(workers)}" if workers else ""


@pool.command("add")
def add_pool(
    name: Name,
    deployment: Deployment,
    out: CredentialOut = None,
    price: Annotated[float | None, option(_PRICE, min=0)] = None,
    as_json: Json = False,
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
        connected.add_pool(name, path, price=price)
    advice = f"Copy {path} to each of its machines, and run there: vericlust worker {path.name}"
    confirm({"pool": name, "credential": str(path)}, f"Added the pool {name}. {advice}", as_json)


@pool.command("set")
def set_price(
    name: Name,
    deployment: Deployment,
    price: Annotated[float, option(_PRICE, min=0)],
    as_json: Json = False,
) -> None:
    """Change a pool's price. Work that already has a price keeps it."""
    with Client(deployment) as connected:
        connected.set_pool_price(name, price)
    confirm({"pool": name, "price": price}, f"A slot of {name} costs {price:g} an hour.", as_json)


def _state_command(state: PoolState) -> Callable[..., None]:
    def change(name: Name, deployment: Deployment, as_json: Json = False) -> None:
        with Client(deployment) as connected:
            connected.set_pool_state(name, state)
        confirm({"pool": name, "state": state}, f"The pool {name} is {state}.", as_json)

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


def confirm(fields: dict[str, object], text: str, as_json: bool) -> None:
    if as_json:
        print_json(fields)
    else:
        typer.echo(text)
