"""Proof that each cheat and fault really happened. Without it a drill would pass for nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from vericlust.deployment.stack import OWNER, REDIS
from vericlust.wording import counted, duration
from vericlust_drills.drills.record import Record, Strike
from vericlust_drills.drills.scenario import Action, Fault, Pool

# What each action's effect counts, and whether it matters only to work that is under way.
_EFFECTS: dict[Action, tuple[str, bool]] = {
    "kill": ("killed {} service", True),
    "terminate": ("stopped {} service", True),
    "freeze": ("froze {} service", True),
    "join": ("started {} service", False),
    "wipe": ("deleted {} key", True),
    "fill": ("made Redis refuse {} write", False),
    "flood-messages": ("sent {} message", False),
    "flood-keys": ("sent {} large value", False),
    "cut": ("reset {} connection", True),
    "blackhole": ("silenced {} connection", True),
    "throttle": ("delayed {} download", False),
    "duplicate": ("duplicated {} message", False),
    "corrupt": ("flipped a bit in {} payload", False),
}


class Proof(NamedTuple):
    name: str
    held: bool
    evidence: str


def all_proofs(record: Record) -> Iterator[Proof]:
    for pool in record.scenario.pools:
        if pool.lies:
            yield _cheated(record, pool)
        if pool.breaks_down:
            lost = record.count("attempt.lost", pool.name)
            yield Proof(
                f"{pool.name} really broke down", lost > 0, f"it lost {counted(lost, 'attempt')}"
            )
    for index, fault in enumerate(record.scenario.faults):
        yield _struck(record, fault, [each for each in record.strikes if each.fault == index])


def _cheated(record: Record, pool: Pool) -> Proof:
    caught, missed = record.count("attempt.rejected", pool.name), record.wrong_results(pool.name)
    evidence = f"{counted(caught, 'result')} rejected, and {len(missed):,} released though wrong"
    return Proof(f"{pool.name} really cheated", bool(caught or missed), evidence)


def _struck(record: Record, fault: Fault, strikes: list[Strike]) -> Proof:
    name = f"“{fault}” really struck"
    if not strikes:
        return Proof(name, False, "its moment never came")
    phrase, needs_work = _EFFECTS[fault.do]
    effect = sum(strike.effect for strike in strikes)
    evidence = f"it {phrase.format(f'{effect:,}')}{'s' * (effect != 1)}"
    held = effect > 0
    if needs_work:
        hit = sum(_interrupted(record, fault, strike) for strike in strikes)
        held, evidence = held and hit > 0, f"{evidence}, with {counted(hit, 'job')} under way"
    outlasted = any(batch.outlast_faults for batch in record.scenario.jobs)
    if fault.awaits_new_work and (outlasted or fault.do == "join"):
        (strike,) = strikes
        if strike.worked_again is None or strike.ended is None:
            return Proof(name, False, f"{evidence}, but no new work was finished afterwards")
        evidence += f"; new work was finished {duration(strike.worked_again - strike.ended)} after"
    return Proof(name, held, evidence)


def _interrupted(record: Record, fault: Fault, strike: Strike) -> int:
    if {OWNER, REDIS} & set(strike.services):
        return record.attempts_running(strike.began)
    # An answer that was already on its way shows that a kill came too late.
    spans = record.under_way(strike) if strike.services else []
    return sum(not (fault.do == "kill" and span.answered) for span in spans)
