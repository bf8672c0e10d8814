"""Redis and the links to it: the queues, the outboxes, and the bandwidth that all share."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from random import Random
from typing import Any

from vericlust_drills.simulation.model.clock import Clock
from vericlust_owner.scheduling.decisions import SendTask

Message = tuple[Callable[[Any], object], Any]
"""What the owner is to call when it reads the message, and with what."""
CLIENTS = "client"


class Link:
    """The connections of the owner, the verifiers or one pool, and what harms them now."""

    def __init__(self, rng: Random) -> None:
        self.harms: list[tuple[str, float]] = []
        """Each fault's action and share."""
        self.affected: Counter[str] = Counter()
        self.cut = False
        self._rng = rng

    def harm(self, action: str, share: float) -> None:
        self.harms.append((action, share))
        self.affected[action] += action in ("cut", "blackhole")
        self._update()

    def mend(self, action: str, share: float) -> None:
        self.harms.remove((action, share))
        self._update()

    def suffers(self, action: str) -> bool:
        """Decide whether this fault strikes one message or download."""
        struck = any(each == action and self._rng.random() < share for each, share in self.harms)
        self.affected[action] += struck
        return struck

    def deliveries(self) -> int:
        """How often a message arrives. The receiver drops one that is corrupt."""
        if not self.harms:
            return 1
        return 0 if self.suffers("corrupt") else 1 + self.suffers("duplicate")

    def _update(self) -> None:
        self.cut = any(action in ("cut", "blackhole") for action, _ in self.harms)


class Broker:
    """What Redis holds, and whether it answers."""

    def __init__(self, clock: Clock, megabytes_a_second: float) -> None:
        self.up = self.writable = True
        self.refusals = 0
        self.leases: set[str] = set()
        self.outboxes: OrderedDict[str, deque[Message]] = OrderedDict()
        """Those that hold a message, in the order in which the owner will read them."""
        self.on_message: Callable[[], object] = lambda: None
        self.waiting: defaultdict[str, OrderedDict[str, Callable[[], None]]]
        self.waiting = defaultdict(OrderedDict)
        """By login and name, how to wake each worker that has a free slot."""
        self._clock, self._bytes_a_second = clock, megabytes_a_second * 1e6
        self._queues: defaultdict[tuple[str, str], deque[SendTask]] = defaultdict(deque)
        self._queued: dict[str, int] = {}
        """How many copies of each lease's task count. A withdrawn one is skipped when it is met."""
        self._busy_until = 0.0

    def post(self, login: str, message: Message) -> None:
        if login in self.outboxes:
            self.outboxes[login].append(message)
        else:
            self.outboxes[login] = deque([message])
        self.on_message()

    def push(self, task: SendTask, copies: int) -> None:
        self.leases.add(task.lease)
        if not copies:
            return
        queue, waiting = self._queues[task.login, task.worker], self.waiting[task.login]
        queue.extend([task] * copies)
        self._queued[task.lease] = copies
        if task.worker in waiting:
            waiting.pop(task.worker)()
        while queue and waiting and not task.worker:
            waiting.popitem(last=False)[1]()

    def pop(self, login: str, worker: str) -> SendTask | None:
        for queue in (self._queues[login, worker], self._queues[login, ""]):
            while queue:
                task = queue.popleft()
                if copies := self._queued.pop(task.lease, 0):
                    if copies > 1:
                        self._queued[task.lease] = copies - 1
                    return task
        return None

    def close(self, lease: str) -> None:
        self.leases.discard(lease)
        self._queued.pop(lease, None)

    def still_queued(self, leases: Iterable[str]) -> set[str]:
        return self._queued.keys() & leases

    def carry(self, size: int) -> float:
        """Book a transfer of so many bytes, and return the seconds until it is through."""
        now = self._clock.now
        self._busy_until = max(now, self._busy_until) + size / self._bytes_a_second
        return self._busy_until - now

    def wipe(self) -> int:
        """Return how many keys there were. Clients would ask again, so their requests stay."""
        senders = [login for login in self.outboxes if login != CLIENTS]
        keys = 1 + len(senders) + len(self.leases)  # The owner's claim is one.
        for login in senders:
            del self.outboxes[login]
        for table in (self.leases, self._queues, self._queued):
            table.clear()
        return keys
