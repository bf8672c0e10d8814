import subprocess
import sys

import psutil

from tests.integration.support import eventually, is_alive

DIES_AT_ONCE = """
import os, subprocess
from vericlust.deployment.watchdog import Watchdog
print(Watchdog().start(["sleep", "60"], stdout=subprocess.DEVNULL).pid, flush=True)
os.kill(os.getpid(), 9)
"""


def test_a_service_ends_even_if_its_starter_is_killed_as_it_starts():
    ran = subprocess.run([sys.executable, "-c", DIES_AT_ONCE], stdout=subprocess.PIPE)
    pid = int(ran.stdout)
    eventually(
        lambda: not any(each.pid == pid and is_alive(each) for each in psutil.process_iter()), 20
    )
