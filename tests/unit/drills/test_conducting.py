import signal
import threading

import pytest

from vericlust.deployment.stack import ending_on_signals
from vericlust_drills.drills import catalog, conducting


def test_a_signal_that_another_thread_receives_still_cancels_the_drills(monkeypatch, tmp_path):
    cancellations = []

    def conduct(scenario, out, cancelled):
        cancelled.wait(0.5)  # Until the main thread is asleep.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        cancellations.append(cancelled.wait(20))

    monkeypatch.setattr(conducting, "_rehearse", lambda scenario: None)
    monkeypatch.setattr(conducting, "_conduct", conduct)
    with pytest.raises(KeyboardInterrupt), ending_on_signals():
        list(conducting.conduct_all([catalog.find("stop-early")] * 2, tmp_path))
    assert cancellations == [True]
