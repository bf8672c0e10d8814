"""The commands that each run one service."""

import typing
from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.options import option
from vericlust.deployment import layout
from vericlust_common import logs
from vericlust_common.credentials import Credential, OwnerCredential
from vericlust_common.errors import InputError
from vericlust_common.kinds import Kind
from vericlust_common.machine import usable_cores
from vericlust_common.station.settings import StationSettings

_GRACE_SECONDS = 25  # Within the 30 s that Kubernetes and the shortest spot notices allow.
_DRILLS = "Misbehaving, for drills"

CredentialFile = Annotated[
    Path, typer.Argument(metavar="CREDENTIAL", help="Its file, or the deployment's folder.")
]
Name = Annotated[str | None, option("Shown in events; the host and process id by default.")]
Slots = Annotated[
    int | None, option("Jobs at a time; by default, enough to use every core.", min=1, max=1024)
]
MinSlots = Annotated[
    int | None, option("Autoscale between this many processes and --slots.", min=1)
]
Threads = Annotated[int, option("Threads for each job.", min=1, max=1024)]
Grace = Annotated[
    float, option("After SIGTERM, hand running jobs back after so long.", min=0, metavar="SECONDS")
]
HealthFile = Annotated[Path | None, option("Touch this file while healthy.", metavar="FILE")]


def owner(
    credential: CredentialFile,
    state: Annotated[
        Path | None, option("The ledger's folder; `state` beside the credential.", metavar="DIR")
    ] = None,
    metrics_port: Annotated[
        int | None, option("Serve Prometheus metrics on this port.", min=1, max=65535)
    ] = None,
    metrics_host: Annotated[str, option("The address to serve them on.")] = "127.0.0.1",
    health_file: HealthFile = None,
) -> None:
    """Run the owner. It reads settings.toml beside its credential."""
    from vericlust_owner.service import Owner
    from vericlust_owner.settings import OwnerSettings

    path = layout.find_file(credential, layout.OWNER)
    settings_file = path.with_name(layout.SETTINGS)
    settings = OwnerSettings.load(settings_file) if settings_file.exists() else OwnerSettings()
    logs.configure("owner")
    service = Owner(OwnerCredential.load(path), settings, state or path.with_name(layout.STATE))
    if metrics_port:
        service.metrics.serve(metrics_host, metrics_port)
    service.serve(health_file)


def worker(
    credential: Annotated[Path, typer.Argument(metavar="CREDENTIAL", help="The pool's file.")],
    name: Name = None,
    slots: Slots = None,
    min_slots: MinSlots = None,
    threads: Threads = 1,
    grace: Grace = _GRACE_SECONDS,
    health_file: HealthFile = None,
    cheat: Annotated[
        list[str] | None,
        option(
            "Such as stop-early:iterations=3,after=assign, or your own module:function.",
            panel=_DRILLS,
            envvar="VERICLUST_CHEAT",
        ),
    ] = None,
    cheat_probability: Annotated[float, option("The share of tasks.", panel=_DRILLS)] = 1.0,
    cheat_seed: Annotated[int, option("Fixes which tasks, and how.", panel=_DRILLS)] = 0,
) -> None:
    """Run a worker of one pool."""
    from vericlust_common.station.service import Capacity, Station
    from vericlust_worker.behaviour import Behaviour
    from vericlust_worker.handler import available_kinds, make_handler

    if credential.is_dir():
        raise InputError(f"name one pool's file, such as {layout.Layout(credential).pool('a')}")
    Behaviour(cheat or [], cheat_probability, cheat_seed)  # A mistake shows now, not in a job.
    options = {"cheats": cheat or [], "probability": cheat_probability, "seed": cheat_seed}
    settings = StationSettings.of(
        Credential.load(credential, "pool"),
        name,
        available_kinds(),
        make_handler,
        threads=threads,
        **options,
    )
    capacity = Capacity(
        slots=slots or _slots_for(threads), min_slots=min_slots, grace_seconds=grace
    )
    Station(settings, capacity, health_file).serve()


def verifier(
    credential: CredentialFile,
    name: Name = None,
    slots: Slots = None,
    min_slots: MinSlots = None,
    threads: Threads = 1,
    grace: Grace = _GRACE_SECONDS,
    health_file: HealthFile = None,
) -> None:
    """Run a verifier."""
    from vericlust_common.station.service import Capacity, Station
    from vericlust_verifier.handler import make_handler

    loaded = Credential.load(layout.find_file(credential, layout.VERIFIER), "verifier")
    kinds = list(typing.get_args(Kind))
    settings = StationSettings.of(loaded, name, kinds, make_handler, threads=threads)
    capacity = Capacity(
        slots=slots or _slots_for(threads), min_slots=min_slots, grace_seconds=grace
    )
    Station(settings, capacity, health_file).serve()


def _slots_for(threads: int) -> int:
    return max(1, usable_cores() // threads)
