"""What this machine offers."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    """How many cores this process may keep busy, given its affinity and any CPU quota.

    `root` is where /proc and /sys are found. joblib has such a function, but it takes 45 ms to
    import, and misses the quota of a systemd unit.
    """
    if hasattr(os, "sched_getaffinity"):  # Linux can confine a process to some of its cores.
        return min([len(os.sched_getaffinity(0)), *_quotas(root)])
    return os.cpu_count() or 1


def limit_library_threads() -> None:
    """Make BLAS and OpenMP heed a CPU quota, here and in child processes.

    They read the variable as they load, so call this before numpy is imported.
    """
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))


def _quotas(root: Path) -> Iterator[int]:
    """The CPU quotas, in whole cores, of this process's control group and of those above it."""
    with contextlib.suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers:  # cgroup v2
                mount, files = root / "sys/fs/cgroup", ["cpu.max"]
            elif "cpu" in controllers.split(","):
                mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            # In a container, the group is often mounted at the top, whatever its name.
            group = PurePosixPath(name.lstrip("/"))
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError):
                    texts = [(mount / folder / file).read_text() for file in files]
                    quota, period = " ".join(texts).split()
                    if quota not in ("max", "-1"):
                        yield math.ceil(int(quota) / int(period))
