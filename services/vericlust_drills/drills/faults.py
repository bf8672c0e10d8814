"""Injects each kind of fault, and counts its effect, which the judge wants as proof."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, cast

from redis import AuthenticationError, OutOfMemoryError, Redis, RedisError

from vericlust.deployment.stack import Service
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential
from vericlust_drills.drills.deployment import DrillDeployment
from vericlust_drills.drills.history import POLL_SECONDS, wait_for
from vericlust_drills.drills.record import Injection
from vericlust_drills.drills.scenario import STORE, Fault, FaultAction, LinkAction

_BALLAST = "drill:ballast"
_BALLAST_BYTES = 2 * 2**20
_FLOOD_MESSAGES = [bytes(200)] * 1000
_FLOOD_VALUE = bytes(2 * 2**20)


@dataclass(frozen=True)
class FaultContext:
    """What an injector needs: the deployment, the fault, and when to stop."""

    deployment: DrillDeployment
    fault: Fault
    injection: Injection
    time_is_up: Callable[[], bool]
    drill_over: threading.Event

    def running_targets(self) -> list[Service]:
        services = (self.deployment.stack.services[name] for name in self.injection.services)
        return [service for service in services if service.running]

    def is_over(self) -> bool:
        return self.drill_over.is_set() or self.time_is_up()

    def hold(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        meanwhile()
        while not self.is_over():
            time.sleep(POLL_SECONDS)
            meanwhile()


def _stop(context: FaultContext) -> None:
    """Kill a service with its children, as when its machine dies, or ask it to finish."""
    running = context.running_targets()
    context.deployment.dismissed.update(
        service.process.pid for service in running if service.process
    )
    context.injection.effect = len(running)
    for service in running:
        if context.fault.do == "kill":
            service.kill()
        else:
            service.terminate()
    wait_for(lambda: not any(each.running for each in running), context.drill_over)
    if context.fault.heals:
        context.hold()
        for service in running:
            service.start()


def _freeze(context: FaultContext) -> None:
    services = context.running_targets()
    context.injection.effect = len(services)
    for service in services:
        service.signal_all(signal.SIGSTOP)
    context.hold()
    for service in services:
        service.signal_all(signal.SIGCONT)


def _partition(context: FaultContext) -> None:
    network, hosts = context.deployment.network, context.injection.services
    assert network
    with network.partition(hosts):
        before = network.packets_sent(hosts)
        context.hold()
        context.injection.effect = network.packets_sent(hosts) - before


def _join(context: FaultContext) -> None:
    context.injection.services = [context.deployment.add_runtime(context.fault.target)]
    context.injection.effect = 1


def _harm_link(context: FaultContext) -> None:
    proxy, action = (
        context.deployment.proxies[context.fault.target],
        cast(LinkAction, context.fault.do),
    )
    before = proxy.affected[action]
    proxy.harm(action, context.fault.share)
    context.hold()
    proxy.mend(action)
    context.injection.effect = proxy.affected[action] - before


def _wipe(context: FaultContext) -> None:
    if (store := context.deployment.store) and context.fault.target == STORE:
        context.injection.effect = store.wipe()
        return
    with suppress(RedisError):
        keys = context.deployment.redis.dbsize()
        context.deployment.redis.flushall()
        context.injection.effect = keys


def _fill(context: FaultContext) -> None:
    """The last block of ballast that Redis takes leaves it well over its limit."""
    redis, blocks, own_refusals = context.deployment.redis, 0, 0

    def top_up() -> None:
        nonlocal blocks, own_refusals
        try:
            while True:
                redis.setrange(f"{_BALLAST}:{blocks}", _BALLAST_BYTES, b".")
                blocks += 1
        except OutOfMemoryError:
            own_refusals += 1

    with suppress(RedisError):
        before = _refusals(redis)
        context.hold(top_up)
        redis.delete(*(f"{_BALLAST}:{block}" for block in range(blocks + 1)))
        context.injection.effect = _refusals(redis) - before - own_refusals


def _refusals(redis: Redis) -> int:
    errors: Any = redis.info("errorstats")
    return int(errors.get("errorstat_OOM", {}).get("count", 0))


def _damage_cache(context: FaultContext) -> None:
    """Flip the bits of one byte in each cached array."""
    for path in context.deployment.caches_of(context.fault.target).rglob("?" * 64):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            (first,) = file.read(1)
            file.seek(0)
            file.write(bytes([first ^ 0xFF]))
            context.injection.effect += 1


def _flood(context: FaultContext) -> None:
    """Use the pool's own login, within its rights, until it is revoked."""
    credential = Credential.load(context.deployment.stack.layout.pool(context.fault.target), "pool")
    with closing(credential.connect()) as redis:
        while True:
            try:
                if context.fault.do == "flood-keys":
                    redis.lpush(keyspace.outbox(credential.namespace), _FLOOD_VALUE)
                    context.injection.effect += 1
                else:
                    redis.lpush(keyspace.outbox(credential.namespace), *_FLOOD_MESSAGES)
                    context.injection.effect += len(_FLOOD_MESSAGES)
            except AuthenticationError:
                return
            except RedisError:
                pass
            if context.is_over():
                return
            time.sleep(POLL_SECONDS / 5)


INJECTORS: dict[FaultAction, Callable[[FaultContext], None]] = {
    "kill": _stop,
    "terminate": _stop,
    "freeze": _freeze,
    "partition": _partition,
    "join": _join,
    "wipe": _wipe,
    "fill": _fill,
    "damage-cache": _damage_cache,
    "flood-messages": _flood,
    "flood-keys": _flood,
    "cut": _harm_link,
    "blackhole": _harm_link,
    "throttle": _harm_link,
    "duplicate": _harm_link,
    "corrupt": _harm_link,
}
