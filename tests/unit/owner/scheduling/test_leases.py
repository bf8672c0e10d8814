import math
from queue import SimpleQueue

import pytest
from hypothesis import given
from hypothesis import strategies as st
from vericlust_owner.flooding import Allowance
from vericlust_owner.tickets import Ticket, Tickets

from vericlust_common.errors import MalformedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import Answer, Heartbeat, Order, Presence, WorkerLeaving
from vericlust_common.protocol.payloads import WirePayload

POOL = "pool:a"
PRESENCE = Presence(worker="w", slots=1, kinds=["kmeans"])


@pytest.fixture
def tickets():
    return Tickets(lease_seconds=8, on_started=lambda ticket: None)


def issue(tickets, login=POOL, seconds_allowed=math.inf):
    order = Order(
        ticket=keyspace.new_id(),
        job="1" * 16,
        attempt=1,
        pool="a",
        kind="kmeans",
        task=WirePayload(b"", {}),
    )
    ticket = Ticket(
        login=login,
        order=order,
        mailbox=SimpleQueue(),
        seconds_allowed=seconds_allowed,
        result_bytes=0,
    )
    tickets.add(ticket)
    return ticket


def beat(ticket, count):
    return Heartbeat(ticket=ticket.order.ticket, worker="w", count=count)


def answer(ticket, **changes):
    order = ticket.order
    fields = {"job": order.job, "attempt": order.attempt, "task_sha256": order.task.sha256}
    return Answer(
        ticket=order.ticket,
        worker="w",
        result=WirePayload(b"", {}),
        seconds=0,
        **(fields | changes),
    )


def outcome(ticket):
    return None if ticket.mailbox.empty() else ticket.mailbox.get()[1]


@given(st.lists(st.integers(0, 12), max_size=20))
def test_a_lease_expires_exactly_when_a_silence_outlasts_it(silences):
    tickets = Tickets(8, lambda ticket: None)
    ticket = issue(tickets)
    for count, seconds in enumerate(silences):
        tickets.receive(POOL, beat(ticket, count))
        tickets.advance(seconds, [])
        if seconds > 8:
            assert outcome(ticket).state == "lost"
            break
        assert outcome(ticket) is None


def test_an_order_waits_behind_brief_ones_that_send_no_heartbeat(tickets):
    waiting = issue(tickets)
    for _ in range(10):
        tickets.receive(POOL, PRESENCE)
        tickets.receive(POOL, answer(brief := issue(tickets)))
        tickets.advance(5, [waiting.order.ticket])
    assert (brief.worker, brief.has_beaten, outcome(waiting)) == ("w", False, None)


def test_heartbeats_do_not_outlast_the_deadline(tickets):
    ticket = issue(tickets, seconds_allowed=20)
    for count in range(5):
        tickets.receive(POOL, beat(ticket, count))
        tickets.advance(5, [])
    assert "no answer within 20 s" in outcome(ticket).reason


def test_a_replayed_heartbeat_renews_nothing(tickets):
    ticket = issue(tickets)
    tickets.receive(POOL, beat(ticket, 0))
    tickets.advance(5, [])
    with pytest.raises(MalformedError, match="stale"):
        tickets.receive(POOL, beat(ticket, 0))
    tickets.advance(5, [])
    assert outcome(ticket).state == "lost"


def test_an_order_waits_behind_a_long_one_until_it_leaves_the_queue(tickets):
    running, waiting = issue(tickets), issue(tickets)
    for count in range(100):
        tickets.receive(POOL, PRESENCE)
        tickets.receive(POOL, beat(running, count))
        tickets.advance(5, [waiting.order.ticket])
    assert outcome(waiting) is None
    tickets.advance(9, [])
    assert outcome(waiting).state == "returned"


def test_an_order_is_taken_back_from_a_pool_that_only_says_it_has_workers(tickets):
    ticket = issue(tickets)
    for _ in range(4):
        assert outcome(ticket) is None
        tickets.receive(POOL, PRESENCE)
        tickets.advance(5, [ticket.order.ticket])
    assert outcome(ticket).state == "returned"


def test_a_check_waits_for_a_verifier_however_long(tickets):
    ticket = issue(tickets, keyspace.VERIFIER)
    tickets.advance(10**6, [ticket.order.ticket])
    assert outcome(ticket) is None


def test_a_farewell_hands_back_the_orders_of_that_worker_only(tickets):
    mine, namesakes = issue(tickets), issue(tickets, "pool:b")
    tickets.receive(POOL, beat(mine, 0))
    tickets.receive("pool:b", beat(namesakes, 0))
    tickets.receive(POOL, WorkerLeaving(worker="w"))
    assert outcome(mine).state == "returned"
    assert outcome(namesakes) is None


def test_a_loss_during_an_outage_is_not_held_against_the_pool(tickets):
    ticket = issue(tickets)
    tickets.receive(POOL, beat(ticket, 0))
    tickets.excuse_all()
    tickets.advance(9, [])
    assert outcome(ticket).state == "interrupted"


@pytest.mark.parametrize(
    ("login", "changes"),
    [
        ("pool:b", {}),
        (POOL, {"job": "2" * 16}),
        (POOL, {"attempt": 2}),
        (POOL, {"task_sha256": "0" * 64}),
    ],
)
def test_an_answer_counts_only_for_its_own_order_and_only_once(tickets, login, changes):
    ticket = issue(tickets)
    with pytest.raises(MalformedError):
        tickets.receive(login, answer(ticket, **changes))
    assert outcome(ticket) is None
    tickets.receive(POOL, answer(ticket))
    with pytest.raises(MalformedError):
        tickets.receive(POOL, answer(ticket))
    assert outcome(ticket) == answer(ticket)
    assert outcome(ticket) is None


def test_an_allowance_bears_its_rate_for_ever_but_not_a_burst():
    now = 0
    allowance = Allowance(burst=10, per_second=2, clock=lambda: now)
    for now in range(1000):  # noqa: B007
        assert not allowance.exceeded("a", 2)
    assert allowance.exceeded("a", 9)
    assert not allowance.exceeded("b", 9)
