import signal
import threading

import pytest

from vericlust.deployment.stack import ending_on_signals
from vericlust_drills.drills import catalog, runner


def test_a_signal_that_another_thread_receives_still_cancels_the_drills(monkeypatch, tmp_path):
    cancellations = []

    def run_scenario(scenario, supervision):
        cancelled = supervision.cancelled
        cancelled.wait(0.5)  # Until the main thread is asleep.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        cancellations.append(cancelled.wait(20))

    monkeypatch.setattr(runner, "_warm_up", lambda scenario: None)
    monkeypatch.setattr(runner, "_run_scenario", run_scenario)
    with pytest.raises(KeyboardInterrupt), ending_on_signals():
        list(runner.run_scenarios([catalog.find("stop-early")] * 2, tmp_path))
    assert cancellations == [True]
