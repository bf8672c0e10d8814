"""Carries one attempt's orders through Redis, on that attempt's own thread."""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from msgspec.structs import replace
from redis import OutOfMemoryError, Redis, RedisError

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.messages import Answer, Order, WirePayload
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import Attempt, AttemptState, Event
from vericlust_common.shipping import SMALL_UPLOAD_BYTES, Depot, TransitError, refuse_if_too_large
from vericlust_owner import posting
from vericlust_owner.attempt import AttemptEnded, enforce_result_size
from vericlust_owner.ledger import Submission
from vericlust_owner.room import Room
from vericlust_owner.switchboard import Switchboard
from vericlust_owner.tickets import REDIS_FAILED, Miss, Ticket

# How often one task of several, or a check, is sent before its attempt is given up.
_TRIES = 3
_LONGEST_UNREPORTED_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Transport:
    """What all couriers share."""

    redis: Redis
    switchboard: Switchboard
    room: Room
    record: Callable[[Event], None]
    """Safe to call from any thread."""
    on_slot_free: Callable[[], None]


def stage_event(ticket: Ticket, what: str, detail: str = "") -> Event:
    order = ticket.order
    stage = "check" if ticket.login == keyspace.VERIFIER else "task"
    return Event(
        action=f"{stage}.{what}",
        time=time.time(),
        job=order.job,
        attempt=order.attempt,
        pool=order.pool,
        worker=ticket.worker,
        detail=detail,
    )


def _unreported_start(ticket: Ticket, outcome: Answer | Miss) -> Event:
    """Dated by the station's word, as far as that can be true of an order without a heartbeat."""
    event = stage_event(ticket, "started")
    claimed = outcome.seconds if isinstance(outcome, Answer) else 0
    return replace(event, time=event.time - min(claimed, _LONGEST_UNREPORTED_SECONDS))


class RedisCourier:
    def __init__(
        self, transport: Transport, submission: Submission, attempt: Attempt, task_seconds: float
    ) -> None:
        self.slots_held = 1
        """The pool's slots that this attempt is using, or is about to."""
        self._transport = transport
        self._submission = submission
        self._attempt = attempt
        self._task_seconds = task_seconds
        self._links = transport.switchboard.links
        self._mailbox: SimpleQueue[tuple[Ticket | None, Answer | Miss]] = SimpleQueue()
        self._interrupted = threading.Event()
        self._interruption = ""
        self._depots: dict[str, Depot] = {}
        self._unanswered: dict[Ticket, int] = {}

    @property
    def awaited_bytes(self) -> dict[str, int]:
        """How large a result each of this attempt's open tickets may still bring."""
        return {each.order.ticket: each.result_bytes for each in list(self._unanswered)}

    def compute(self, tasks: Sequence[Payload], result_bytes: int) -> list[tuple[Answer, Payload]]:
        link = self._links[keyspace.login("pool", self._attempt.pool)]
        # A lone task that is lost does better on another pool, in a new attempt.
        return self._exchange(link, tasks, result_bytes, _TRIES if len(tasks) > 1 else 1)

    def check(self, claim: Payload) -> Answer:
        try:
            return self._exchange(self._links[keyspace.VERIFIER], [claim], 0, _TRIES)[0][0]
        except AttemptEnded as ended:
            reason = f"the check did not finish: {ended}"
            raise AttemptEnded(ended.state, reason, pool_at_fault=False) from ended

    def interrupt(self, reason: str) -> None:
        """End the attempt at its next wait. Safe to call from any thread."""
        self._interruption = reason
        self._interrupted.set()
        self._mailbox.put((None, Miss(AttemptState.INTERRUPTED, reason)))

    def close(self) -> None:
        """Leave nothing of this attempt in Redis. The janitor gets what an outage keeps."""
        with self._transport.switchboard.lock:
            for ticket in self._unanswered:
                self._transport.switchboard.tickets.open.pop(ticket.order.ticket, None)
        with suppress(RedisError):
            for ticket in self._unanswered:
                posting.withdraw(self._transport.redis, ticket.login, ticket.order.ticket)
            self._discard_inputs()

    def _exchange(
        self, link: SignedChannel, tasks: Sequence[Payload], result_bytes: int, tries: int
    ) -> list[tuple[Answer, Payload]]:
        replies: dict[int, tuple[Answer, Payload]] = {}
        misses: Counter[int] = Counter()
        try:
            shipments = self._upload(link, tasks, result_bytes * len(tasks))
            for index, shipment in enumerate(shipments):
                self._post(link, index, shipment, result_bytes)
            while self._unanswered:
                ticket, outcome = self._next_outcome()
                reply = (
                    outcome if isinstance(outcome, Miss) else self._collect(link, ticket, outcome)
                )
                if isinstance(reply, Miss):
                    miss = self._withdraw(ticket, reply)
                    misses[index := self._unanswered.pop(ticket)] += 1
                    if not miss.retry or misses[index] >= tries:
                        raise AttemptEnded(miss.state, miss.reason)
                    self._post(link, index, shipments[index], result_bytes)
                else:
                    replies[self._unanswered.pop(ticket)] = reply
                    self._transport.record(stage_event(ticket, "finished"))
                    self._count_slots(link)
        except RedisError as error:
            self._transport.switchboard.pause()
            raise AttemptEnded(AttemptState.INTERRUPTED, f"Redis failed: {error}") from error
        finally:
            self._transport.room.reserved.pop(self, None)
        return [replies[index] for index in range(len(tasks))]

    def _upload(
        self, link: SignedChannel, tasks: Sequence[Payload], result_bytes: int
    ) -> list[WirePayload]:
        scope = keyspace.attempt_scope(self._submission.job, self._attempt.number)
        depot = self._depots.setdefault(
            link.login, Depot(self._transport.redis, link, keyspace.inbound(link.login, scope))
        )
        while (needed := depot.unsent_bytes(*tasks) + result_bytes) > SMALL_UPLOAD_BYTES:
            with self._transport.room.turn:
                state = self._transport.room.measure()
                refuse_if_too_large(needed, state)
                # A client can take the room between the measuring and the upload.
                with suppress(OutOfMemoryError):
                    if needed <= state.room:
                        shipments = [depot.send(task) for task in tasks]
                        self._transport.room.reserved[self] = result_bytes
                        return shipments
            # Holding on to earlier uploads while waiting could deadlock two attempts.
            self._discard_inputs()
            if self._interrupted.wait(random.uniform(0.2, 0.6)):
                raise AttemptEnded(AttemptState.INTERRUPTED, self._interruption)
        return [depot.send(task) for task in tasks]

    def _post(self, link: SignedChannel, index: int, task: WirePayload, result_bytes: int) -> None:
        switchboard = self._transport.switchboard
        order = Order(
            ticket=keyspace.new_id(),
            job=self._submission.job,
            attempt=self._attempt.number,
            pool=self._attempt.pool,
            kind=self._submission.kind,
            task=task,
            beat_seconds=switchboard.tickets.lease_seconds / 4,
        )
        ticket = Ticket(
            login=link.login,
            order=order,
            mailbox=self._mailbox,
            seconds_allowed=math.inf if link.login == keyspace.VERIFIER else self._task_seconds,
            result_bytes=result_bytes,
        )
        self._unanswered[ticket] = index
        self._count_slots(link)
        with switchboard.lock:
            switchboard.tickets.add(ticket)
        posting.send(self._transport.redis, link, order)

    def _count_slots(self, link: SignedChannel) -> None:
        if link.login != keyspace.VERIFIER:
            before, self.slots_held = self.slots_held, len(self._unanswered)
            if self.slots_held < before:
                self._transport.on_slot_free()

    def _next_outcome(self) -> tuple[Ticket, Answer | Miss]:
        ticket, outcome = self._mailbox.get()
        if ticket is None:
            raise AttemptEnded(AttemptState.INTERRUPTED, self._interruption)
        if ticket.worker and not ticket.has_beaten:
            self._transport.record(_unreported_start(ticket, outcome))
        return ticket, outcome

    def _collect(
        self, link: SignedChannel, ticket: Ticket, answer: Answer
    ) -> tuple[Answer, Payload] | Miss:
        """Copy a result out of the pool's reach. The janitor deletes its ticket's key."""
        enforce_result_size(answer, ticket.result_bytes)
        prefix = keyspace.outbound(link.login, ticket.order.ticket)
        depot = Depot(self._transport.redis, link, prefix)
        try:
            return answer, depot.receive(answer.result).held()
        except TransitError as error:
            return ticket.loss(f"its result did not arrive whole: {error}")
        finally:
            depot.discard(answer.result)

    def _withdraw(self, ticket: Ticket, miss: Miss) -> Miss:
        """A station can notice that Redis was wiped before the owner does."""
        stood = posting.withdraw(self._transport.redis, ticket.login, ticket.order.ticket)
        miss = miss if stood and self._depots[ticket.login].intact() else REDIS_FAILED
        self._transport.record(stage_event(ticket, miss.state, miss.reason))
        return miss

    def _discard_inputs(self) -> None:
        for depot in self._depots.values():
            depot.discard()
