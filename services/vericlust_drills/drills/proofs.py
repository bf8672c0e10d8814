"""Proof that each cheat and fault really happened. Without it a drill would pass for nothing."""

from collections.abc import Iterator

from vericlust.deployment.stack import OWNER, REDIS
from vericlust.wording import counted, duration
from vericlust_common.protocol.events import Action
from vericlust_drills.drills.expectation import Expectation
from vericlust_drills.drills.record import Injection, Record
from vericlust_drills.drills.scenario import Fault, FaultAction, Pool

# What each action's effect counts, and whether it matters only to work that is under way.
_EFFECTS: dict[FaultAction, tuple[str, bool]] = {
    "kill": ("killed {} service", True),
    "terminate": ("stopped {} service", True),
    "freeze": ("froze {} service", True),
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
    for pool in record.scenario.pools:
        if pool.lies:
            yield _cheated(record, pool)
        if pool.breaks_down:
            lost = record.count(Action.ATTEMPT_LOST, pool.name)
            yield Expectation(
                f"{pool.name} really broke down", lost > 0, f"it lost {counted(lost, 'attempt')}"
            )
    for index, fault in enumerate(record.scenario.faults):
        yield _injected(record, fault, [each for each in record.injections if each.fault == index])


def _cheated(record: Record, pool: Pool) -> Expectation:
    caught, missed = (
        record.count(Action.ATTEMPT_REJECTED, pool.name),
        record.wrong_results(pool.name),
    )
    evidence = f"{counted(caught, 'result')} rejected, and {len(missed):,} released though wrong"
    return Expectation(f"{pool.name} really cheated", bool(caught or missed), evidence)


def _injected(record: Record, fault: Fault, injections: list[Injection]) -> Expectation:
    name = f"“{fault}” really struck"
    if not injections:
        return Expectation(name, False, "its moment never came")
    phrase, needs_work = _EFFECTS[fault.do]
    effect = sum(injection.effect for injection in injections)
    evidence = f"it {phrase.format(f'{effect:,}')}{'s' * (effect != 1)}"
    held = effect > 0
    if needs_work:
        hit = sum(_interrupted(record, fault, injection) for injection in injections)
        held, evidence = held and hit > 0, f"{evidence}, with {counted(hit, 'job')} under way"
    outlasted = any(batch.outlast_faults for batch in record.scenario.jobs)
    if fault.awaits_new_work and (outlasted or fault.do == "join"):
        (injection,) = injections
        if injection.worked_again is None or injection.ended is None:
            return Expectation(name, False, f"{evidence}, but no new work was finished afterwards")
        evidence += (
            f"; new work was finished {duration(injection.worked_again - injection.ended)} after"
        )
    return Expectation(name, held, evidence)


def _interrupted(record: Record, fault: Fault, injection: Injection) -> int:
    if {OWNER, REDIS} & set(injection.services):
        return record.attempts_running(injection.began)
    # A result that was already on its way shows that a kill came too late.
    spans = record.under_way(injection) if injection.services else []
    return sum(not (fault.do == "kill" and span.answered) for span in spans)
