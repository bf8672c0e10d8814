"""`vericlust init` and `vericlust up`."""

import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.options import Json, option, print_json, tell
from vericlust.deployment.creation import LOOPBACK, Blueprint, create_deployment
from vericlust.deployment.layout import OWNER
from vericlust.deployment.own_redis import is_remote
from vericlust.deployment.shared_redis import PASSWORD_VARIABLE, SharedRedis
from vericlust.deployment.stack import Stack, ending_on_signals, require_free_port
from vericlust.wording import listed
from vericlust_common.errors import InputError
from vericlust_common.machine import usable_cores
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_owner.settings import OwnerSettings

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The deployment's folder.")]
_WATCH_SECONDS = 1.0
_SHARED = "A Redis that others run"
_KEEP_USER = "Redis now has the user {}. It lasts through a restart only if you save it there."
_APPLY = "First have the administrator of Redis apply the rules that `vericlust acl {}` prints."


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
    redis: Annotated[
        str | None,
        option(
            "Use this Redis or Valkey. With an administrator's USER:PASSWORD@ in it, or USER@ and "
            f"{PASSWORD_VARIABLE}, the owner gets the right to manage logins.",
            metavar="URL",
            panel=_SHARED,
        ),
    ] = None,
    prefix: Annotated[
        str | None,
        option("Begin keys and users with this; random by default.", metavar="NAME", panel=_SHARED),
    ] = None,
    ca: Annotated[
        Path | None,
        option("Trust this authority, not the system's.", metavar="FILE", panel=_SHARED),
    ] = None,
    json: Json = False,
) -> None:
    """Make the keys, logins and settings of a deployment."""
    if redis is None and (prefix or ca):
        raise InputError("--prefix and --ca are for a shared Redis; name it with --redis URL")
    own = (host, port, tls, redis_memory) != (LOOPBACK, None, False, Blueprint.redis_megabytes)
    if redis is not None and own:
        raise InputError("--host, --port, --tls and --redis-memory do not go with --redis")
    names = [name.strip() for name in pools.split(",") if name.strip()]
    blueprint = Blueprint(
        pools=names,
        host=host,
        port=port,
        tls=tls,
        redis_megabytes=redis_memory,
        shared=None if redis is None else SharedRedis.parse(redis, prefix, ca),
        settings=OwnerSettings(store=store or ""),
    )
    owner = OwnerCredential.load(create_deployment(directory, blueprint).root / OWNER)
    made = f"Made {directory}, with the pools {listed(names)}"
    if redis is not None:
        made += f", under the prefix {owner.redis.prefix} on {owner.redis.url}"
        tell(_KEEP_USER.format(owner.user) if owner.manages_logins else _APPLY.format(directory))
        if not owner.redis.tls_options() and is_remote(owner.redis.host_and_port()[0]):
            tell("warning: without rediss://, passwords and pools' rows travel in plaintext")
    if json:
        where = {"address": owner.redis.address, "prefix": owner.redis.prefix}
        print_json(
            {
                "directory": str(directory),
                "pools": names,
                **where,
                "manages_logins": owner.manages_logins,
            }
        )
    else:
        typer.echo(f"{made}. Next: vericlust up {directory}")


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
    http: Annotated[
        int | None,
        option(
            "Serve the dashboard and the HTTP API on this port of loopback.",
            min=1,
            max=65535,
            metavar="PORT",
        ),
    ] = None,
) -> None:
    """Run Redis, the owner, a verifier and a worker for each pool, until Ctrl-C."""
    with suppress(KeyboardInterrupt), ending_on_signals(), Stack(directory) as stack:
        options = _worker_options(stack.layout.pool_names(), pool, cheat or [])
        size = ("--slots", str(slots or max(1, usable_cores() // max(1, len(options)))))
        if http:
            require_free_port(http)
        if not stack.credential.redis.prefix:
            stack.start_redis()
        stack.start_owner(*(["--metrics-port", str(metrics_port)] if metrics_port else []))
        stack.start_verifier("--min-slots", "1")
        for name, cheats in options.items():
            stack.start_worker(name, *size, *cheats)
        stack.wait_until_ready()
        tell(f"Redis is at {stack.credential.redis.url}; the logs are in {stack.layout.logs}.")
        if http:
            stack.start_gateway(http)
            tell(
                f"The dashboard and the API are at http://{LOOPBACK}:{http}. For a token, run: "
                f"vericlust client token operator --deployment {shlex.quote(str(directory))}"
            )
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
        stack.follow_rotation()
        for name, service in stack.services.items():
            if service.process and (status := service.process.poll()):
                tell(f"{name} stopped with status {status}; starting it again. See {service.log}")
                service.start()
