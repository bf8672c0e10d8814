"""`vericlust dataset`: data that is uploaded once, for any number of jobs."""

from typing import Annotated

import typer
from rich import filesize

from vericlust.cli.data import DataOptions
from vericlust.cli.listing import local_time, print_table
from vericlust.cli.options import (
    AvoidedPools,
    Deployment,
    Json,
    OnlyPools,
    grouped,
    option,
    print_json,
)
from vericlust.cli.progress import progress
from vericlust.client import Client
from vericlust.jobs import dataset_name
from vericlust.wording import counted

dataset = typer.Typer(add_completion=False, help="Add, list and remove data that many jobs use.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Jobs name it as @NAME.")]


@dataset.command("add")
@grouped
def add(
    name: Name,
    source: DataOptions,
    deployment: Deployment,
    pool: OnlyPools = None,
    avoid_pool: AvoidedPools = None,
    as_json: Json = False,
) -> None:
    """Read, upload and validate data once. A job then names it as @NAME."""
    with Client(deployment) as client:
        client.require_no_dataset(name)  # Reading may take a while.
        table = source.read()
        with progress() as on_event:
            added = client.add_dataset(
                name, table, pools=pool or None, avoid_pools=avoid_pool or (), on_event=on_event
            )
    if as_json:
        print_json(added)
    else:
        shards = counted(added.shards, "shard")
        typer.echo(f"Added @{added.name}: {filesize.decimal(added.size)} in {shards}.")


@dataset.command("list")
def list_datasets(deployment: Deployment, as_json: Json = False) -> None:
    """Show this login's datasets or, to an operator, all."""
    with Client(deployment) as client:
        datasets = client.datasets()
    if as_json:
        print_json({"datasets": datasets})
        return
    print_table(
        ["dataset", "client", "rows", "columns", "shards", "size", "added", "pools"],
        (
            [
                *(f"@{each.name}", each.client, f"{each.rows:,}", f"{each.columns:,}"),
                *(each.shards, filesize.decimal(each.size), local_time(each.added)),
                each.placement,
            ]
            for each in datasets
        ),
    )


@dataset.command("remove")
def remove(
    name: Name,
    deployment: Deployment,
    client: Annotated[
        str | None, option("For an operator: whose dataset it is.", metavar="LOGIN")
    ] = None,
    as_json: Json = False,
) -> None:
    """Delete a dataset that no open job uses. The results of its jobs stay."""
    with Client(deployment) as connected:
        connected.remove_dataset(name, client=client)
    if as_json:
        print_json({"removed": dataset_name(name)})
    else:
        typer.echo(f"Removed @{dataset_name(name)}.")
