from hypothesis import given
from hypothesis import strategies as st
from vericlust_owner.placement import Candidate, Rests, choose_pool

from vericlust_common.protocol.records import Attempt, AttemptState

candidates = st.lists(
    st.builds(
        Candidate, st.sampled_from("abcd"), st.integers(1, 3), st.integers(0, 4), st.booleans()
    ),
    unique_by=lambda each: each.pool,
)


def lost_on(pools):
    return [Attempt(number=1, pool=pool, state=AttemptState.LOST, started=0) for pool in pools]


@given(candidates, st.lists(st.sampled_from("abcd")))
def test_a_job_goes_to_a_free_slot_of_a_pool_that_has_failed_it_least(pools, tried):
    chosen = choose_pool(pools, lost_on(tried))
    for pool in pools:
        if pool.pool == chosen:
            assert pool.busy < pool.slots
            awake = [each for each in pools if not each.resting] or pools
            assert pool in awake
            assert tried.count(chosen) == min(tried.count(each.pool) for each in awake)
    if pools and all(pool.busy < pool.slots for pool in pools):
        assert chosen is not None


@given(candidates)
def test_a_new_job_never_waits_while_a_rested_pool_has_a_free_slot(pools):
    if any(pool.busy < pool.slots and not pool.resting for pool in pools):
        assert choose_pool(pools, []) in {pool.pool for pool in pools if not pool.resting}


def test_a_retry_waits_for_a_busy_pool_rather_than_return_to_the_one_that_lost_it():
    assert choose_pool([Candidate("a", 1, 0), Candidate("b", 1, 1)], lost_on("a")) is None


def test_only_losses_in_a_row_rest_a_pool():
    rests = Rests(seconds=1000)
    states = ["lost", "lost", "accepted", "lost", "returned"]
    assert not any(rests.note("a", AttemptState(state)) for state in states)
    assert rests.note("a", AttemptState.LOST)
    assert rests.resting("a")
    assert not rests.resting("b")
