"""A worker or a verifier: it starts, announces itself, takes tasks, drains and stops."""

from vericlust_common.protocol.messages import Presence, WorkerLeaving
from vericlust_common.protocol.versions import OLDEST_WORKER
from vericlust_drills.simulation.model.broker import Message
from vericlust_drills.simulation.model.clock import Signal
from vericlust_drills.simulation.model.host import Activity, Host, Site
from vericlust_drills.simulation.model.owner import KIND
from vericlust_drills.simulation.model.task import Task
from vericlust_owner.scheduling.stimuli import MessageReceived

PRESENCE_SECONDS = 1.0


class Machine(Host):
    """One worker or verifier, through any number of starts and stops."""

    def __init__(self, name: str, site: Site) -> None:
        super().__init__(name, site)
        self.running = False
        self.stopped = Signal(site.clock)
        """For its present life."""
        self._role = "workers" if site.pool else "verifiers"
        self._life, self._lives, self._started = Activity(), 0, 0.0
        self._tasks: list[Task] = []
        self._ready = False

    def start(self, *, at_once: bool = False) -> None:
        """It is paid for from now, and works once it has started up."""
        if self.running:
            return
        site = self.site
        self.running, self._life, self.stopped = True, Activity(), Signal(site.clock)
        self._lives, self._started = self._lives + 1, site.clock.now
        self._presence = self._offer(site.hardware.slots)
        delay = site.costs.startup if site.hardware.startup is None else site.hardware.startup
        if at_once:
            self._ready = True
            site.owner.handle(self._presence[1])
            self._take_tasks()
            # Machines that start together still announce themselves at different moments.
            delay = site.rng.random() * PRESENCE_SECONDS
        self.after(delay, self._announce, self._life)

    def kill(self) -> None:
        if not self.running:
            return
        hardware, tally = self.site.hardware, self.site.tally
        seconds = hardware.slots * (self.site.clock.now - self._started)
        tally.paid[self._role] += seconds
        tally.bill += hardware.price * seconds / 3600
        for task in list(self._tasks):
            self._drop(task)
        self.running = self.draining = self._ready = False
        self._life.over, self.warm_slots = True, 0
        self.thaw()
        self.stopped.set()

    def drain(self, grace: float) -> None:
        """Take no more tasks, and hand back those that outlast the grace."""
        if not self._ready:
            self.kill()
        elif not self.draining:
            self.draining = True
            self.after(0, self._begin_draining, self._life)
            self.after(grace, self._leave, self._life)

    def _announce(self, life: Activity) -> None:
        if self.draining:
            return
        self._ready = True
        self.after(PRESENCE_SECONDS, self._announce, life)
        if self.site.owner.loop.running:
            self.post(self._presence)
        if len(self._tasks) < self.site.hardware.slots:
            self._take_tasks()

    def _offer(self, slots: int) -> Message:
        presence = Presence(
            worker=self.name,
            slots=slots,
            kinds=frozenset([KIND]),
            version=OLDEST_WORKER,
            process=str(self._lives),
        )
        return self.site.owner.hear, MessageReceived(self.login, presence)

    def _begin_draining(self, life: Activity) -> None:
        self.post(self._offer(slots=0))
        if not self._tasks:
            self._leave(life)

    def _leave(self, life: Activity) -> None:
        self.tell(WorkerLeaving(worker=self.name))
        self.kill()

    def _take_tasks(self) -> None:
        """Fill its free slots, and wait for a task if there is none."""
        broker = self.site.broker
        waiting = broker.waiting[self.login]
        if self._ready and not self.draining and self.connected:
            while len(self._tasks) < self.site.hardware.slots:
                if (sent := broker.pop(self.login, self.name)) is None:
                    waiting[self.name] = self._take_tasks
                    return
                self._tasks.append(Task(sent, self, self._free_slot))
        waiting.pop(self.name, None)

    def _free_slot(self, task: Task) -> None:
        self._drop(task)
        if self.draining and not self._tasks:
            self._leave(self._life)
        else:
            self._take_tasks()

    def _drop(self, task: Task) -> None:
        task.over = True
        self._tasks.remove(task)
        self.site.tally.busy[self._role] += self.site.clock.now - task.began
