"""`vericlust webhook`: the addresses that are told when a job ends or a pool is quarantined."""

from typing import Annotated

import typer

from vericlust.cli.listing import print_table
from vericlust.cli.options import Deployment, Json, option, print_json, tell
from vericlust.cli.parties import Name, confirm
from vericlust.client import Client
from vericlust_common.protocol.webhooks import TOPICS

webhook = typer.Typer(add_completion=False, help="List, add, change, try and remove webhooks.")

Events = Annotated[
    list[str] | None,
    option(f"Post only this. Repeat it for several of: {', '.join(TOPICS)}.", metavar="TYPE"),
]


@webhook.command("list")
def list_webhooks(deployment: Deployment, as_json: Json = False) -> None:
    """Show each webhook's address, its messages, and why its last post failed."""
    with Client(deployment) as client:
        webhooks = client.webhooks()
    if as_json:
        print_json({"webhooks": webhooks})
        return
    print_table(
        ["webhook", "url", "events", "waiting", "delivered", "abandoned", "error"],
        (
            [
                *(each.name, each.url, "all" if each.events == TOPICS else ", ".join(each.events)),
                *(f"{count:,}" for count in (each.waiting, each.delivered, each.abandoned)),
                each.error,
            ]
            for each in webhooks
        ),
    )


@webhook.command("add")
def add(
    name: Name,
    url: Annotated[str, typer.Argument(metavar="URL")],
    deployment: Deployment,
    event: Events = None,
    as_json: Json = False,
) -> None:
    """Have the gateway post events to an address, and print the secret that verifies them."""
    with Client(deployment) as client:
        secret = client.add_webhook(name, url, event or TOPICS)
    tell(f"Added the webhook {name}. Give its receiver this secret, which is shown only now.")
    confirm({"webhook": name, "secret": secret}, secret, as_json)


@webhook.command("set")
def change(
    name: Name,
    deployment: Deployment,
    url: Annotated[str | None, option("A new address, for waiting messages too.")] = None,
    event: Events = None,
    new_secret: Annotated[
        bool, option("Print a new secret. For a day, posts are signed with both.", "--new-secret")
    ] = False,
    as_json: Json = False,
) -> None:
    """Change a webhook, and try every waiting message again now."""
    with Client(deployment) as client:
        secret = client.set_webhook(name, url=url, events=event or None, new_secret=new_secret)
    text = secret or f"Whatever waits for the webhook {name} is tried again now."
    confirm({"webhook": name, "secret": secret}, text, as_json)


@webhook.command("ping")
def ping(name: Name, deployment: Deployment, as_json: Json = False) -> None:
    """Queue a message of the type webhook.ping, to try a receiver."""
    with Client(deployment) as client:
        client.ping_webhook(name)
    confirm({"webhook": name}, "Queued. `vericlust webhook list` shows how it went.", as_json)


@webhook.command("remove")
def remove(name: Name, deployment: Deployment, as_json: Json = False) -> None:
    """Delete a webhook, with the messages that wait for it."""
    with Client(deployment) as client:
        client.remove_webhook(name)
    confirm({"removed": name}, f"Removed the webhook {name}.", as_json)
