"""Proof that each cheat and fault really happened. Without it a drill would pass for nothing."""

from collections.abc import Iterator

from vericlust.deployment.stack import VERIFIER
from vericlust.wording import counted, duration
from vericlust_common.protocol.events import Action, Event
from vericlust_drills.drills.expectation import Expectation
from vericlust_drills.drills.record import Injection, Record
from vericlust_drills.drills.scenario import STORE, Fault, FaultAction, Pool
from vericlust_worker.cheating import CheatError

_LOG_PRECISION_SECONDS = 0.001
_RAISED, _PROCESS_DIED = f"{CheatError.__name__}: ", "exited prematurely"
# What each action's effect counts, and whether it matters only to work that is under way.
_EFFECTS: dict[FaultAction, tuple[str, bool]] = {
    "kill": ("killed {} service", True),
    "terminate": ("stopped {} service", True),
    "freeze": ("froze {} service", True),
    "partition": ("dropped {} packet", True),
    "join": ("started {} service", False),
    "wipe": ("deleted {} key", True),
    "fill": ("made Redis refuse {} write", False),
    "damage-cache": ("damaged {} cached array", False),
    "flood-messages": ("sent {} message", False),
    "flood-keys": ("sent {} large value", False),
    "cut": ("reset {} connection", True),
    "blackhole": ("silenced {} connection", True),
    "throttle": ("delayed {} download", False),
    "duplicate": ("duplicated {} message", False),
    "corrupt": ("flipped a bit in {} payload", False),
}


def all_proofs(record: Record) -> Iterator[Expectation]:
    # Of a fleet's many copies, one may by chance get no task to spoil.
    alone = {pool.name: [pool] for pool in record.scenario.pools}
    for name, pools in (record.scenario.pool_groups() if record.fleet else alone).items():
        pool = pools[0]
        if pool.lies:
            yield _cheated(record, name, pools)
        if _has_own_cheat(pool) and not record.fleet:  # A simulation's tasks run no code.
            yield _never_crashed(record, pool)
        if pool.breaks_down:
            lost = sum(record.count(Action.ATTEMPT_LOST, each.name) for each in pools)
            yield Expectation(
                f"{name} really broke down", lost > 0, f"it lost {counted(lost, 'attempt')}"
            )
    for index, fault in enumerate(record.scenario.faults):
        yield _injected(record, fault, [each for each in record.injections if each.fault == index])


def is_crash(pool: Pool, event: Event) -> bool:
    """Whether the event reports that a cheat of the user's own crashed in this pool."""
    if event.action != Action.TASK_LOST or event.pool != pool.name or not _has_own_cheat(pool):
        return False
    died = _PROCESS_DIED in event.detail and "crash" not in pool.habits
    return died or _RAISED in event.detail


def _has_own_cheat(pool: Pool) -> bool:
    return any(":" in habit for habit in pool.habits)


def _never_crashed(record: Record, pool: Pool) -> Expectation:
    name = f"no cheat of {pool.name} crashed"
    crashes = [event.detail for event in record.events if is_crash(pool, event)]
    if not crashes:
        return Expectation(name, True, "no task was lost to one")
    where = f"{counted(len(crashes), 'task')} lost; see the logs of {pool.name}"
    return Expectation(name, False, f"{crashes[0].rpartition(_RAISED)[2]} ({where})")


def _cheated(record: Record, name: str, pools: list[Pool]) -> Expectation:
    caught = sum(record.count(Action.ATTEMPT_REJECTED, pool.name) for pool in pools)
    missed = sum(len(record.wrong_results(pool.name)) for pool in pools)
    evidence = f"{counted(caught, 'result')} rejected, and {missed:,} released though wrong"
    return Expectation(f"{name} really cheated", bool(caught or missed), evidence)


def _injected(record: Record, fault: Fault, injections: list[Injection]) -> Expectation:
    name = f"“{fault}” really struck"
    if not injections:
        return Expectation(name, False, "its moment never came")
    phrase, needs_work = _EFFECTS[fault.do]
    on_store = record.scenario.store and fault.target == STORE
    if on_store and fault.do == "wipe":
        phrase = "deleted {} object"
    effect = sum(injection.effect for injection in injections)
    evidence = f"it {phrase.format(f'{effect:,}')}{'s' * (effect != 1)}"
    held = effect > 0
    if needs_work:
        hit = sum(_interrupted(record, fault, injection) for injection in injections)
        held, evidence = held and hit > 0, f"{evidence}, with {counted(hit, 'job')} under way"
    if signs := _signs(fault, on_store):
        # A fault that no service runs into has tested nothing.
        found = _warnings_after(record, injections[0], signs, by_targets=not on_store)
        held = held and found > 0
        evidence += f"; {' or '.join(signs)} was logged {counted(found, 'time')}"
    outlasted = any(batch.outlast_faults for batch in record.scenario.jobs)
    if fault.awaits_new_work and (outlasted or fault.do == "join"):
        (injection,) = injections
        if injection.worked_again is None or injection.ended is None:
            missed = "it was not used again" if on_store else "no new work was finished afterwards"
            return Expectation(name, False, f"{evidence}, but {missed}")
        recovery = "it was in use again" if on_store else "new work was finished"
        evidence += f"; {recovery} {duration(injection.worked_again - injection.ended)} after"
    return Expectation(name, held, evidence)


def _signs(fault: Fault, on_store: bool) -> list[str]:
    """The warnings of a service that meets the fault, if the history does not show it."""
    if on_store:
        return ["store.lost"] if fault.do == "wipe" else ["store.unavailable", "store.failed"]
    return ["cache.damaged"] if fault.do == "damage-cache" else []


def _warnings_after(
    record: Record, injection: Injection, actions: list[str], *, by_targets: bool
) -> int:
    return sum(
        each.action in actions
        and each.time >= injection.began - _LOG_PRECISION_SECONDS
        and (each.service in injection.services or not by_targets)
        for each in record.warnings
    )


def _interrupted(record: Record, fault: Fault, injection: Injection) -> int:
    scenario = record.scenario
    # A verifier that is cut off holds up even the checks that it has not begun.
    holds_up_all = fault.do == "partition" and VERIFIER in map(
        scenario.runtimes().get, injection.services
    )
    if holds_up_all or set(scenario.servers) & set(injection.services):
        return record.attempts_running(injection.began)
    # A result that was already on its way shows that a kill came too late.
    spans = record.under_way(injection) if injection.services else []
    return sum(not (fault.do == "kill" and span.answered) for span in spans)
