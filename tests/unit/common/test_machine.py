import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust_common.machine import usable_cores


def cores_of_64(root, membership, files):
    """The count on a machine of 64 cores whose control groups have these files."""
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
        return usable_cores(root)


@pytest.mark.parametrize(
    ("limit", "cores"),
    [("200000 100000", 2), ("150000 100000", 2), ("1000 100000", 1), ("max 100000", 64)],
)
def test_a_containers_quota_is_rounded_up_to_whole_cores(tmp_path, limit, cores):
    assert cores_of_64(tmp_path, "0::/", {"cpu.max": limit}) == cores


@pytest.mark.parametrize(("quota", "cores"), [(300000, 3), (-1, 64)])
def test_a_quota_of_cgroup_v1_is_heeded(tmp_path, quota, cores):
    membership = "5:cpuset:/\n4:cpu,cpuacct:/docker/a:b\n0::/"
    files = {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100000}
    assert cores_of_64(tmp_path, membership, files) == cores


@given(st.lists(st.integers(1, 100), min_size=1, max_size=4))
def test_the_least_quota_above_the_process_holds_and_no_other(tmp_path_factory, quotas):
    files = {"g/" * depth + "cpu.max": f"{each}000 1000" for depth, each in enumerate(quotas)}
    files["other/cpu.max"] = "1000 1000"
    membership = "0::" + "/g" * len(quotas)
    assert cores_of_64(tmp_path_factory.mktemp("root"), membership, files) == min(64, *quotas)


def test_a_machine_without_control_groups_offers_all_its_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert usable_cores(tmp_path) == 64


def test_blas_starts_no_more_threads_than_the_quota_allows(monkeypatch):
    script = """
from vericlust_common import machine
machine.usable_cores = lambda: 1
machine.limit_library_threads()
import numpy, threadpoolctl
print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{1}\n"
