"""What each fault does to a rig. It counts its own effect, which the judge wants as proof."""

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
from vericlust_drills.drills.history import POLL_SECONDS, wait_for
from vericlust_drills.drills.record import Strike
from vericlust_drills.drills.rig import Rig
from vericlust_drills.drills.scenario import Action, Fault, LinkAction

_BALLAST = "drill:ballast"
_BALLAST_BYTES = 2 * 2**20
_FLOOD_MESSAGES = [bytes(200)] * 1000
_FLOOD_VALUE = bytes(2 * 2**20)


@dataclass(frozen=True)
class Blow:
    rig: Rig
    fault: Fault
    strike: Strike
    time_is_up: Callable[[], bool]
    drill_over: threading.Event

    def running_victims(self) -> list[Service]:
        services = (self.rig.stack.services[name] for name in self.strike.services)
        return [service for service in services if service.running]

    def is_over(self) -> bool:
        return self.drill_over.is_set() or self.time_is_up()

    def hold(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        meanwhile()
        while not self.is_over():
            time.sleep(POLL_SECONDS)
            meanwhile()


def _stop(blow: Blow) -> None:
    """Kill a service with its children, as when its machine dies, or ask it to finish."""
    running = blow.running_victims()
    blow.rig.dismissed.update(service.process.pid for service in running if service.process)
    blow.strike.effect = len(running)
    for service in running:
        if blow.fault.do == "kill":
            service.kill()
        else:
            service.terminate()
    wait_for(lambda: not any(each.running for each in running), blow.drill_over)
    if blow.fault.heals:
        blow.hold()
        for service in running:
            service.start()


def _freeze(blow: Blow) -> None:
    services = blow.running_victims()
    blow.strike.effect = len(services)
    for service in services:
        service.signal_all(signal.SIGSTOP)
    blow.hold()
    for service in services:
        service.signal_all(signal.SIGCONT)


def _join(blow: Blow) -> None:
    blow.strike.services = [blow.rig.add_station(blow.fault.target)]
    blow.strike.effect = 1


def _harm_link(blow: Blow) -> None:
    proxy, action = blow.rig.proxies[blow.fault.target], cast(LinkAction, blow.fault.do)
    before = proxy.affected[action]
    proxy.harm(action, blow.fault.share)
    blow.hold()
    proxy.mend(action)
    blow.strike.effect = proxy.affected[action] - before


def _wipe(blow: Blow) -> None:
    with suppress(RedisError):
        keys = blow.rig.redis.dbsize()
        blow.rig.redis.flushall()
        blow.strike.effect = keys


def _fill(blow: Blow) -> None:
    """The last block of ballast that Redis takes leaves it well over its limit."""
    redis, blocks, own_refusals = blow.rig.redis, 0, 0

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
        blow.hold(top_up)
        redis.delete(*(f"{_BALLAST}:{block}" for block in range(blocks + 1)))
        blow.strike.effect = _refusals(redis) - before - own_refusals


def _refusals(redis: Redis) -> int:
    errors: Any = redis.info("errorstats")
    return int(errors.get("errorstat_OOM", {}).get("count", 0))


def _flood(blow: Blow) -> None:
    """Use the pool's own login, within its rights, until it is revoked."""
    credential = Credential.load(blow.rig.stack.layout.pool(blow.fault.target), "pool")
    with closing(credential.connect()) as redis:
        while True:
            try:
                if blow.fault.do == "flood-keys":
                    redis.lpush(keyspace.outbox(credential.login), _FLOOD_VALUE)
                    blow.strike.effect += 1
                else:
                    redis.lpush(keyspace.outbox(credential.login), *_FLOOD_MESSAGES)
                    blow.strike.effect += len(_FLOOD_MESSAGES)
            except AuthenticationError:
                return
            except RedisError:
                pass
            if blow.is_over():
                return
            time.sleep(POLL_SECONDS / 5)


DEALERS: dict[Action, Callable[[Blow], None]] = {
    "kill": _stop,
    "terminate": _stop,
    "freeze": _freeze,
    "join": _join,
    "wipe": _wipe,
    "fill": _fill,
    "flood-messages": _flood,
    "flood-keys": _flood,
    "cut": _harm_link,
    "blackhole": _harm_link,
    "throttle": _harm_link,
    "duplicate": _harm_link,
    "corrupt": _harm_link,
}
