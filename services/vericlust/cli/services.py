"""The commands that each run one service."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from vericlust.cli.options import grouped, option
from vericlust.deployment import layout
from vericlust_common import logs
from vericlust_common.errors import InputError
from vericlust_common.kinds import all_kinds
from vericlust_common.machine import usable_cores
from vericlust_common.protocol.credentials import Credential, OwnerCredential
from vericlust_common.runtime.cache_folder import CacheSettings
from vericlust_common.runtime.handlers import Handler
from vericlust_common.runtime.settings import Capacity, RuntimeSettings

_DRILLS = "Misbehaving, for drills"

CredentialFile = Annotated[
    Path, typer.Argument(metavar="CREDENTIAL", help="Its file, or the deployment's folder.")
]
HealthFile = Annotated[Path | None, option("Touch this file while healthy.", metavar="FILE")]


@dataclass(frozen=True)
class _RuntimeOptions:
    """What a worker and a verifier have in common."""

    name: Annotated[str | None, option("Shown in events; the host and process id by default.")] = (
        None
    )
    slots: Annotated[
        int | None, option("Jobs at a time; by default, enough to use every core.", min=1, max=1024)
    ] = None
    min_slots: Annotated[
        int | None, option("Autoscale between this many processes and --slots.", min=1)
    ] = None
    threads: Annotated[int, option("Threads for each job.", min=1, max=1024)] = 1
    grace: Annotated[
        float,
        option("After SIGTERM, hand running jobs back after so long.", min=0, metavar="SECONDS"),
    ] = 25  # Within the 30 s that Kubernetes and the shortest spot notices allow.
    cache: Annotated[
        Path | None,
        option("Keep shards here, also over a restart; by default, until it stops.", metavar="DIR"),
    ] = None
    cache_size: Annotated[
        str | None, option("Such as 20GB; by default, half of the free disk.", metavar="SIZE")
    ] = None
    health_file: HealthFile = None

    def serve(
        self,
        path: Path,
        credential: Credential,
        kinds: frozenset[str],
        make_handler: Callable[..., Handler],
        **options: object,
    ) -> None:
        from vericlust_common.runtime.service import Runtime

        cache = CacheSettings.choose(credential, self.cache, self.cache_size)
        settings = RuntimeSettings.of(
            credential, self.name, kinds, make_handler, self.threads, cache, **options
        )
        slots = self.slots or max(1, usable_cores() // self.threads)
        capacity = Capacity(slots=slots, min_slots=self.min_slots, grace_seconds=self.grace)
        Runtime(settings, capacity, path, self.health_file).serve()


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
    new_ledger: Annotated[
        bool,
        option(
            "Set the state aside, make an empty ledger, and exit. Ejected pools are let back in.",
            "--new-ledger",
        ),
    ] = False,
) -> None:
    """Run the owner. It reads settings.toml beside its credential."""
    from vericlust.deployment import first_start
    from vericlust_common.protocol import renewal
    from vericlust_owner.app import Owner
    from vericlust_owner.settings import OwnerSettings

    path = layout.find_file(credential, layout.OWNER)
    settings_file = path.with_name(layout.SETTINGS)
    settings = OwnerSettings.load(settings_file) if settings_file.exists() else OwnerSettings()
    loaded, state = OwnerCredential.load(path), state or path.with_name(layout.STATE)
    logs.configure("owner")
    if new_ledger:
        replaced = first_start.new_ledger(path.parent, state)
        logs.info("ledger.created", state=str(state), replaced=replaced and str(replaced))
        return
    with first_start.credential_in_use(path):
        first_start.prepare_state(path.parent, state)
        service = Owner(loaded, settings, state)
        if metrics_port:
            service.metrics.serve(metrics_host, metrics_port)
        renewal.watch(path, loaded, service.renew)
        service.serve(health_file)
    if service.must_restart:
        renewal.restart()


@grouped
def worker(
    credential: Annotated[Path, typer.Argument(metavar="CREDENTIAL", help="The pool's file.")],
    runtime: _RuntimeOptions,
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
    from vericlust_worker.cheating import Cheater
    from vericlust_worker.handler import available_kinds, make_handler

    if credential.is_dir():
        raise InputError(
            f"name one pool's file, such as {layout.DeploymentPaths(credential).pool('a')}"
        )
    Cheater(cheat or [], cheat_probability, cheat_seed)  # A mistake shows now, not in a job.
    options = {"cheats": cheat or [], "probability": cheat_probability, "seed": cheat_seed}
    loaded = Credential.load(credential, "pool")
    runtime.serve(credential, loaded, available_kinds(), make_handler, **options)


@grouped
def verifier(credential: CredentialFile, runtime: _RuntimeOptions) -> None:
    """Run a verifier."""
    from vericlust_verifier.handler import make_handler

    path = layout.find_file(credential, layout.VERIFIER)
    runtime.serve(path, Credential.load(path, "verifier"), frozenset(all_kinds()), make_handler)
