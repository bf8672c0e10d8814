"""A scheduler on a virtual clock, with pools and verifiers that do what a test tells them."""

from collections import Counter, deque
from itertools import count

from vericlust_common.errors import MalformedError
from vericlust_common.plans import Check, CheckOutput, Checkpoint, Done, Receive, Reject, Send
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.keyspace import VERIFIER
from vericlust_common.protocol.messages import (
    Heartbeat,
    Presence,
    TaskFailure,
    TaskResult,
    WorkerLeaving,
)
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import ClientTerms, JobOptions, PoolState
from vericlust_common.protocol.verdicts import Verdict
from vericlust_owner.scheduling import Policy, Scheduler, decisions, stimuli

RIGHT, WRONG = Payload(b"right"), Payload(b"wrong")


def batch(size=1, **options):
    """A plan: so many tasks, then a check of each result."""

    def plan(checkpoint):
        outputs = yield Send([Payload(b"%d" % each) for each in range(size)], 100, **options)
        yield Check([output.payload for output in outputs])
        return Done(outputs[0].payload)

    return plan


def stream(**options):
    """A plan: one task, whose parts are checked and counted in a checkpoint as they come."""

    def plan(checkpoint):
        parts = int(checkpoint.params) if checkpoint else 0
        outputs = yield Send([Payload(b"%d" % parts)], 100, streams=True, **options)
        while True:
            yield Check([output.payload for output in outputs], in_receipt=outputs[-1].final)
            if outputs[-1].final:
                return Done(outputs[-1].payload)
            parts += len(outputs)
            yield Checkpoint(Payload(b"%d" % parts))
            outputs = yield Receive()

    return plan


def rounds(shards, number=1):
    """A plan: rounds of shards on any pool. A wrong shard rejects its pool, and is done again."""

    def plan(checkpoint):
        for _ in range(number):
            left = [str(each) for each in range(shards)]
            while left:
                tasks = [Payload(each.encode()) for each in left]
                outputs = yield Send(tasks, 100, spread=True, cache_keys=left)
                checks = yield Check([output.payload for output in outputs], cache_keys=left)
                pairs = zip(outputs, checks, strict=True)
                wrong = [output for output, check in pairs if not check.finding.accepted]
                for output in wrong:
                    yield Reject(output.attempt, "a shard is wrong")
                left = [left[output.task] for output in wrong]
        return Done(outputs[0].payload)

    return plan


class World:
    """Plays the executor and everyone outside the owner. A task is its `SendTask` decision."""

    def __init__(self, pools="a", slots=1, **policy):
        """Each pool starts with one worker, such as `a1`, and there is a verifier `v1`."""
        self.now, self.log = 0.0, []
        self.scheduler = Scheduler(Policy(**policy), lambda: self.now, map(str, count()).__next__)
        self.open = {}
        self.taken = {}
        """The worker that has taken each lease from its queue."""
        self.silent = set()
        """Leases without heartbeats."""
        self.present = {}
        self.checkpoints = {}
        self._plans, self._running = {}, {}
        self._parts, self._beats = Counter(), count()
        self.join("v1")
        for pool in pools:
            self.join(f"{pool}1", slots)

    # The operator and the client

    def submit(self, plan=None, prepared=True, attempts=(), client="", kind="toy", **options):
        job = f"job{len(self._plans)}"
        self._plans[job] = plan or batch()
        added = stimuli.JobAdded(
            job=job,
            kind=kind,
            submitted=self.now,
            options=JobOptions(**options),
            client=client,
            prepared=prepared,
            attempts=attempts,
        )
        self.handle(added)
        return job

    def set_terms(self, client, **terms):
        self.handle(stimuli.ClientChanged(client, ClientTerms(**terms)))

    def set_pool(self, pool, state):
        self.handle(stimuli.PoolChanged(pool, PoolState(state)))

    # Workers and verifiers. The first letter of a name is its pool, and `v` is for verifiers.

    def join(self, worker, slots=1, kinds=("toy",), version="1.0", process=""):
        self.present[worker] = Presence(
            worker=worker, slots=slots, kinds=frozenset(kinds), version=version, process=process
        )
        self.say(self.present[worker])

    def leave(self, worker):
        del self.present[worker]
        self.say(WorkerLeaving(worker=worker))

    def say(self, message):
        self.handle(stimuli.MessageReceived(login_of(message.worker), message))

    def take(self, task, worker=None):
        """Start the task or, if it has started, send a heartbeat."""
        self.say(Heartbeat(**self._about(task, worker), count=next(self._beats)))

    def fail(self, task, error="it crashed"):
        self.say(TaskFailure(**self._about(task), error=error))

    def answer(self, task, payload=RIGHT, final=True, checked=None):
        part = self._parts[task.lease]
        self._parts[task.lease] += 1
        wire = (payload or RIGHT).wire
        result = TaskResult(**self._about(task), payload=wire, seconds=1, part=part, final=final)
        self.handle(stimuli.ResultReceived(task.login, result, payload, checked))

    def judge(self, check):
        finding = Finding(
            accepted=check.payload == RIGHT, check="toy", statement="It was looked at."
        )
        about = {"job": check.job, "attempt": check.attempt, "pool": check.pool}
        verdict = Verdict(**about, finding=finding, checked={}, claim_sha256="")
        self.answer(check, checked=(verdict, CheckOutput(finding)))

    def judge_all(self):
        while self.checks:
            self.judge(self.checks[0])

    def finish_all(self):
        while self.open:
            self.judge(self.checks[0]) if self.checks else self.answer(self.tasks[0])

    def wait(self, seconds):
        """Let time pass, in which workers announce themselves and send their heartbeats."""
        for _ in range(seconds):
            for presence in self.present.values():
                self.say(presence)
            for lease in list(self.open):
                alive = self.taken.get(lease) in self.present and lease not in self.silent
                if alive and lease in self.open:
                    self.take(self.open[lease])
            self.now += 1
            self.handle(stimuli.Tick(self.open.keys() - self.taken.keys()))

    # What has happened

    @property
    def tasks(self):
        return [each for each in self.open.values() if each.login != VERIFIER]

    @property
    def checks(self):
        return [each for each in self.open.values() if each.login == VERIFIER]

    def decided(self, kind):
        return [each for each in self.log if isinstance(each, kind)]

    def events(self, action):
        return [each for each in self.decided(Event) if each.action == action]

    def ending(self, job):
        (end,) = [each for each in self.decided(decisions.EndJob) if each.job == job] or [None]
        return end

    def attempts(self, job):
        saved = [each.attempt for each in self.decided(decisions.SaveAttempt) if each.job == job]
        return list({attempt.number: attempt for attempt in saved}.values())

    @property
    def started(self):
        """The jobs in the order of their starts."""
        return [each.job for each in self.decided(decisions.StartPlan)]

    def work(self, pool):
        """The pool's accepted and wasted seconds."""
        counts = [each for each in self.decided(decisions.CountWork) if each.pool == pool]
        return sum(each.accepted for each in counts), sum(each.wasted for each in counts)

    def history(self, job):
        return [f"{attempt.pool} {attempt.state}" for attempt in self.attempts(job)]

    @property
    def quarantined(self):
        return [each.pool for each in self.decided(decisions.QuarantinePool)]

    # The executor

    def handle(self, stimulus):
        self._pending = deque([stimulus])
        while self._pending:
            for decision in self.scheduler.handle(self._pending.popleft()):
                self.log.append(decision)
                self.carry_out(decision)

    def carry_out(self, decision):
        match decision:
            case decisions.SendTask():
                self.open[decision.lease] = decision
            case decisions.CloseLease():
                del self.open[decision.lease]
            case decisions.StartPlan(job):
                self._running[job] = self._plans[job](self.checkpoints.get(job))
                self.planned(self._step(job, None))
            case decisions.AdvancePlan(job, reply):
                self.planned(self._step(job, reply))
            case decisions.ClosePlan(job):
                del self._running[job]
                self._pending = deque(each for each in self._pending if each.job != job)

    def planned(self, stimulus):
        self._pending.append(stimulus)

    def _step(self, job, reply):
        try:
            step = self._running[job].send(reply)
        except StopIteration as end:
            return stimuli.PlanFinished(job, end.value.result.wire)
        except MalformedError as error:
            return stimuli.PlanFailed(job, str(error), malformed=True)
        if isinstance(step, Checkpoint):
            self.checkpoints[job] = step.state
        return stimuli.StepPlanned(job, step)

    def _about(self, task, worker=None):
        first = "v1" if task.login == VERIFIER else f"{task.pool}1"
        worker = self.taken.setdefault(task.lease, worker or task.worker or first)
        return {"lease": task.lease, "worker": worker}


def login_of(worker):
    return VERIFIER if worker[0] == "v" else f"pool:{worker[0]}"
