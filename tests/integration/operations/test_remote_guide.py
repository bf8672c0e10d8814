"""The steps of docs/remote-workers.md, with loopback standing in for the network."""

import signal
import subprocess
import sys

import msgspec
import psutil
import pytest
from redis import ConnectionError as RedisConnectionError

from tests.integration.support import eventually, history, is_alive, small_job
from vericlust import Client
from vericlust.cli import main
from vericlust.deployment.certificates import make_certificate
from vericlust.deployment.creation import any_free_port
from vericlust_common.protocol.credentials import Credential


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "vericlust", *arguments], text=True, **options)


def test_one_file_lets_a_worker_join_over_tls_and_ctrl_c_ends_everything(tmp_path):
    laptop, remote = str(tmp_path / "laptop"), tmp_path / "remote"
    remote.mkdir()
    assert main(["init", laptop, "--pools", "home", "--tls", "--port", str(any_free_port())]) == 0
    processes = [up := start("up", laptop, "--slots", "1", stdout=subprocess.PIPE)]
    try:
        assert up.stdout.readline() == "ready\n"
        assert main(["up", laptop]) == 2
        where = ["--deployment", laptop]
        assert main(["pool", "add", "cloud", "--out", str(remote / "cloud.toml"), *where]) == 0
        assert main(["pool", "quarantine", "home", *where]) == 0
        processes.append(start("worker", "cloud.toml", "--slots", "1", cwd=remote))
        with Client(laptop) as client:
            job = client.submit(small_job(rows=20_000))
            assert history(client.wait(job)) == [("cloud", "accepted")]

        credential = Credential.load(remote / "cloud.toml", "pool")
        assert credential.connect().ping()
        plain = credential.redis.address.replace("rediss:", "redis:")
        for endpoint in (
            msgspec.structs.replace(credential.redis, address=plain, certificate=None),
            msgspec.structs.replace(credential.redis, certificate=make_certificate("localhost")[0]),
        ):
            with pytest.raises(RedisConnectionError):
                endpoint.connect(credential.login, credential.password).ping()
    finally:
        family = [child for each in processes for child in psutil.Process(each.pid).children(True)]
        for process in reversed(processes):
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=90)
    assert [process.returncode for process in processes] == [0, 0]
    assert len(family) >= 6
    eventually(lambda: not any(map(is_alive, family)), seconds=10)
