"""What this machine offers."""

import os


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Linux can confine a process to some of its cores.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
