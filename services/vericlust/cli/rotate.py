"""`vericlust rotate` and `vericlust acl`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

import vericlust
from vericlust.cli.backup import Directory, State
from vericlust.cli.options import Json, option, print_json, tell
from vericlust.deployment.rotation import Rotation
from vericlust.wording import listed
from vericlust_common.errors import UnfinishedError

_WHAT, _MOVING = "What to rotate", "Moving, which rotates all"


def rotate(
    directory: Directory,
    pool: Annotated[
        list[str] | None, option("A pool's password and key.", metavar="NAME", panel=_WHAT)
    ] = None,
    client: Annotated[
        list[str] | None,
        option("A client's; the one in client.toml is `operator`.", metavar="NAME", panel=_WHAT),
    ] = None,
    verifier: Annotated[
        bool, option("The verifier's, and the clients', which pin it.", "--verifier", panel=_WHAT)
    ] = False,
    gateway: Annotated[
        bool, option("The gateway's. Tokens stay valid.", "--gateway", panel=_WHAT)
    ] = False,
    everything: Annotated[
        bool, option("The owner's, the certificate, and every login's.", "--all", panel=_WHAT)
    ] = False,
    leaked: Annotated[
        bool,
        option(
            "With --all: earlier keys vouch only for the receipts that the owner holds now.",
            "--leaked",
            panel=_WHAT,
        ),
    ] = False,
    host: Annotated[str | None, option("A new name for its own Redis.", panel=_MOVING)] = None,
    port: Annotated[
        int | None, option("A new port for its own Redis.", min=1, max=65535, panel=_MOVING)
    ] = None,
    redis: Annotated[
        str | None, option("A shared Redis, as for `init`.", metavar="URL", panel=_MOVING)
    ] = None,
    ca: Annotated[
        Path | None, option("The authority of a shared Redis.", metavar="FILE", panel=_MOVING)
    ] = None,
    prepare: Annotated[
        bool, option("Only write the new files, so that you can hand them out first.", "--prepare")
    ] = False,
    wait: Annotated[
        float, option("How long to wait for it to take effect.", min=0, metavar="SECONDS")
    ] = 60,
    state: State = None,
    json: Json = False,
) -> None:
    """Replace keys, passwords and certificates, while the deployment runs.

    With nothing to rotate, it finishes a rotation that was prepared or interrupted.
    """
    with Console(stderr=True).status("Rotating") as status:
        done = vericlust.rotate(
            directory,
            pools=pool or (),
            clients=client or (),
            verifier=verifier,
            gateway=gateway,
            all=everything,
            leaked=leaked,
            host=host,
            port=port,
            redis=redis,
            ca=ca,
            prepare=prepare,
            state=state,
            wait=wait,
            on_wait=lambda reason: status.update(Text(f"Waiting for {reason}")),
        )
    if json:
        print_json({**vars(done), "in_effect": done.in_effect})
    else:
        typer.echo("\n".join(_describe(done)))
    if not (done.in_effect or prepare):
        raise UnfinishedError(
            f"the old secrets may still work: waiting for {done.waiting_for}. "
            f"After that, `vericlust rotate {directory}` finishes the rotation"
        )


def acl(
    directory: Directory,
    file: Annotated[
        bool, option("Print lines for redis.conf or an ACL file, not commands.", "--file")
    ] = False,
    state: State = None,
    json: Json = False,
) -> None:
    """Print a deployment's Redis users, as commands for an administrator's redis-cli.

    They hold hashes of passwords, and no secret. Apply them again after each change of logins.
    """
    rules = vericlust.acl(directory, state=state)
    if json:
        print_json(rules)
    else:
        typer.echo("\n".join(rules.lines if file else rules.commands))
        if file and rules.deleted:
            tell(f"These users must be gone: {listed(rules.deleted)}.")


def _describe(done: Rotation) -> list[str]:
    width = max(map(len, done.credentials))
    lines = ["New credentials. Where a machine has a copy of the old one, replace it:"]
    lines += [f"  {login:<{width}}  {path}" for login, path in done.credentials.items()]
    if any(login.startswith("client:") for login in done.credentials):
        lines.append("The tokens that these clients held or made have ended; make new ones.")
    if done.added_since_init:
        lines.append(
            f"Whoever had the old client.toml could add logins. Check that you know "
            f"{listed(done.added_since_init)}."
        )
    if done.in_effect:
        return [*lines, "The old secrets are refused. Take a backup: earlier ones hold them."]
    return [*lines, f"Waiting for {done.waiting_for}."]
