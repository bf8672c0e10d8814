"""Who is present and which orders are out, with their leases. No I/O, and a clock of its own."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from queue import SimpleQueue

from vericlust_common.errors import MalformedError
from vericlust_common.kinds import Kind
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import (
    Answer,
    Failure,
    Heartbeat,
    Order,
    Presence,
    RuntimeMessage,
    WorkerLeaving,
)
from vericlust_common.protocol.records import AttemptState
from vericlust_common.runtime import handlers

MAX_WORKERS = 500


@dataclass(frozen=True)
class Miss:
    """Why an order will not be answered."""

    state: AttemptState
    reason: str
    retry: bool = True
    """False when sending the order to the same party again cannot help."""


REDIS_FAILED = Miss(AttemptState.INTERRUPTED, "Redis failed while the order was out", retry=False)


@dataclass(eq=False, kw_only=True)
class Ticket:
    login: str
    order: Order
    mailbox: "SimpleQueue[tuple[Ticket | None, Answer | Miss]]"
    seconds_allowed: float
    result_bytes: int
    posted: float = 0.0
    heard: float = 0.0
    """When it was last seen in its queue, or its worker last gave a sign of life."""
    worker: str = ""
    beat: int = -1
    excused: bool = False
    """Redis failed while it was out, so a loss is not held against the pool."""

    @property
    def has_beaten(self) -> bool:
        """A brief order is over before its first heartbeat."""
        return self.beat >= 0

    def loss(self, reason: str, state: AttemptState = AttemptState.LOST) -> Miss:
        return REDIS_FAILED if self.excused else Miss(state, reason)


@dataclass
class Tickets:
    """Time passes here only through `advance`, so leases stand still while Redis is away."""

    lease_seconds: float
    on_started: Callable[[Ticket], None]
    now: float = 0.0
    open: dict[str, Ticket] = field(default_factory=dict)
    _present: dict[str, dict[str, tuple[Presence, float]]] = field(default_factory=dict)
    _last_busy: dict[str, float] = field(default_factory=dict)

    def workers(self, login: str, kind: Kind | None = None) -> list[Presence]:
        present = self._present.get(login, {}).values()
        return [each for each, _ in present if kind is None or kind in each.kinds]

    def slots(self, login: str, kind: Kind | None = None) -> int:
        return sum(worker.slots for worker in self.workers(login, kind))

    def add(self, ticket: Ticket) -> None:
        ticket.posted = ticket.heard = self.now
        self.open[ticket.order.ticket] = ticket

    def receive(self, login: str, message: RuntimeMessage) -> None:
        """Take in a message whose signature holds. Raises MalformedError if it is stale."""
        if isinstance(message, Presence):
            present = self._present.setdefault(login, {})
            if message.worker not in present and len(present) >= MAX_WORKERS:
                raise MalformedError(f"a pool can have at most {MAX_WORKERS} workers")
            present[message.worker] = (message, self.now)
        elif isinstance(message, WorkerLeaving):
            self._present.get(login, {}).pop(message.worker, None)
            for ticket in list(self.open.values()):
                if (ticket.login, ticket.worker) == (login, message.worker):
                    self._close(ticket, Miss(AttemptState.RETURNED, "its worker handed it back"))
        else:
            self._update(login, message)

    def _update(self, login: str, message: Heartbeat | Answer | Failure) -> None:
        ticket = self.open.get(message.ticket)
        if ticket is None or ticket.login != login:
            raise MalformedError("its ticket is not open")
        if isinstance(message, Answer) and not handlers.answers(message, ticket.order):
            raise MalformedError("it answers another order")
        ticket.worker = ticket.worker or message.worker
        self._last_busy[login] = self.now
        if isinstance(message, Answer):
            self._close(ticket, message)
        elif isinstance(message, Failure):
            self._close(ticket, ticket.loss(f"its worker failed: {message.error}"))
        elif message.worker == ticket.worker and message.count > ticket.beat:
            if not ticket.has_beaten:
                self.on_started(ticket)
            ticket.beat, ticket.heard = message.count, self.now
        else:
            raise MalformedError("the heartbeat is stale")

    def excuse_all(self) -> None:
        for ticket in self.open.values():
            ticket.excused = True

    def advance(self, seconds: float, still_queued: Collection[str]) -> None:
        """Call this only after draining the outboxes, or a lease may expire on unread news."""
        self.now += seconds
        expiry = self.now - self.lease_seconds
        self._present = {
            login: {name: seen for name, seen in workers.items() if seen[1] > expiry}
            for login, workers in self._present.items()
        }
        for ticket in list(self.open.values()):
            queued = not ticket.worker and ticket.order.ticket in still_queued
            if queued:
                ticket.heard = self.now
            if miss := self._miss(ticket, queued):
                self._close(ticket, miss)

    def _miss(self, ticket: Ticket, queued: bool) -> Miss | None:
        if self.now - ticket.posted > ticket.seconds_allowed:
            reason = f"no answer within {ticket.seconds_allowed:g} s (the setting task_seconds)"
            return Miss(AttemptState.LOST, reason, retry=False)
        if queued:
            # Waiting behind other work is fine, and a check waits for as long as it takes.
            idle_since = max(ticket.posted, self._last_busy.get(ticket.login, 0.0))
            stalled = self.now - idle_since > 2 * self.lease_seconds
            if ticket.login != keyspace.VERIFIER and (stalled or not self.slots(ticket.login)):
                return Miss(AttemptState.RETURNED, "no worker took the order", retry=False)
        elif self.now - ticket.heard > self.lease_seconds:
            if not ticket.worker:
                return ticket.loss("the order never reached a worker", AttemptState.RETURNED)
            return ticket.loss(f"its worker was silent for {self.lease_seconds:g} s")
        return None

    def _close(self, ticket: Ticket, outcome: Answer | Miss) -> None:
        del self.open[ticket.order.ticket]
        ticket.mailbox.put((ticket, outcome))
