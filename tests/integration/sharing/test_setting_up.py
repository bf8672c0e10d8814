"""What `init --redis` and the owner refuse, and life without the right to manage logins."""

import json

import pytest
from redis import ConnectionError, ResponseError

import vericlust
from tests.integration.support import small_job
from vericlust import Client
from vericlust.cli import main
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import Stack
from vericlust_common.protocol.credentials import Credential, OwnerCredential
from vericlust_common.protocol.records import PoolState
from vericlust_common.protocol.renewal import is_accepted

EVICTING = ["maxmemory 100mb", "maxmemory-policy volatile-lru"]


def init(folder, url, *options):
    return main(["init", str(folder), "--redis", url, *options])


@pytest.mark.parametrize(
    ("lines", "default", "cause"),
    [
        (EVICTING, "off", "maxmemory-policy volatile-lru"),
        ([], "on nopass ~* +@all", "`default` user"),
        ([], "on nopass ~* +@all -ping", "`default` user"),
        (["user team:x"], "off", "a user named 'team:x'"),
    ],
)
def test_an_unfit_server_is_refused_by_name(start_server, tmp_path, capsys, lines, default, cause):
    server = start_server(*lines, default=default)
    users = server.users()
    assert init(tmp_path, server.url, "--prefix", "team") == 2
    assert cause in capsys.readouterr().err
    assert server.users() == users
    assert not list(tmp_path.iterdir())


def test_mistakes_are_named_and_the_password_is_never_shown_or_stored(
    start_server, tmp_path, capsys, monkeypatch
):
    server = start_server("maxmemory-policy allkeys-lru", default="on >theirs ~* +@all")
    server.admin.set("used:key", 1)
    for url, options, cause in [
        (server.url, ["--prefix", "used"], "a key named 'used:key'"),
        (server.url, ["--prefix", "a:b"], "cannot be a prefix"),
        (server.url, ["--prefix", "*"], "cannot be a prefix"),
        (server.url, ["--port", "1"], "do not go with --redis"),
        (server.url + "/3", [], "database 0"),
        (server.url.replace("cret", "cret!"), [], "refuses that user and password"),
        (server.url.replace(":s%40cret", ""), [], "VERICLUST_ADMIN_PASSWORD"),
        (server.url.removeprefix("redis://"), [], "must begin with redis://"),
    ]:
        assert init(tmp_path, url, *options) == 2
        message = capsys.readouterr().err
        assert cause in message
        assert "cret" not in message

    # Without a maxmemory its policy evicts nothing, and a default user with a password is no door.
    monkeypatch.setenv("VERICLUST_ADMIN_PASSWORD", "s@cret")
    assert init(tmp_path, server.url.replace(":s%40cret", "")) == 0
    assert is_accepted(OwnerCredential.load(tmp_path / "owner.toml"))
    assert not any("cret" in path.read_text() for path in tmp_path.rglob("*.*"))


def test_an_owner_denied_acl_and_config_leaves_logins_to_the_administrator(
    start_server, tmp_path, capsys
):
    server = start_server("user tenant on >pw ~* +@all -@admin", *EVICTING[:1])
    assert init(tmp_path, server.address.replace("//", "//tenant:pw@"), "--prefix", "t") == 0

    def apply_rules():
        capsys.readouterr()
        assert main(["acl", str(tmp_path)]) == 0
        server.apply(capsys.readouterr().out)

    apply_rules()
    with Stack(tmp_path) as stack, Client(tmp_path) as client:
        owner = stack.start_owner()
        stack.wait_until_ready()
        client.add_submitter("robot", robot := tmp_path / "robot")
        assert not is_accepted(Credential.load(robot, "submitter"))

        ejected = Credential.load(stack.layout.pool("a"), "pool").connect()
        client.set_pool_state("a", PoolState.EJECTED)
        with pytest.raises(ResponseError):  # It cannot fill Redis while its user is still there.
            ejected.lpush("t:pool:a:outbox", "flood")
        client.add_pool("a", tmp_path / "again")
        apply_rules()
        assert Credential.load(tmp_path / "again", "pool").connect().lpush("t:pool:a:outbox", "x")
        with pytest.raises(ConnectionError):  # Its open connection went with its user.
            ejected.ping()
        with Client(robot) as added:
            job = added.submit(small_job())

        old = Credential.load(tmp_path / "client.toml", "operator")
        assert main(["rotate", str(tmp_path), "--client", "operator", "--wait", "0"]) == 3
        assert "vericlust acl" in capsys.readouterr().err
        adding = [
            f"ACL SETUSER {name} {rules}" for name, rules in vericlust.acl(tmp_path).users.items()
        ]
        server.apply("\n".join(adding))
        assert "delete t:client:operator" in vericlust.rotate(tmp_path, wait=0).waiting_for
        apply_rules()
        assert vericlust.rotate(tmp_path).added_since_init == ["pool:a", "client:robot"]
        assert not is_accepted(old)
        assert client.status(job).job == job

        assert main(["acl", str(tmp_path), "--json"]) == 0
        assert set(json.loads(capsys.readouterr().out)["users"]) == server.users("t:")
        restarted = start_server(*vericlust.acl(tmp_path).lines)
        assert restarted.users("t:") == server.users("t:")

        server.admin.config_set("maxmemory-policy", "allkeys-lru")
        owner.start()
        owner.wait(30)
        assert owner.process.poll() == 2
        assert "evicts keys (maxmemory-policy allkeys-lru)" in owner.last_words()


def test_a_deployment_moves_between_servers_and_leaves_nothing_behind(start_server, tmp_path):
    first, second = start_server(), start_server(kind="valkey")
    assert init(tmp_path, first.url, "--prefix", "t") == 0
    with Stack(tmp_path) as stack, Client(tmp_path) as client:
        stack.start_owner()
        stack.wait_until_ready()
        job = client.submit(small_job())
        # The same server under another name needs no administrator.
        assert vericlust.rotate(
            tmp_path, redis=first.address.replace("127.0.0.1", "localhost")
        ).in_effect
        assert all(name.endswith("@1") for name in first.users("t:"))
        assert vericlust.rotate(tmp_path, redis=second.url).in_effect
        assert client.status(job).job == job
        (tmp_path / "client.toml").unlink()  # Operators often keep it on their own machines.
        assert vericlust.rotate(tmp_path, pools=["a"]).in_effect
        assert first.users("t:") == set()
        assert all(first.admin.ttl(key) > 0 for key in first.admin.scan_iter())


def test_a_replica_and_a_cluster_are_refused_by_name(start_server, tmp_path, capsys):
    primary = start_server().address.rpartition(":")[2]
    for lines, cause in [
        ([f"replicaof 127.0.0.1 {primary}"], "is a replica"),
        (["cluster-enabled yes", f"cluster-port {any_free_port()}"], "cluster-enabled yes"),
    ]:
        assert init(tmp_path, start_server(*lines).url) == 2
        assert cause in capsys.readouterr().err
