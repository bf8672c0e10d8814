"""Every secret is replaced while jobs run, and each old one is then refused."""

import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from redis import AuthenticationError, ConnectionError

import vericlust
from tests.integration.support import eventually, small_job
from vericlust import Client, JobOptions
from vericlust.cli import main
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential, OwnerCredential, read_toml
from vericlust_common.protocol.messages import Presence
from vericlust_common.protocol.records import PoolState


@contextmanager
def running(*arguments):
    command = [sys.executable, "-m", "vericlust", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


@contextmanager
def load(**client_by_pool):
    """Each client submits jobs to its pool, one after the other, and fetches their results."""
    outcomes, done = [], threading.Event()

    def work(pool, client):
        while not done.is_set():
            job = client.submit(small_job(len(outcomes), 20_000), JobOptions(pools=(pool,)))
            outcomes.append(client.result(job, timeout=150))

    def goes_on():
        count = len(outcomes)

        def every_pool_delivered():
            assert [each.result() for each in threads if each.done()] == []
            pools = {each.receipt.attempts[-1].pool for each in outcomes[count:]}
            return pools == set(client_by_pool)

        eventually(every_pool_delivered, 150)

    with ThreadPoolExecutor() as executor:
        threads = [executor.submit(work, *each) for each in client_by_pool.items()]
        try:
            yield outcomes, goes_on
        finally:
            done.set()
    for each in threads:
        each.result()


def read(path):
    return read_toml(path, OwnerCredential if path.name == "owner.toml" else Credential, "")


def rotate(folder, *options):
    assert main(["rotate", str(folder), *map(str, options)]) == 0


@contextmanager
def revoking(*files):
    """Afterwards each old password is refused, as its user's and as the new user's."""
    old = [read(path) for path in files]
    connections = [each.connect() for each in old]
    assert all(each.ping() for each in connections)
    yield
    for before, connection, path in zip(old, connections, files, strict=True):
        now = read(path)
        with pytest.raises(ConnectionError):
            connection.ping()
        for user in before.user, now.user:
            with pytest.raises(AuthenticationError), now.redis.connect(user, before.password) as r:
                r.ping()
        assert before.signing_key != now.signing_key
        assert not getattr(now, "seal_key", None) or before.seal_key != now.seal_key


def test_every_secret_is_rotated_under_load_and_each_old_one_is_refused(tmp_path):
    root, far, robot = tmp_path / "cluster", tmp_path / "far.toml", tmp_path / "robot.toml"
    create_deployment(root, Blueprint(pools=["a"], port=any_free_port(), tls=True))
    owner, operator, verifier = (root / f"{name}.toml" for name in ("owner", "client", "verifier"))
    pool, log = root / "pools/a.toml", root / "logs/owner.log"

    def record():
        return {each.pool: each for each in client.pools()}

    with running("up", root, "--slots", 1) as up:
        assert up.stdout.readline() == "ready\n"
        client = Client(root)
        client.add_pool("far", far)
        client.add_submitter("robot", robot)
        with (
            running("worker", far, "--slots", 1),
            load(a=client, far=Client(robot)) as (outcomes, goes_on),
        ):
            goes_on()
            vericlust.backup(root, tmp_path / "backup.zip")
            leaked, accepted = read(pool), record()["a"].accepted

            with revoking(operator, pool):
                rotate(root, "--client", "operator", "--pool", "a")
            assert "owner.stopped" not in log.read_text()
            # An old signing key is refused even by way of the new password.
            stale = leaked.channel().pack(Presence(worker="thief", slots=1, kinds=frozenset()))
            read(pool).connect().lpush(keyspace.outbox("pool:a"), stale)
            eventually(lambda: "the signature does not match" in log.read_text())
            assert "thief" not in record()["a"].workers
            goes_on()

            with revoking(verifier, operator, robot):
                rotate(root, "--verifier")
                shutil.move(root / "issued/client-robot.toml", robot)
            goes_on()

            # Other machines get their files first, and go on with the old until the change.
            before = read(owner)
            rotate(root, "--port", any_free_port(), "--leaked", "--prepare")
            with revoking(owner, operator, verifier, pool, far, robot):
                shutil.copy(root / "rotation/issued/pool-far.toml", far)
                shutil.copy(root / "rotation/issued/client-robot.toml", robot)
                goes_on()
                rotate(root)
            pinned = replace(read(owner).redis, certificate=before.redis.certificate)
            with pytest.raises(ConnectionError, match="certificate verify failed"):
                replace(read(owner), redis=pinned).connect().ping()
            goes_on()
            goes_on()  # The first round may have been computed before the change.

        assert {job.state for job in client.jobs()} == {"accepted"}
        assert sorted(job.job for job in client.jobs()) == sorted(o.receipt.job for o in outcomes)
        assert record()["a"].accepted > accepted
        assert {(p.state, p.rejected, p.lost) for p in record().values()} == {
            (PoolState.ACTIVE, 0, 0)
        }
        assert client.result(outcomes[0].receipt.job).receipt == outcomes[0].receipt

    assert {each.receipt.keys.owner for each in outcomes} == {
        before.keys.owner,
        read(owner).keys.owner,
    }
    for outcome in outcomes:
        (file := tmp_path / "receipt.json").write_bytes(outcome.receipt.to_json())
        assert vericlust.verify_receipt(file, keys=root).accepted
    secrets = {path: path.read_bytes() for path in (owner, operator, verifier, pool)}
    assert vericlust.restore(tmp_path / "backup.zip", root, force=True).jobs
    assert secrets == {path: path.read_bytes() for path in secrets}
