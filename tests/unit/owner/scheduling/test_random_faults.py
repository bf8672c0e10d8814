"""Random stimuli in random order, and what must hold whatever they are."""

from contextlib import nullcontext

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import asdict

from tests.unit.owner.scheduling.support import (
    RIGHT,
    WRONG,
    World,
    batch,
    login_of,
    rounds,
    stream,
)
from vericlust_common.errors import MalformedError
from vericlust_common.protocol.keyspace import VERIFIER
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import ANYWHERE, JobState, Placement, Priority
from vericlust_owner.scheduling import decisions, stimuli

POOLS, HONEST = "abc", "a"
WORKERS = st.sampled_from([f"{pool}{number}" for pool in f"{POOLS}v" for number in (1, 2)])
PLANS = {
    "one": batch(),
    "several": batch(3, cache_keys="xyz"),
    "stream": stream(silence_seconds=1),
    "rounds": rounds(3, number=2),
}
DEEDS = [
    "take",
    "answer",
    "answer",
    "answer",
    "part",
    "cheat",
    "oversize",
    "drop",
    "fail",
    "freeze",
]
# Each allows the honest pool, so that every job can end.
PLACEMENTS = st.sampled_from(
    [ANYWHERE, ANYWHERE, Placement(("a",)), Placement(("a", "b")), Placement(None, ("b",))]
)
CLIENTS = st.sampled_from("xy")
INDEX = st.integers(0, 30)


class WatchedWorld(World):
    """Checks each decision as it is made. Its plans take their time, as on a thread."""

    def __init__(self):
        self.inactive, self.ended, self.sent, self.planning = set(), set(), {}, {}
        self.accepted_last, self.limits, self.terms, self.undecided = {}, {}, {}, {}
        super().__init__(POOLS, 2, stall_seconds=2, task_seconds=40, max_running=4)

    def planned(self, stimulus):
        assert stimulus.job not in self.planning
        self.planning[stimulus.job] = stimulus

    def carry_out(self, decision):
        match decision:
            case decisions.SendTask():
                assert decision.lease not in self.sent
                assert decision.job not in self.ended
                assert decision.login == VERIFIER or decision.pool not in self.inactive
                assert decision.login == VERIFIER or self.allows(decision.job, decision.pool)
                self.sent[decision.lease] = decision
            case decisions.CountWork(job, _, pool, accepted, wasted, undecided):
                assert min(accepted, wasted, undecided) >= 0
                self.undecided[job, pool] = undecided
            case decisions.QuarantinePool(pool):
                assert pool != HONEST
                self.inactive.add(pool)
            case decisions.SaveAttempt(_, attempt):
                assert (attempt.pool, attempt.state) != (HONEST, "rejected")
            case decisions.AdvancePlan(job, [*replies]):
                checks = [each.finding.accepted for each in replies if hasattr(each, "finding")]
                self.accepted_last[job] = bool(checks) and all(checks)
                finals = [each.task for each in replies if getattr(each, "final", False)]
                assert len(finals) == len(set(finals))
            case decisions.ClosePlan(job):
                self.planning.pop(job, None)
            case decisions.EndJob(job, state):
                assert job not in self.ended
                self.ended.add(job)
                if state == "accepted":
                    assert self.accepted_last[job]
                    assert decision.result == RIGHT.wire
                assert "the owner failed" not in decision.reason
        super().carry_out(decision)  # It raises for a lease that is closed twice.

    def allows(self, job, pool):
        client, *placements = self.limits[job]
        return all(each.allows(pool) for each in (*placements, self.terms.get(client, ANYWHERE)))

    def finish_planning(self):
        while self.planning:
            self.handle(self.planning.pop(next(iter(self.planning))))


class Faults(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.jobs = WatchedWorld(), {}

    @initialize(plans=st.lists(st.sampled_from(list(PLANS)), min_size=1, max_size=4))
    def start(self, plans):
        for plan in plans:
            self.submit(plan, 3, None, "x", ANYWHERE, Priority.NORMAL)
        self.world.finish_planning()

    @rule(
        plan=st.sampled_from(list(PLANS)),
        attempts=st.integers(1, 3),
        deadline=st.sampled_from([None, None, 20]),
        client=CLIENTS,
        placement=PLACEMENTS,
        priority=st.sampled_from(Priority),
    )
    def submit(self, plan, attempts, deadline, client, placement, priority):
        self.world.limits[f"job{len(self.jobs)}"] = client, placement
        options = {"max_attempts": attempts, "deadline": deadline, "priority": priority}
        job = self.world.submit(PLANS[plan], client=client, **options, **asdict(placement))
        self.jobs[job] = plan

    @rule(client=CLIENTS, placement=PLACEMENTS, max_running=st.sampled_from([None, 1, 2]))
    def set_terms(self, client, placement, max_running):
        self.world.terms[client] = placement
        self.world.set_terms(client, max_running=max_running, **asdict(placement))

    @rule(index=INDEX)
    def cancel(self, index):
        self.world.handle(stimuli.JobStopped(f"job{index}", JobState.CANCELLED, "cancelled"))

    @rule(worker=WORKERS, slots=st.integers(0, 3))
    def join(self, worker, slots):
        self.world.join(worker, slots)

    @rule(worker=WORKERS, says_so=st.booleans())
    def leave(self, worker, says_so):
        if worker in self.world.present:
            self.world.leave(worker) if says_so else self.world.present.pop(worker)

    @rule(pool=st.sampled_from(POOLS), state=st.sampled_from(["active", "quarantined", "ejected"]))
    def set_pool(self, pool, state):
        inactive = self.world.inactive
        inactive.discard(pool) if state == "active" else inactive.add(pool)
        self.world.set_pool(pool, state)

    @rule(seconds=st.integers(0, 3), ends=st.sampled_from([True, True, False]))
    def outage(self, seconds, ends):
        self.world.handle(stimuli.Paused())
        self.world.wait(seconds)
        if ends:
            self.world.handle(stimuli.Resumed())

    @rule(seconds=st.sampled_from([1, 4, 9, 20]))
    def wait(self, seconds):
        self.world.wait(seconds)

    @rule(index=INDEX, seconds=st.sampled_from([4, 7, 14]))
    def hang(self, index, seconds):
        """One task sends heartbeats and nothing else, while the others are done."""
        world = self.world
        world.finish_planning()
        if tasks := world.tasks:
            world.take(tasks.pop(index % len(tasks)))
            for task in tasks:
                if task.lease in world.open:
                    world.answer(task)
            world.wait(seconds)

    @rule(moves=st.lists(st.tuples(INDEX, st.sampled_from(DEEDS), st.booleans()), min_size=3))
    def work(self, moves):
        for index, deed, plans_catch_up in moves:
            if tasks := list(self.world.open.values()):
                self.act(tasks[index % len(tasks)], deed)
            if plans_catch_up:
                self.world.finish_planning()

    @rule(index=INDEX, deed=st.sampled_from(["take", "answer", "fail"]))
    def send_a_message_that_may_be_late(self, index, deed):
        if task := self.world.sent.get(str(index)):
            late = task.lease not in self.world.open
            with pytest.raises(MalformedError) if late else nullcontext():
                self.act(task, deed)

    def act(self, task, deed):
        world = self.world
        if deed in ("take", "freeze"):
            world.take(task)
            if deed == "freeze":
                world.silent.add(task.lease)
        elif deed == "fail":
            world.fail(task)
        elif deed == "drop":
            world.answer(task, None)
        elif task.login == VERIFIER:
            world.judge(task)
        elif task.pool == HONEST:
            world.answer(task, final=(deed, self.jobs[task.job]) != ("part", "stream"))
        else:
            payloads = {"cheat": WRONG, "oversize": Payload.of({}, labels=bytes(101))}
            world.answer(task, payloads.get(deed, RIGHT), final=deed != "part")

    @invariant()
    def an_inactive_pool_holds_no_task(self):
        assert not {task.pool for task in self.world.tasks} & self.world.inactive

    @invariant()
    def a_task_is_addressed_only_to_a_worker_of_its_own_login(self):
        assert all(login_of(t.worker) == t.login for t in self.world.open.values() if t.worker)

    @invariant()
    def a_pool_holds_only_tasks_that_it_may_have(self):
        assert all(self.world.allows(task.job, task.pool) for task in self.world.tasks)

    @invariant()
    def every_queued_job_can_say_why_and_no_pool_wants_fewer_slots_than_it_uses(self):
        scheduler = self.world.scheduler
        answers = filter(None, map(scheduler.why_waiting, self.jobs))
        places = [each.place for each in answers if each.place]
        assert len(places) == scheduler.waiting_jobs >= max(places, default=0)
        for pool, wanted in scheduler.slots_wanted().items():
            assert wanted >= scheduler.pool_load(pool).busy

    def teardown(self):
        """Once the faults stop, every job ends and every slot is free."""
        world = self.world
        world.handle(stimuli.Resumed())
        self.set_pool(HONEST, "active")
        world.join(f"{HONEST}1")
        for _ in range(100):
            while world.planning or world.open:
                world.finish_planning()
                if world.open:
                    self.act(next(iter(world.open.values())), "answer")
            if world.ended == set(self.jobs):
                break
            world.wait(1)
        assert world.ended == set(self.jobs)
        assert all(each.state != "running" for job in self.jobs for each in world.attempts(job))
        scheduler = world.scheduler
        assert (scheduler.waiting_jobs, scheduler.running_jobs) == (0, 0)
        assert {scheduler.client_load(client) for client in "xy"} == {(0, 0)}
        assert not any(scheduler.slots_wanted().values())
        assert not any(world.undecided.values())
        loads = [scheduler.verifier_load(), *map(scheduler.pool_load, POOLS)]
        assert [load.busy for load in loads] == [0] * len(loads)


TestNoOrderOfFaultsBreaksTheScheduler = Faults.TestCase
TestNoOrderOfFaultsBreaksTheScheduler.settings = settings(max_examples=150, stateful_step_count=40)
