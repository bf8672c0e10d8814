"""A worker or a verifier: it takes tasks, spends their time, and sends what the real one sends."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from vericlust_common.plans import CheckOutput
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.messages import (
    Heartbeat,
    Presence,
    TaskFailure,
    TaskResult,
    WorkerLeaving,
)
from vericlust_common.protocol.payloads import INLINE_BLOB_BYTES, WirePayload
from vericlust_common.protocol.verdicts import Verdict
from vericlust_common.protocol.versions import OLDEST_WORKER
from vericlust_drills.simulation.costs import Overheads
from vericlust_drills.simulation.model.broker import Broker, Link, Message
from vericlust_drills.simulation.model.clock import Clock, Signal
from vericlust_drills.simulation.model.conduct import HONEST, Treatment, choose_treatment
from vericlust_drills.simulation.model.jobs import Honesty, Reached, Work
from vericlust_drills.simulation.model.owner import KIND, Owner
from vericlust_drills.simulation.model.tally import Tally
from vericlust_drills.simulation.scenario import Hardware, SimulatedPool
from vericlust_owner.scheduling.decisions import SendTask
from vericlust_owner.scheduling.stimuli import MessageReceived, ResultReceived

# The real runtime's timers.
PRESENCE_SECONDS, FIRST_HEARTBEAT_SECONDS, REAPING_SECONDS = 1.0, 0.03, 0.25
REPORT_SECONDS, DRAINING_REPORT_SECONDS, REPORT_SECONDS_PER_VALUE = 1.0, 0.1, 4e-8
RETRY_SECONDS, THROTTLE_SECONDS = 0.5, 1.0
_NO_ARRAYS = WirePayload(b"", {})


def _checked(accepted: bool, statement: str) -> tuple[Verdict, CheckOutput]:
    finding = Finding(accepted=accepted, check="simulated", statement=statement)
    verdict = Verdict(job="", attempt=0, pool="", finding=finding, checked={}, claim_sha256="")
    return verdict, CheckOutput(finding)


_ACCEPTED, _REJECTED = _checked(True, "The check passed."), _checked(False, "The check failed.")


@dataclass(frozen=True, kw_only=True)
class Site:
    """What the machines of one pool, or all verifiers, have in common."""

    pool: SimulatedPool | None
    hardware: Hardware
    link: Link
    rng: Random
    heartbeat_seconds: float
    costs: Overheads
    clock: Clock
    broker: Broker
    owner: Owner
    tally: Tally


class _Thread:
    """Something that a machine does until it is `over`. Its timers then come to nothing."""

    __slots__ = ("over",)

    def __init__(self) -> None:
        self.over = False


class _Task(_Thread):
    __slots__ = ("began", "done", "lease", "next_part", "parts", "since", "treatment", "work")

    def __init__(self, lease: str, work: Work, treatment: Treatment, now: float) -> None:
        self.over = False
        self.lease, self.work, self.treatment = lease, work, treatment
        self.began = self.since = now
        self.done = self.next_part = work.passes.start
        self.parts = 0


_Step = Callable[[Any], None]


class Machine:
    """One worker or verifier, through any number of starts and stops."""

    def __init__(self, name: str, site: Site) -> None:
        self.name, self.site = name, site
        self.running = self.draining = False
        self.stopped = Signal(site.clock)
        """For its present life."""
        self._clock, self._broker, self._owner = site.clock, site.broker, site.owner
        pool = site.pool
        self._login = keyspace.login("pool", pool.name) if pool else keyspace.VERIFIER
        self._role = "workers" if pool else "verifiers"
        self._life, self._lives, self._heartbeats = _Thread(), 0, 0
        self._tasks: list[_Task] = []
        self._ready = False
        self._warm_slots = 0
        self._cache: set[str] = set()
        self._paid_until = self._link_busy_until = self._frozen_seconds = 0.0
        self._frozen_at: float | None = None
        self._held: list[tuple[float, _Step, _Thread]] = []

    # What operators and faults do to it

    def start(self, *, at_once: bool = False) -> None:
        """It is paid for from now, and works once it has started up."""
        if self.running:
            return
        self.running, self._life, self.stopped = True, _Thread(), Signal(self._clock)
        self._lives, self._paid_until = self._lives + 1, self._clock.now
        self._presence = self._say_slots(self.site.hardware.slots)
        if at_once:
            self._ready = True
            self._owner.handle(self._presence[1])
            self._look()
        startup = self.site.hardware.startup
        delay = self.site.costs.startup if startup is None else startup
        # Machines that start together still announce themselves at different moments.
        self._after(self.site.rng.random() if at_once else delay, self._announce, self._life)

    def kill(self, _: object = None) -> None:
        if not self.running:
            return
        self.settle_bill()
        for task in list(self._tasks):
            self._drop(task)
        self.running = self.draining = self._ready = False
        self._life.over, self._warm_slots, self._frozen_at, self._held = True, 0, None, []
        self.stopped.set()

    def drain(self, grace: float) -> None:
        """Take no more tasks, and hand back those that outlast the grace."""
        if not self._ready:
            self.kill()
        elif not self.draining:
            self.draining = True
            self._after(0, self._begin_draining, self._life)
            self._after(grace, self._leave, self._life)

    def freeze(self) -> None:
        if self._frozen_at is None:
            self._frozen_at = self._clock.now

    def thaw(self) -> None:
        if self._frozen_at is not None:
            self._frozen_seconds += self._clock.now - self._frozen_at
            held, self._held, self._frozen_at = self._held, [], None
            for seconds, step, thread in held:
                self._after(seconds, step, thread)

    def lose_disk(self) -> None:
        self._cache.clear()

    def settle_bill(self) -> None:
        if self.running:
            hardware, tally = self.site.hardware, self.site.tally
            seconds = hardware.slots * (self._clock.now - self._paid_until)
            tally.paid[self._role] += seconds
            tally.bill += hardware.price * seconds / 3600
            self._paid_until = self._clock.now

    # Its main process

    def _announce(self, life: _Thread) -> None:
        if self.draining:
            return
        self._ready = True
        self._after(PRESENCE_SECONDS, self._announce, life)
        if self._owner.loop.running:
            self._post(self._presence)
        if len(self._tasks) < self.site.hardware.slots:
            self._look()

    def _say_slots(self, slots: int) -> Message:
        presence = Presence(
            worker=self.name,
            slots=slots,
            kinds=frozenset([KIND]),
            version=OLDEST_WORKER,
            process=str(self._lives),
        )
        return self._owner.hear, MessageReceived(self._login, presence)

    def _begin_draining(self, life: _Thread) -> None:
        self._post(self._say_slots(0))
        if not self._tasks:
            self._leave(life)

    def _leave(self, life: _Thread) -> None:
        self._tell(WorkerLeaving(worker=self.name))
        self.kill()

    def _look(self) -> None:
        """Take tasks for its free slots, and wait for one if there is none."""
        waiting = self._broker.waiting[self._login]
        if self._ready and not self.draining and self._frozen_at is None and self._connected:
            while len(self._tasks) < self.site.hardware.slots:
                if (task := self._broker.pop(self._login, self.name)) is None:
                    waiting[self.name] = self._look
                    return
                self._begin(task)
        waiting.pop(self.name, None)

    # A slot's process

    def _begin(self, sent: SendTask) -> None:
        site, pool, now = self.site, self.site.pool, self._clock.now
        work: Work = sent.payload  # type: ignore[assignment]
        shape, treatment = work.job.shape, HONEST
        if pool and pool.cheats:
            treatment = choose_treatment(pool, shape, site.rng)
            if treatment.honesty:
                site.tally.note_cheat(pool.name, now)
        if pool and work.job.entry.forbidden:
            work.job.entry.reached[pool.name] = shape.rows.size
        self._tasks.append(task := _Task(sent.lease, work, treatment, now))
        # The owner's time runs ahead of the clock while it sends a task.
        delay = site.costs.task_delay + max(0.0, self._owner.loop.now - now)
        task.since, seconds = now + delay, delay + treatment.pause
        if treatment.crashes:
            self._after(delay + REAPING_SECONDS / 2, self._crash, task)
            return
        if self._warm_slots:
            self._warm_slots -= 1
        else:
            seconds += site.costs.warm_up
        seconds += self._download(work) + self._compute(task)
        if seconds > delay + FIRST_HEARTBEAT_SECONDS:
            self._after(delay + FIRST_HEARTBEAT_SECONDS, self._beat, task)
        if seconds < math.inf:
            self._after(seconds, self._upload, task)

    def _download(self, work: Work) -> float:
        size = work.other_bytes if work.other_bytes > INLINE_BLOB_BYTES else 0
        if work.cache_key not in self._cache and work.shard_bytes > INLINE_BLOB_BYTES:
            size += work.shard_bytes
            if work.cache_key:
                self._cache.add(work.cache_key)
        if not size:
            return 0.0
        link = self.site.link
        return self._transfer(size) + THROTTLE_SECONDS * bool(
            link.harms and link.suffers("throttle")
        )

    def _compute(self, task: _Task) -> float:
        """Choose the passes of the task's next part, and return their time."""
        work, treatment = task.work, task.treatment
        seconds = work.seconds * treatment.effort / self.site.hardware.speed
        passes = work.passes.stop - task.done
        # Only an honest run reports as it goes.
        if passes > 1 and seconds and self.site.pool and not treatment.honesty:
            interval = max(REPORT_SECONDS, REPORT_SECONDS_PER_VALUE * work.job.shape.rows.size)
            if work.passes.start:
                interval = REPORT_SECONDS / 2
            if self.draining:
                interval = DRAINING_REPORT_SECONDS
            passes = min(passes, math.ceil(interval / seconds))
        task.next_part = task.done + passes
        return passes * seconds

    def _upload(self, task: _Task) -> None:
        work = task.work
        if task.next_part == work.passes.stop and work.result_bytes > INLINE_BLOB_BYTES:
            self._after(self._transfer(work.result_bytes), self._report, task)
        else:
            self._report(task)

    def _report(self, task: _Task) -> None:
        now, final = self._clock.now, task.next_part == task.work.passes.stop
        result = TaskResult(
            lease=task.lease,
            worker=self.name,
            payload=_NO_ARRAYS,
            seconds=max(0.0, now - task.since),
            part=task.parts,
            final=final,
        )
        reached: Any = Reached(task.next_part, task.treatment.honesty)
        checked = None
        if not self.site.pool:
            checked = _REJECTED if task.work.honesty is Honesty.CAUGHT else _ACCEPTED
        received = ResultReceived(self._login, result, reached, checked)
        if not self._post((self._owner.take_result, received)):
            self._after(RETRY_SECONDS, self._report, task)
        elif final:
            self._warm_slots += 1
            self._free_slot(task)
        else:
            task.done, task.parts, task.since = task.next_part, task.parts + 1, now
            self._after(self._compute(task), self._upload, task)

    def _beat(self, task: _Task) -> None:
        if not (self._connected and self._broker.writable):
            self._after(RETRY_SECONDS, self._beat, task)
            return
        if self._owner.loop.running:
            self._heartbeats += 1
            self._tell(Heartbeat(lease=task.lease, worker=self.name, count=self._heartbeats))
        if task.lease in self._broker.leases:
            self._after(self.site.heartbeat_seconds, self._beat, task)
        else:
            self._free_slot(task)  # The task was withdrawn, so its process ends itself.

    def _crash(self, task: _Task) -> None:
        self._warm_slots = max(0, self._warm_slots - 1)
        error = "Worker exited prematurely: signal 9 (SIGKILL)"
        self._tell(TaskFailure(lease=task.lease, worker=self.name, error=error))
        self._free_slot(task)

    def _free_slot(self, task: _Task) -> None:
        self._drop(task)
        if self.draining and not self._tasks:
            self._leave(self._life)
        else:
            self._look()

    def _drop(self, task: _Task) -> None:
        task.over = True
        self._tasks.remove(task)
        self.site.tally.busy[self._role] += self._clock.now - task.began

    # Its connection

    @property
    def _connected(self) -> bool:
        return self._broker.up and not self.site.link.cut

    def _tell(self, message: Heartbeat | TaskFailure | WorkerLeaving) -> None:
        self._post((self._owner.hear, MessageReceived(self._login, message)))

    def _post(self, message: Message) -> bool:
        """Return whether Redis took it."""
        broker, link = self._broker, self.site.link
        if link.cut or not broker.up:
            return False
        if not broker.writable:
            broker.refusals += 1
            return False
        for _ in range(link.deliveries()):
            broker.post(self._login, message)
        return True

    def _transfer(self, size: int) -> float:
        now, seconds = self._clock.now, self._broker.carry(size)
        if bandwidth := self.site.hardware.bandwidth:
            self._link_busy_until = max(now, self._link_busy_until) + size / (bandwidth * 1e6)
            seconds = max(seconds, self._link_busy_until - now)
        return seconds + self.site.costs.transfer_delay

    # Its timers, which stand still while it is frozen

    def _after(self, seconds: float, step: _Step, thread: _Thread) -> None:
        self._clock.after(seconds, self._fire, (step, thread, self._frozen_seconds))

    def _fire(self, timer: tuple[_Step, _Thread, float]) -> None:
        step, thread, frozen_before = timer
        if thread.over:
            return
        if self._frozen_at is not None:
            self._held.append((self._clock.now - self._frozen_at, step, thread))
        elif frozen_before < self._frozen_seconds:
            self._after(self._frozen_seconds - frozen_before, step, thread)
        else:
            step(thread)
