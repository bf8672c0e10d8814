"""What a user is told of a running job's progress, and of what it cost."""

import numpy as np
import pytest

import vericlust
from vericlust.cli import progress
from vericlust.wording import pace
from vericlust_common.protocol.events import Action, Event


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((4, 0.025, 30.0), "iteration 4, 2.5% of rows moving, about 30.0 s left"),
        ((1200, 1.0, None), "iteration 1,200, 100% of rows moving"),
    ],
)
def test_progress_has_the_iteration_the_moving_share_and_any_time_left(figures, text):
    assert pace(*figures) == text


@pytest.mark.parametrize(("interval", "lines"), [(0, 3), (3600, 0)])
def test_a_pipe_is_told_of_progress_once_an_interval(monkeypatch, capsys, interval, lines):
    monkeypatch.setattr(progress, "_LINE_SECONDS", interval)
    with progress.progress() as show:
        for iteration in 1, 2, 3:
            show(Event(action=Action.JOB_PROGRESS, iteration=iteration, moving=0.5))
    assert capsys.readouterr().err.count("50% of rows moving") == lines


def test_a_sharded_estimator_gives_the_same_result_and_says_what_was_spent():
    rows = np.random.default_rng(0).random((3000, 4))
    whole, divided = (vericlust.KMeans(5, random_state=0, shards=n).fit(rows) for n in (1, 3))
    assert divided.receipt_.parameters["shards"] == 3
    assert np.array_equal(whole.cluster_centers_, divided.cluster_centers_)
    assert min(divided.receipt_.spent) > 0
