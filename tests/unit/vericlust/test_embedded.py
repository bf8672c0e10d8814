import numpy as np
import pytest

from tests.integration.support import history, small_job
from vericlust import InputError, Job, JobOptions, KMeansSpec, RejectedError, UnfinishedError, run
from vericlust.embedded import Embedded
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.cheating import Cheater


def rotate_labels(task, rng, *, by: int = 1):
    """A researcher's own cheat."""
    honest = Cheater().compute("kmeans", task)
    blobs = {
        name: np.roll(blob.read(), by) if "labels" in name else blob
        for name, blob in honest.blobs.items()
    }
    return Payload(honest.params, Payload.of(None, **blobs).blobs)


def pad_params(task, rng):
    return Payload(bytes(1_040_000), Cheater().compute("kmeans", task).blobs)


@pytest.mark.parametrize(
    "cheat",
    [
        "stop-early",
        "malformed",
        "oversized:megabytes=1",
        f"{__name__}:rotate_labels:by=2",
        f"{__name__}:pad_params",
    ],
)
def test_a_cheat_is_caught_and_the_job_finishes_elsewhere(cheat):
    outcome = Embedded({"bad": Cheater([cheat]), "good": Cheater()}).run(small_job())
    assert history(outcome.receipt) == [("bad", "rejected"), ("good", "accepted")]
    assert np.array_equal(outcome.labels, run(small_job()).labels)
    assert not outcome.receipt.isolated


def blame_the_user(task, rng):
    raise InputError("your data is bad")


def return_odd_types(task, rng):
    return Payload.of(None, labels=np.zeros(3, np.int16))


@pytest.mark.parametrize("cheat", ["blame_the_user", "return_odd_types"])
def test_a_pools_fault_is_not_the_callers(cheat):
    outcome = Embedded({"bad": Cheater([f"{__name__}:{cheat}"]), "good": Cheater()}).run(
        small_job()
    )
    assert history(outcome.receipt) == [("bad", "lost"), ("good", "accepted")]


def test_the_result_of_another_job_is_rejected_and_not_released():
    embedded = Embedded({"bad": Cheater(["replay"])})
    assert embedded.run(small_job(1)).accepted
    outcome = embedded.run(small_job(2))
    assert outcome.result is None
    assert outcome.receipt.released == {}
    with pytest.raises(RejectedError, match="bad: "):
        _ = outcome.labels


def test_a_seed_fixes_which_tasks_get_cheated_on():
    def verdicts(seed):
        embedded = Embedded({"bad": Cheater(["stop-early"], probability=0.5, seed=seed)})
        return [embedded.run(small_job()).accepted for _ in range(12)]

    assert verdicts(1) == verdicts(1) != verdicts(2)
    assert set(verdicts(1)) == {True, False}


@pytest.mark.parametrize(
    ("cheat", "message"),
    [
        ("lazy", "choose from .*stop-early"),
        ("stop-early:when=3", "no option 'when'"),
        ("stop-early:3", "option=value"),
        ("slow:seconds=soon", "does not suit"),
        ("nowhere:nothing", "cannot load"),
        ("os:sep", "cannot load"),
    ],
)
def test_a_mistyped_cheat_is_named(cheat, message):
    with pytest.raises(InputError, match=message):
        Cheater([cheat])


def test_a_deadline_ends_the_job():
    with pytest.raises(UnfinishedError, match="deadline"):
        Embedded({"a": Cheater(["slow:seconds=0.1"])}).run(small_job(), JobOptions(deadline=0.05))


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="max_attempts"):
        run(small_job(), options=JobOptions(max_attempts=0))


def test_numpy_numbers_and_plain_lists_are_understood():
    outcome = run(Job(KMeansSpec(k=np.int64(2)), [0, 1, 10, 11], start=[0, 10]))
    assert outcome.centers.tolist() == [[0.5], [10.5]]
