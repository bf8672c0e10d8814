import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.verifier.helpers import Attempt, altered, cloud, column
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.kinds import CheckContext
from vericlust_common.kmeans.params import TaskParams
from vericlust_common.kmeans.tickets import Ticket
from vericlust_drills.experiments.grids import Data
from vericlust_drills.experiments.samples import awkward
from vericlust_owner.kmeans.chain import chain
from vericlust_verifier import kmeans as verifier


def ticket_of(attempt):
    return Ticket.unseal(attempt.context.secret, attempt.send.tasks[0].params_as(TaskParams).ticket)


@given(theta=st.integers(1, 120), least_rows=st.integers(1, 5000))
def test_the_chain_hands_over_one_row_in_each_iteration(theta, least_rows):
    positions, (upper, lower), clearance = chain(theta, least_rows)
    assert len(positions) == max(2 * (theta + 1), least_rows + least_rows % 2)
    for iteration in range(1, theta + 2):
        boundary = (upper + lower) / 2
        held = positions > boundary
        assert held.sum() == len(positions) // 2 - max(theta - iteration, 0)
        assert np.abs(positions - boundary).min() >= 0.999 * clearance
        upper, lower = positions[held].mean(), positions[~held].mean()


@pytest.mark.parametrize("theta", [2, 10, 100, 1000])
@pytest.mark.parametrize(("columns", "offset"), [(1, 0), (3, 5.4e6), (64, 0), (2, 1.7e12)])
def test_traps_settle_at_theta_and_no_sooner(theta, columns, offset):
    attempt = Attempt(cloud(200, columns) + offset, 4, check="traps", theta=theta)
    assert attempt.run(f"stop-early:iterations={theta},after=assign").accepted
    assert not attempt.run(f"stop-early:iterations={theta - 1},after=update").accepted


@settings(max_examples=80)
@given(seed=st.integers(0, 2**32), theta=st.integers(1, 60))
def test_traps_leave_the_real_result_as_it_is(seed, theta):
    limits = Data(name="awkward", k=10, rows=300, columns=8)
    rows, k, start, weights = awkward(limits, np.random.default_rng(seed))
    job = {"start": start, "weights": weights, "secret": seed}
    plain = Attempt(rows.read(), k, **job).run()
    trapped = Attempt(rows.read(), k, check="traps", theta=theta, **job).run()
    assert np.array_equal(trapped.labels, plain.labels)
    assert np.allclose(trapped.centers, plain.centers, rtol=1e-14, atol=0)


@pytest.mark.parametrize("cheat", ["find-traps", "stop-early:iterations=10,after=update"])
def test_traps_miss_what_their_receipt_says_they_miss(cheat):
    attempt = Attempt(cloud(), check="traps", theta=10)
    ending = attempt.run(cheat)
    assert not np.array_equal(ending.labels, attempt.run().labels)
    assert "tells the traps from the data" in ending.finding.caveat


def test_forged_centers_are_recomputed_on_release():
    attempt = Attempt(cloud(), check="traps")
    assert np.allclose(attempt.run("forge-centers").centers, attempt.run().centers, rtol=1e-12)


def test_a_real_row_in_a_trap_cluster_is_not_released():
    attempt = Attempt(cloud(), check="traps")
    result, ticket = attempt.compute()[0], ticket_of(attempt)
    labels = result.array("labels").copy()
    labels[np.setdiff1d(np.arange(ticket.rows), ticket.positions())[0]] = ticket.upper_cluster
    with pytest.raises(MalformedError, match="real rows"):
        attempt.settle([altered(result, labels=labels)])


def test_the_verifier_gets_only_labels_and_needs_the_attempts_secret():
    attempt = Attempt(cloud(), check="traps")
    claim = attempt.exchange.claim(attempt.compute())
    assert list(claim.blobs) == ["labels"]
    with pytest.raises(MalformedError, match="ticket"):
        verifier.check(claim, CheckContext(b"x" * 32))


def test_each_attempt_hides_its_traps_elsewhere():
    first, second = (Attempt(cloud(), check="traps", secret=secret) for secret in (1, 2))
    assert set(ticket_of(first).positions()) != set(ticket_of(second).positions())


@given(
    seed=st.binary(min_size=32, max_size=32), traps=st.integers(2, 200), real=st.integers(1, 300)
)
def test_positions_are_distinct_rows(seed, traps, real):
    positions = Ticket(seed, traps + real, 3, traps, 1, 0, 1).positions()
    assert len(set(positions) & set(range(traps + real))) == traps


def test_there_are_as_many_traps_as_a_sample_would_have_rows():
    assert ticket_of(Attempt(cloud(), check="traps", beta=0.999)).traps == 4604


def test_a_budget_sets_theta():
    attempt = Attempt(cloud(), check="traps", budget=0.3, hourly_price=0.1, iterations_per_hour=11)
    assert ticket_of(attempt).theta == 33


def test_traps_that_would_cost_the_real_rows_precision_are_refused():
    with pytest.raises(InputError, match="so far from the rows"):
        Attempt(cloud(50, 1), 2, start=column(0, 1e60), check="traps")
