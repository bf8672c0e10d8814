"""The owner: its real scheduler, with models of the executor and the ledger around it."""

from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any

from vericlust_common.errors import MalformedError
from vericlust_common.plans import Checkpoint
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.payloads import WirePayload
from vericlust_common.protocol.records import PoolState
from vericlust_drills.simulation.costs import Overheads
from vericlust_drills.simulation.model import plans
from vericlust_drills.simulation.model.broker import Broker, Link
from vericlust_drills.simulation.model.clock import Clock
from vericlust_drills.simulation.model.history import History
from vericlust_drills.simulation.model.jobs import Honesty, Job
from vericlust_drills.simulation.model.loop import Loop
from vericlust_drills.simulation.model.tally import Tally
from vericlust_drills.simulation.scenario import Simulation
from vericlust_owner.scheduling import Scheduler, decisions, stimuli

KIND = "kmeans"
TICK_SECONDS = 0.2
RECOVERY_SECONDS = 0.5
"""The real owner looks this often whether Redis is back."""
_RELEASED = {each: WirePayload(bytes([each]), {}) for each in Honesty}


class SchedulerCrashedError(Exception):
    """The scheduler raised an error, which would stop a real owner."""


class Owner:
    """Feeds the scheduler, carries out its decisions, and charges the loop for each."""

    def __init__(
        self,
        scenario: Simulation,
        costs: Overheads,
        clock: Clock,
        broker: Broker,
        link: Link,
        history: History,
        tally: Tally,
    ) -> None:
        self.loop = Loop(clock, broker)
        self.alive = True
        self.on_ending: Callable[[Job, decisions.EndJob, Honesty], None]
        self._policy = scenario.owner.policy()
        self._costs, self._clock, self._broker, self._link = costs, clock, broker, link
        self._history, self._tally = history, tally
        self._lease_ids = map(str, count(1))
        # What the ledger would hold.
        self._jobs: dict[str, Job] = {}
        self._pools = {pool.name: PoolState.ACTIVE for pool in scenario.pools}
        # What a kill loses.
        self._plans: dict[str, plans.Plan] = {}
        self._unsent: dict[str, decisions.SendTask] = {}
        self._pending: deque[tuple[stimuli.Stimulus, plans.Plan | None]] = deque()
        self._paused, self._well_from = False, 0.0
        self._actions: dict[type, Callable[[Any], object]] = {
            Event: history.add,
            decisions.SendTask: self._send,
            decisions.CloseLease: self._close,
            decisions.PrepareJob: self._prepare,
            decisions.StartPlan: self._start_plan,
            decisions.AdvancePlan: self._advance_plan,
            decisions.ClosePlan: lambda closing: self._plans.pop(closing.job),
            decisions.SaveAttempt: self._save_attempt,
            decisions.QuarantinePool: self._quarantine,
            decisions.CountWork: tally.count_work,
            decisions.EndJob: self._end_job,
            decisions.SaveJobState: id,  # Nothing reads these two back.
            decisions.CountAttempt: id,
        }
        self._load(paused=False)
        clock.after(TICK_SECONDS, self._keep_ticking)

    # What it reads in the outboxes

    def submit(self, job: Job) -> None:
        small, costs = job.shape.small, self._costs
        self.loop.now += costs.owner_small_job if small else costs.owner_job
        job.entry.job, job.submitted, job.prepared = job.id, self.loop.now, small
        self._jobs[job.id] = job
        self._record(Action.JOB_SUBMITTED, job=job.id, detail=KIND)
        self._add(job)

    def hear(self, received: stimuli.MessageReceived) -> None:
        self.loop.now += self._costs.owner_message
        self.handle(received)

    def take_result(self, received: stimuli.ResultReceived) -> None:
        self.loop.now += self._costs.owner_task / 2
        self.handle(received)

    def readmit(self, pool: str) -> None:
        self._pools[pool] = PoolState.ACTIVE
        self._record(Action.POOL_READMITTED, pool=pool)
        self.handle(stimuli.PoolChanged(pool, PoolState.ACTIVE))

    # What faults do to it

    def kill(self) -> None:
        self.alive = self.loop.running = False
        for table in (self._plans, self._unsent, self.loop.calls):
            table.clear()
        self._tally.waste_undecided_work()

    def restart(self) -> None:
        """The tasks that its predecessor sent, and what came back, mean nothing to it."""
        self._broker.wipe()
        self.alive = True
        self.loop.calls.appendleft((self._load, True))

    def notice_redis(self, *, disturbed: bool = False) -> None:
        """Redis or the link to it has changed. A failure shows at once, and a recovery later."""
        self.loop.connected = self._broker.up and not self._link.cut
        if self.alive and (disturbed or not self._redis_well):
            self.loop.call(self._pause)
        self.loop.wake()

    def handle(self, stimulus: Any, plan: plans.Plan | None = None) -> None:
        """Act on a stimulus, and on all that follows from it at once."""
        actions, pending = self._actions, self._pending
        while True:
            if plan is None or self._plans.get(stimulus.job) is plan:
                try:
                    decided = self.scheduler.handle(stimulus)
                except MalformedError:
                    decided = []  # The message is stale.
                except Exception as error:
                    raise SchedulerCrashedError(f"{type(error).__name__}: {error}") from error
                for decision in decided:
                    actions[type(decision)](decision)
            if not pending:
                return
            stimulus, plan = pending.popleft()

    @property
    def _redis_well(self) -> bool:
        return self.loop.connected and self._broker.writable

    def _load(self, paused: bool) -> None:
        loop = self.loop
        self.scheduler = Scheduler(self._policy, lambda: loop.now, self._lease_ids.__next__)
        self._context = plans.Context(self.scheduler.slots_for, lambda: loop.now)
        if paused:
            self._pause()
        for pool, state in self._pools.items():
            self.handle(stimuli.PoolChanged(pool, state))
        for job in list(self._jobs.values()):
            self._add(job)

    def _add(self, job: Job) -> None:
        added = stimuli.JobAdded(
            job=job.id,
            kind=KIND,
            submitted=job.submitted,
            options=job.shape.batch.options,
            prepared=job.prepared,
            attempts=list(job.attempts.values()),
        )
        self.handle(added)

    def _pause(self, _: object = None) -> None:
        self._paused = True
        self.handle(stimuli.Paused())

    def _keep_ticking(self, _: object) -> None:
        self._clock.after(TICK_SECONDS, self._keep_ticking)
        if self.loop.running:
            self.loop.call(self._tick)

    def _tick(self, _: object) -> None:
        if not self._redis_well:
            self._well_from = self.loop.now + RECOVERY_SECONDS
        elif self._paused and self.loop.now >= self._well_from:
            self._paused = False
            while self._unsent:
                self._broker.push(self._unsent.pop(next(iter(self._unsent))), 1)
            self.handle(stimuli.Resumed())
        unclaimed = self.scheduler.unclaimed_leases()
        self.handle(stimuli.Tick(self._broker.still_queued(unclaimed)))

    def _record(self, action: Action, **fields: Any) -> None:
        self._history.add(Event(time=self.loop.now, action=action, **fields))

    # Decisions

    def _send(self, task: decisions.SendTask) -> None:
        self.loop.now += self._costs.owner_task / 2
        if self._paused:
            self._unsent[task.lease] = task
        else:
            self._broker.push(task, self._link.deliveries())

    def _close(self, closing: decisions.CloseLease) -> None:
        self._unsent.pop(closing.lease, None)
        self._broker.close(closing.lease)

    def _prepare(self, decision: decisions.PrepareJob) -> None:
        """A drill's job brings its own start, so there is nothing to choose."""
        self._jobs[decision.job].prepared = True
        self._record(Action.JOB_PREPARING, job=decision.job)
        self._pending.append((stimuli.JobPrepared(decision.job), None))

    def _start_plan(self, decision: decisions.StartPlan) -> None:
        plan = self._plans[decision.job] = plans.plan(self._jobs[decision.job], self._context)
        self._take_step(decision.job, plan, None)

    def _advance_plan(self, decision: decisions.AdvancePlan) -> None:
        self._take_step(decision.job, self._plans[decision.job], decision.reply)

    def _take_step(self, job: str, plan: plans.Plan, reply: decisions.Reply) -> None:
        try:
            step = plan.send(reply)
            while step == 0:
                step = next(plan)
        except StopIteration as end:
            self._pending.append((stimuli.PlanFinished(job, _RELEASED[end.value]), plan))
            return
        if isinstance(step, int | float):
            ahead = self.loop.now - self._clock.now
            self._clock.after(ahead + step, self._after_own_work, (job, plan))
            return
        if isinstance(step, Checkpoint):
            self._save_checkpoint(self._jobs[job], step.state)
        self._pending.append((stimuli.StepPlanned(job, step), plan))

    def _after_own_work(self, work: tuple[str, plans.Plan]) -> None:
        self.loop.call(self._resume_plan, work)

    def _resume_plan(self, work: tuple[str, plans.Plan]) -> None:
        job, plan = work
        if self._plans.get(job) is plan:
            self._take_step(job, plan, None)
            self.handle(*self._pending.pop())

    def _save_checkpoint(self, job: Job, reached: Any) -> None:
        self.loop.now += self._costs.owner_task / 2
        job.checkpoint = reached
        self._record(Action.JOB_PROGRESS, job=job.id, iteration=reached.passes)

    def _save_attempt(self, saving: decisions.SaveAttempt) -> None:
        self._jobs[saving.job].attempts[saving.attempt.number] = saving.attempt

    def _quarantine(self, decision: decisions.QuarantinePool) -> None:
        self._pools[decision.pool] = PoolState.QUARANTINED
        self._tally.note_quarantine(decision.pool, self.loop.now)

    def _end_job(self, end: decisions.EndJob) -> None:
        honesty = Honesty(end.result.params[0]) if end.result else Honesty.HONEST
        self.on_ending(self._jobs.pop(end.job), end, honesty)
