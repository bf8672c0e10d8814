"""An embedded encrypted job runs in a child process, which takes Pyfhel's memory with it."""

import subprocess
import sys

import numpy as np
import psutil
import pytest

from vericlust import Job, MeanShiftSpec, UnfinishedError, run

JOB = Job(MeanShiftSpec(), np.repeat([[4.0], [8.0]], 4, axis=0))


def test_a_script_without_a_main_guard_gets_its_result_and_never_loads_pyfhel(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import sys, vericlust
actions = []
job = vericlust.Job(vericlust.MeanShiftSpec(), [4, 4, 4, 4, 8, 8, 8, 8])
outcome = vericlust.run(job, on_event=lambda event: actions.append(event.action))
print(sorted(outcome.centers.ravel().tolist()), actions[-1], "Pyfhel" in sys.modules)
""")
    printed = subprocess.check_output([sys.executable, script], text=True)
    assert printed == "[4.0, 8.0] job.accepted False\n"


def test_a_child_that_is_killed_ends_the_job_with_an_error():
    earlier = set(psutil.Process().children())

    def kill(event):
        for child in set(psutil.Process().children()) - earlier:
            child.kill()

    with pytest.raises(UnfinishedError, match="died with status -9"):
        run(JOB, on_event=kill)


def test_an_interrupted_caller_leaves_no_child():
    earlier, children = set(psutil.Process().children()), []

    def interrupt(event):
        children.extend(set(psutil.Process().children()) - earlier)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(JOB, on_event=interrupt)
    assert [child.is_running() for child in children] == [False]
