"""A quick subset of the drills, through the command, on real stacks."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from redis import ConnectionError, Redis, TimeoutError

from tests.integration.support import eventually
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import find_redis_server
from vericlust_drills.drills.proxy import Proxy

QUICK = (
    *("lost-store", "redis-restarted", "redis-wiped", "redis-full"),
    *("owner-killed", "placement", "stop-early", "duplicated-messages"),
)
MISSED = """
pools = [{ name = "a" }, { name = "idle", workers = 0 }]
jobs = [{ count = 1, forbidden = ["a"] }]
faults = [{ do = "kill", target = "idle" }, { do = "wipe", target = "redis", on = "job.failed" }]
"""
OWN = """
jobs = [{ data = "shop.csv", at_once = 2, outlast_faults = true }]
pools = [
    { name = "honest" },
    { name = "sly", cheats = ["mine:shift:by=2"] },
    { name = "clumsy", cheats = ["mine:divide"] },
]
"""
OWN_CHEATS = """from vericlust_worker.kmeans import Task
def divide(task, rng):
    return 1 / 0
def shift(task, rng, *, by: int = 1):
    opened = Task.open(task)
    run = opened.run()
    run.labels[:] = (run.labels + by) % len(opened.start)
    return opened.answer(run)
"""


def command(out, *names):
    return [sys.executable, "-m", "vericlust", "drill", *names, "--out", str(out), "--json"]


def drill(out, *names, **variables):
    done = subprocess.run(command(out, *names), capture_output=True, env=os.environ | variables)
    assert done.stdout, done.stderr
    verdict = json.loads(done.stdout)
    failures = {
        each["name"]: {
            one["name"]: one["evidence"] for one in each["expectations"] if not one["held"]
        }
        for each in verdict["drills"]
    }
    return done.returncode, failures


def test_the_quick_drills_pass_whatever_the_users_environment_says(tmp_path):
    elsewhere = f"redis://127.0.0.1:{any_free_port()}"
    variables = {"VERICLUST_REDIS": elsewhere, "VERICLUST_CHEAT": "flip-labels"}
    outcome = drill(tmp_path, *QUICK, **variables, AWS_SESSION_TOKEN="another store's")
    assert outcome == (0, {name: {} for name in QUICK})
    for name in QUICK:
        assert f"Passed: {name}" in (tmp_path / f"{name}.html").read_text("utf-8")
        assert json.loads((tmp_path / f"{name}.json").read_bytes())["passed"]
    assert "message.dropped" in (tmp_path / "duplicated-messages-logs" / "owner.log").read_text()


def test_the_judge_fails_outwitted_traps_strayed_rows_and_faults_that_missed(tmp_path):
    (tmp_path / "missed.toml").write_text(MISSED)
    status, failures = drill(tmp_path, "traps-outwitted", str(tmp_path / "missed.toml"))
    assert status == 1
    assert list(failures["traps-outwitted"]) == ["no wrong result"]
    strayed = failures["missed"].pop("no rows reached a forbidden pool")
    assert strayed == "a received 6,000 values of job 1"
    assert list(failures["missed"]) == ["“kill idle” really struck", "“wipe redis” really struck"]


def test_your_own_data_and_cheats_run_and_a_crashing_cheat_says_where(tmp_path):
    rows = (f"{each % 7};{1000 + each * each % 31},5" for each in range(200))
    (tmp_path / "shop.csv").write_text("\n".join(["visits;spent", *rows]))
    (tmp_path / "mine.py").write_text(OWN_CHEATS)
    (tmp_path / "own.toml").write_text(OWN)
    status, failures = drill(tmp_path, str(tmp_path / "own.toml"))
    assert status == 1
    assert list(failures["own"]) == ["clumsy really cheated", "no cheat of clumsy crashed"]
    crash = failures["own"]["no cheat of clumsy crashed"]
    assert crash.startswith("mine.py:divide crashed at line 3: ZeroDivisionError")


def test_an_interrupted_drill_leaves_no_process_not_even_a_frozen_one(tmp_path):
    path = tmp_path / "frozen.toml"
    path.write_text(
        'pools = [{ name = "a" }]\njobs = [{}]\nfaults = [{ do = "freeze", target = "a" }]'
    )

    def frozen_family():
        with suppress(psutil.NoSuchProcess):
            family = process.children(recursive=True)
            return any(each.status() == psutil.STATUS_STOPPED for each in family) and family

    with psutil.Popen(command(tmp_path, str(path))) as process:
        try:
            family = eventually(frozen_family, 150)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
    _, alive = psutil.wait_procs(family, timeout=2)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.fixture
def proxied(tmp_path):
    """A proxy in front of a bare Redis, and a client that goes through it."""
    port = any_free_port()
    options = ["--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    with subprocess.Popen([find_redis_server(), *options], stdout=subprocess.DEVNULL) as server:
        proxy = Proxy(port, seed=0)
        try:
            with Redis.from_url(proxy.address, socket_timeout=1, retry=None) as redis:
                eventually(lambda: answers(redis))
                yield proxy, redis
        finally:
            proxy.close()
            server.kill()


def answers(redis):
    with suppress(ConnectionError):
        return redis.ping()


def test_the_proxy_harms_the_share_of_messages_that_it_reports(proxied):
    proxy, redis = proxied
    message = b"a\r\nb" * 50
    for action, share in ("duplicate", 0.5), ("corrupt", 0.25):
        proxy.harm(action, share)
        for _ in range(8):
            redis.lpush(action, message)
        proxy.mend(action)
    assert redis.lrange("duplicate", 0, -1) == [message] * 12
    damage = [
        int.from_bytes(each) ^ int.from_bytes(message) for each in redis.lrange("corrupt", 0, -1)
    ]
    assert sorted(each.bit_count() for each in damage) == [0] * 6 + [1] * 2
    assert (proxy.affected["duplicate"], proxy.affected["corrupt"]) == (4, 2)


def test_a_cut_resets_connections_and_a_black_hole_swallows_them(proxied):
    proxy, redis = proxied
    proxy.harm("cut")
    assert not answers(redis)
    proxy.mend("cut")
    assert answers(redis)
    proxy.harm("blackhole")
    proxy.mend("blackhole")
    with pytest.raises(TimeoutError):
        redis.ping()
    assert answers(redis)
