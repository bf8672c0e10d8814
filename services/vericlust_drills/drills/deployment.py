"""A scenario's private deployment: its processes, its proxies and a way into its Redis."""

import os
import secrets
import time
import typing
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec
import psutil
from msgspec.structs import replace
from redis import Redis

from vericlust.deployment import layout
from vericlust.deployment.creation import LOOPBACK, Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import OWNER, REDIS, VERIFIER, Stack
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import ADDRESS_VARIABLE, Credential, OwnerCredential
from vericlust_drills.drills.network import Network
from vericlust_drills.drills.proxy import Proxy
from vericlust_drills.drills.record import LoggedWarning, MemorySample
from vericlust_drills.drills.scenario import STORE, LinkAction, Scenario
from vericlust_drills.drills.store import ADDRESS, LocalStore, environment_without_stores

_LOGIN = "drill"
_TAPS = "taps"
# They would send a drill's faults to the user's own Redis, and make its honest pools cheat.
_FOREIGN_VARIABLES = (ADDRESS_VARIABLE, "VERICLUST_CHEAT")


@contextmanager
def open_deployment(
    scenario: Scenario, folder: Path, network: Network | None = None
) -> Iterator["DrillDeployment"]:
    """Start everything, and end it all afterwards. Raises InputError or UnfinishedError.

    With a network, each service gets a host on it, and this must run inside `network.call`.
    """
    for variable in _FOREIGN_VARIABLES:
        os.environ.pop(variable, None)
    port = any_free_port()
    blueprint = Blueprint(
        pools=[pool.name for pool in scenario.pools],
        host=network.address_of(REDIS) if network else LOOPBACK,
        port=port,
        redis_megabytes=scenario.redis_megabytes,
        settings=replace(scenario.owner, store=ADDRESS if scenario.store else ""),
    )
    create_deployment(folder, blueprint)
    harmed = {each.target for each in scenario.faults if each.do in typing.get_args(LinkAction)}
    taps = {pool: folder / _TAPS / pool for pool in scenario.tapped}
    for tap in taps.values():
        tap.mkdir(parents=True)
    with ExitStack() as cleanup:
        proxies = {
            party: cleanup.enter_context(closing(Proxy(port, scenario.seed, taps.get(party))))
            for party in harmed | taps.keys()
        }
        launcher = network.launcher if network else lambda name: []
        stack = cleanup.enter_context(Stack(folder, environment_without_stores(), launcher))
        password = secrets.token_hex()
        with (stack.layout.redis / "redis.conf").open("a") as configuration:
            configuration.write(f"\nuser {_LOGIN} on >{password} ~* +@all\n")
        redis = cleanup.enter_context(stack.credential.redis.connect(_LOGIN, password))
        stack.start_redis()
        deployment = DrillDeployment(scenario, stack, redis, proxies, network)
        deployment.start()
        yield deployment


class _LogLine(msgspec.Struct):
    time: datetime
    level: str
    action: str


class DrillDeployment:
    """The running services of one drill, and the means to harm and observe them."""

    def __init__(
        self,
        scenario: Scenario,
        stack: Stack,
        redis: Redis,
        proxies: dict[str, Proxy],
        network: Network | None = None,
    ) -> None:
        """`redis` is a login that may do anything."""
        self.stack = stack
        self.proxies = proxies
        self.network = network
        self.store: LocalStore | None = None
        self.dismissed: set[int] = set()
        """The pids of the services that a fault has stopped."""
        self._scenario = scenario
        self._runtimes = scenario.runtimes()
        self.redis = redis
        for party, proxy in proxies.items():
            self._route_through(party, proxy)

    def start(self) -> None:
        environment = environment_without_stores()
        if self._scenario.store:
            folder, log = self.stack.layout.root / STORE, self.stack.layout.logs / f"{STORE}.log"
            self.store = LocalStore(folder, log, self.stack.watchdog)
            self.stack.services[STORE] = self.store.service
            self.store.start()
            environment |= self.store.variables
        self.stack.start_owner(environment=environment)
        for _ in range(self._scenario.verifiers):
            self.add_runtime(VERIFIER)
        for pool in self._scenario.pools:
            for _ in range(pool.workers):
                self.add_runtime(pool.name)
        self.stack.wait_until_ready()

    def add_runtime(self, party: str) -> str:
        """Start the next worker of a pool, or the next verifier, and return its name."""
        name = f"{party}-{len(self.services_of(party)) + 1}"
        cache = f"--cache={self.caches_of(party) / name}"
        if party == VERIFIER:
            self.stack.start_verifier("--slots", "1", cache, name=name)
            return name
        pool = next(pool for pool in self._scenario.pools if pool.name == party)
        seed = self._scenario.seed + list(self._runtimes).index(name)
        options = [
            *(f"--slots={pool.slots}", f"--grace={pool.grace}", cache),
            *(f"--cheat-probability={pool.probability}", f"--cheat-seed={seed}"),
            *(f"--cheat={cheat}" for cheat in pool.cheats),
        ]
        self.stack.start_worker(party, *options, name=name)
        return name

    def caches_of(self, party: str) -> Path:
        """The folder with the caches of a pool's workers, or of the verifiers."""
        return self.stack.layout.root / "caches" / party

    def services_of(self, target: str) -> list[str]:
        """The service of this name, or those of this pool or of the verifier."""
        started = list(self.stack.services)
        return [name for name in started if target in (name, self._runtimes.get(name))]

    def deaths(self) -> dict[str, str]:
        """The last words of each service that has stopped by itself. A flooder's may."""
        return {
            name: service.last_words()
            for name, service in list(self.stack.services.items())
            if (process := service.process)
            and process.poll() is not None
            and process.pid not in self.dismissed
            and self._runtimes.get(name) not in self._scenario.flooders
        }

    def memory(self) -> Iterator[MemorySample]:
        """The resident memory of each service, with its children's."""
        for name, service in list(self.stack.services.items()):
            with suppress(psutil.Error):
                if process := service.process:
                    parent = psutil.Process(process.pid)
                    family = [parent, *parent.children(recursive=True)]
                    resident = sum(each.memory_info().rss for each in family)
                    yield MemorySample(time.time(), name, process.pid, round(resident / 1e6, 2))

    def warnings(self) -> Iterator[LoggedWarning]:
        for name, service in self.stack.services.items():
            for text in service.log.read_bytes().splitlines():
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Not every line is ours.
                    if (line := msgspec.json.decode(text, type=_LogLine)).level == "warning":
                        yield LoggedWarning(line.time.timestamp(), name, line.action)

    def received_by(self, pool: str) -> Iterator[bytes]:
        """All that Redis has sent to a tapped pool, one connection at a time."""
        return map(Path.read_bytes, (self.stack.layout.root / _TAPS / pool).iterdir())

    def litter(self) -> list[str]:
        """Keys that would stay for ever, beside the streams, the owner's own and the outboxes."""
        prefix = self.stack.credential.redis.prefix
        found = self.redis.scan_iter(f"{prefix}*", count=10_000)
        keys = (key.decode(errors="replace") for key in found)
        return [
            key
            for key in keys
            if key.removeprefix(prefix)
            not in (keyspace.EVENTS, keyspace.OWNER_CLAIM, keyspace.LIVE_SCOPES)
            and not key.endswith((keyspace.outbox(""), keyspace.events("")))
            and self.redis.ttl(key) == -1
        ]

    def _route_through(self, party: str, proxy: Proxy) -> None:
        files = self.stack.layout
        credential: Credential | OwnerCredential
        if party == OWNER:
            credential = OwnerCredential.load(path := files.root / layout.OWNER)
        else:
            path = files.root / layout.VERIFIER if party == VERIFIER else files.pool(party)
            credential = Credential.load(path, "pool", "verifier")
        path.unlink()
        replace(credential, redis=replace(credential.redis, address=proxy.address)).save(path)
