"""`vericlust init` and `vericlust up`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.options import option, tell
from vericlust.deployment.creation import LOOPBACK, Blueprint, create_deployment
from vericlust.deployment.stack import Stack, ending_on_signals
from vericlust.wording import listed
from vericlust_common.errors import InputError
from vericlust_common.machine import usable_cores
from vericlust_owner.settings import OwnerSettings

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The deployment's folder.")]
_WATCH_SECONDS = 1.0


def init(
    directory: Directory,
    pools: Annotated[str, option("The pools' names.", metavar="A,B")] = "a,b",
    host: Annotated[
        str, option("The name by which other machines reach this one. It turns TLS on.")
    ] = LOOPBACK,
    port: Annotated[
        int | None, option("Redis's port; the first free one from 6390.", min=1, max=65535)
    ] = None,
    tls: Annotated[bool, option("Use TLS on loopback too.", "--tls")] = False,
    redis_memory: Annotated[
        int, option("The most that Redis may use.", min=32, metavar="MB")
    ] = Blueprint.redis_megabytes,
    store: Annotated[
        str | None,
        option("Send shards through this object store, not Redis.", metavar="s3://BUCKET/PREFIX"),
    ] = None,
) -> None:
    """Make the keys, logins and settings of a deployment."""
    names = [name.strip() for name in pools.split(",") if name.strip()]
    blueprint = Blueprint(
        pools=names,
        host=host,
        port=port,
        tls=tls,
        redis_megabytes=redis_memory,
        settings=OwnerSettings(store=store or ""),
    )
    create_deployment(directory, blueprint)
    typer.echo(f"Made {directory}, with the pools {listed(names)}. Next: vericlust up {directory}")


def up(
    directory: Directory,
    slots: Annotated[
        int | None, option("Jobs at a time for each pool; they share the cores by default.", min=1)
    ] = None,
    pool: Annotated[
        list[str] | None,
        option("Run a worker only for this pool; others may join from elsewhere.", metavar="NAME"),
    ] = None,
    cheat: Annotated[
        list[str] | None,
        option("Make a pool misbehave, as in a=stop-early.", metavar="POOL=CHEAT"),
    ] = None,
    metrics_port: Annotated[
        int | None, option("Serve Prometheus metrics on this port.", min=1, max=65535)
    ] = None,
) -> None:
    """Run Redis, the owner, a verifier and a worker for each pool, until Ctrl-C."""
    with suppress(KeyboardInterrupt), ending_on_signals(), Stack(directory) as stack:
        options = _worker_options(stack.layout.pool_names(), pool, cheat or [])
        size = ("--slots", str(slots or max(1, usable_cores() // max(1, len(options)))))
        stack.start_redis()
        stack.start_owner(*(["--metrics-port", str(metrics_port)] if metrics_port else []))
        stack.start_verifier("--min-slots", "1")
        for name, cheats in options.items():
            stack.start_worker(name, *size, *cheats)
        stack.wait_until_ready()
        tell(f"Redis is at {stack.credential.redis.url}; the logs are in {stack.layout.logs}.")
        typer.echo("ready")
        _restart_what_crashes(stack)


def _worker_options(
    known: list[str], chosen: list[str] | None, cheats: list[str]
) -> dict[str, list[str]]:
    from vericlust_worker.cheating import Cheater

    options: dict[str, list[str]] = {name: [] for name in chosen or known}
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"there is no pool {listed(unknown)}; the pools are {listed(known)}")
    for text in cheats:
        name, _, cheat = text.partition("=")
        if name not in options or not cheat:
            raise InputError(f"--cheat {text}: write POOL=CHEAT, with one of {', '.join(options)}")
        Cheater([cheat])
        options[name] += ["--cheat", cheat]
    return options


def _restart_what_crashes(stack: Stack) -> None:
    while True:
        time.sleep(_WATCH_SECONDS)
        for name, service in stack.services.items():
            if service.process and (status := service.process.poll()):
                tell(f"{name} stopped with status {status}; starting it again. See {service.log}")
                service.start()
