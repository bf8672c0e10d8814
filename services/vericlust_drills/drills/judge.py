"""The expectations of a drill, each decided from its record alone."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vericlust.wording import counted, duration, listed
from vericlust_common.protocol.events import Action
from vericlust_drills.drills import measures, proofs
from vericlust_drills.drills.expectation import Expectation
from vericlust_drills.drills.record import JobRecord, Record
from vericlust_drills.drills.scenario import ExpectedEvents

_BLAME = (Action.ATTEMPT_REJECTED, Action.POOL_QUARANTINED, Action.POOL_EJECTED)


def judge(record: Record) -> list[Expectation]:
    return [*invariants(record), *proofs.all_proofs(record), *_scenario_expectations(record)]


def invariants(record: Record) -> list[Expectation]:
    """What must hold whichever cheats and faults happened."""
    return [
        _none_lost(record),
        _none_twice(record),
        _none_wrong(record),
        _none_blamed(record),
        _none_died(record),
        *_nothing_left(record),
        *([_none_strayed(record)] if record.scenario.tapped else []),
    ]


def _unless(name: str, failures: Sequence[str], otherwise: str) -> Expectation:
    if not failures:
        return Expectation(name, True, otherwise)
    others = f"; and {len(failures) - 2:,} more" * (len(failures) > 2)
    return Expectation(name, False, "; ".join(failures[:2]) + others)


def _none_lost(record: Record) -> Expectation:
    failures = [
        f"job {each.number} {loss}" for each in record.jobs if (loss := _loss(record, each))
    ]
    if record.timed_out:
        limit = duration(record.scenario.time_limit)
        failures.insert(0, f"the time limit of {limit} passed (`time_limit` sets it)")
    elif (owed := sum(batch.count for batch in record.scenario.jobs)) > len(record.jobs):
        failures.insert(0, f"only {len(record.jobs):,} of {counted(owed, 'job')} were sent")
    tally = Counter(each.expected for each in record.jobs)
    endings = listed([f"{count:,} {state}" for state, count in tally.items()])
    return _unless("no job lost", failures, f"every job ended as it should: {endings}")


def _loss(record: Record, entry: JobRecord) -> str:
    if not entry.job:
        return f"was never acknowledged ({entry.trouble or 'no answer'})"
    if entry.job not in record.endings:
        return "never ended"
    ending = record.endings[entry.job][0]
    if ending.action != Action.of("job", entry.expected):
        return f"ended as {ending.action.removeprefix('job.')} ({ending.detail or 'unexpectedly'})"
    delivered = entry.accepted if entry.expected == "accepted" else entry.fetched
    if not delivered and entry.expected != "failed":
        return f"could not be fetched ({entry.trouble or 'no result'})"
    return ""


def _none_twice(record: Record) -> Expectation:
    accepted = record.by_action[Action.ATTEMPT_ACCEPTED]
    acceptances = Counter(each.job for each in accepted)
    # Each pool that worked on a sharded job has an attempt of its own. A simulation's jobs can be
    # so large that the owner shards them unasked.
    if record.scenario.sharded or record.fleet:
        by_pool = Counter((each.job, each.pool) for each in accepted)
        acceptances = Counter({job: times for (job, _), times in by_pool.items() if times > 1})
    failures = [
        f"job {record.numbers.get(job, job)} was finished {times} times"
        for job, endings in record.endings.items()
        if (times := max(len(endings), acceptances[job])) > 1
    ]
    entered = record.count(Action.JOB_SUBMITTED)
    if entered > len(record.jobs):
        failures.append(f"{counted(len(record.jobs), 'submission')} became {entered:,} jobs")
    if [event.number for event in record.events] != list(range(1, len(record.events) + 1)):
        failures.append("the history has a gap or a repeat, which could hide an ending")
    evidence = f"no second ending in an unbroken history of {counted(len(record.events), 'event')}"
    return _unless("no job finished twice", failures, evidence)


def _none_wrong(record: Record) -> Expectation:
    failures = [f"job {each.number}: {each.flaw}" for each in record.wrong_results()]
    released = counted(sum(each.accepted is not None for each in record.jobs), "released result")
    evidence = "had no wrong part" if record.fleet else "passed the drill's own check"
    return _unless("no wrong result", failures, f"{released} {evidence}")


def _none_blamed(record: Record) -> Expectation:
    honest = record.scenario.honest_pools
    failures = [
        f"{event.pool}: {event.action} ({event.detail})"
        for action in _BLAME
        for event in record.by_action[action]
        if event.pool in honest
    ]
    evidence = f"nothing was held against {listed(sorted(honest))}" if honest else "none is honest"
    return _unless("no honest pool blamed", failures, evidence)


def _none_died(record: Record) -> Expectation:
    failures = [f"{name}: {words[:300]}" for name, words in record.deaths.items()]
    return _unless("no service stopped by itself", failures, "each ran until it was told to stop")


def _nothing_left(record: Record) -> Iterator[Expectation]:
    """A simulation that was cut short still has work under way, so it is not asked."""
    name = "nothing left in Redis"
    if not record.fleet:
        yield _unless(name, record.litter, "only the event stream and the owner's claim stay")
    elif not (record.timed_out or record.deaths):
        yield _unless(name, record.litter, "no lease or slot is held")


def _scenario_expectations(record: Record) -> Iterator[Expectation]:
    expect = record.scenario.expect
    if record.scenario.tapped:
        yield _tap_worked(record)
    for expected in expect.events:
        yield _events(record, expected)
    if expect.rerun_within is not None:
        yield _rerun(record, expect.rerun_within)
    if expect.longest_task is not None:
        spans = [span for span in record.spans if span.stage == "task" and span.answered]
        longest = max((span.ended - span.began for span in spans), default=0.0)
        name = f"a task of at least {expect.longest_task:g} s was finished"
        yield Expectation(
            name, longest >= expect.longest_task, f"the longest took {duration(longest)}"
        )
    if expect.memory_growth is not None:
        yield _flat_memory(record, expect.memory_growth)


def _none_strayed(record: Record) -> Expectation:
    failures = [
        f"{pool} received {counted(count, 'value')} of job {each.number}"
        for each in record.jobs
        for pool, count in each.reached.items()
        if pool in each.forbidden
    ]
    watched = counted(sum(bool(each.forbidden) for each in record.jobs), "job")
    evidence = f"all that the pools received was searched for each value of {watched}"
    if record.fleet:
        evidence = f"each task of {watched} was followed to the pool that took it"
    return _unless("no rows reached a forbidden pool", failures, evidence)


def _tap_worked(record: Record) -> Expectation:
    """A search that misses the rows where they did go would prove nothing about the others."""
    watched = [each for each in record.jobs if each.forbidden]
    failures = [
        f"job {each.number} was accepted from {each.accepted.pool}, unseen"
        for each in watched
        if each.accepted and each.accepted.pool not in each.reached
    ]
    seen = sum(count for each in watched for count in each.reached.values())
    evidence = f"{counted(seen, 'value')} were seen arriving"
    return _unless(
        "rows were seen where they did go", failures or ["none was"] * (not seen), evidence
    )


def _events(record: Record, expected: ExpectedEvents) -> Expectation:
    least, most = expected.at_least, expected.at_most
    least = int(most is None) if least is None else least
    bounds = [f"at least {least}"] * (least > 0) + [f"at most {most}"] * (most is not None)
    amount = "no" if most == 0 else f"exactly {most}" if least == most else " and ".join(bounds)
    name = f"{amount} {expected.action}"
    name += f" of {expected.pool}" * bool(expected.pool)
    name += f" saying “{expected.detail}”" * bool(expected.detail)
    found = record.count(expected.action, expected.pool, expected.detail)
    held = least <= found and (most is None or found <= most)
    return Expectation(name, held, f"the history has {found:,}")


def _rerun(record: Record, limit: float) -> Expectation:
    name = f"interrupted work runs again within {limit:g} s"
    delays = measures.rerun_delays(record)
    if not delays or None in delays:
        return Expectation(
            name, False, "some never ran again" if delays else "none was interrupted"
        )
    worst = max(delay for delay in delays if delay is not None)
    return Expectation(name, worst <= limit, f"it took {duration(worst)} from the fault")


def _flat_memory(record: Record, limit: float) -> Expectation:
    growth = measures.memory_growth(record)
    failures = [
        f"{service} never lived long enough to tell"
        if megabytes is None
        else f"{service} grew by {megabytes:.1f} MB"
        for service, megabytes in growth.items()
        if megabytes is None or megabytes > limit
    ]
    most = max(filter(None, growth.values()), default=0.0)
    evidence = f"the most that any service grew is {most:.1f} MB"
    return _unless(f"flat memory, within {limit:g} MB", failures, evidence)
