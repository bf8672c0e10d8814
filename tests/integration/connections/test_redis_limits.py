"""What redis.conf bounds, and what it keeps on disk."""

import logging
import socket
import time
from contextlib import ExitStack, suppress

from redis import AuthenticationError

from tests.integration.connections.support import answers, running_redis
from tests.integration.support import eventually
from vericlust_owner.broker.pressure import Pressure

CHUNK = bytes(2 * 2**20 + 2**10)


def open_socket(stack, sockets):
    address = stack.credential.redis.host_and_port()
    return sockets.enter_context(socket.create_connection(address, timeout=10))


def test_a_snapshot_of_the_first_release_is_neither_loaded_nor_left(tmp_path):
    with running_redis(tmp_path, "save 3600 1") as (stack, admin):
        admin.set("rows", "private")
        admin.save()
        stack.services["redis"].kill()
        stack.start_redis()
        eventually(lambda: answers(admin))
        assert admin.dbsize() == 0
        admin.set("rows", "private")
    assert not list(stack.layout.redis.glob("*.rdb"))


def test_a_new_redis_conf_keeps_no_snapshot(tmp_path):
    with running_redis(tmp_path) as (stack, admin):
        service = stack.services["redis"]
        service.command = [service.command[0], "redis.conf"]
        service.start()
        eventually(lambda: answers(admin))
        admin.set("rows", "private")
    assert not list(stack.layout.redis.glob("*.rdb"))


def test_idle_sockets_are_closed_and_an_honest_client_never_notices(tmp_path):
    with running_redis(tmp_path) as (stack, admin), ExitStack() as sockets:
        assert admin.config_get("timeout") == {"timeout": "60"}
        admin.config_set("timeout", 1)
        owner = sockets.enter_context(stack.credential.connect())
        owner.ping()
        assert open_socket(stack, sockets).recv(1) == b""
        time.sleep(0.3)
        assert owner.ping()


def test_a_connection_is_replaced_before_redis_would_close_it(tmp_path, monkeypatch):
    with running_redis(tmp_path) as (_, admin):
        first = admin.client_id()
        assert admin.client_id() == first
        monkeypatch.setattr("vericlust_common.protocol.redis_connection.MAX_IDLE_SECONDS", 0.1)
        time.sleep(0.2)
        assert admin.client_id() != first


def test_half_sent_commands_are_evicted_and_the_owner_is_not(tmp_path):
    with running_redis(tmp_path, redis_megabytes=512) as (stack, admin), ExitStack() as sockets:
        owner = sockets.enter_context(stack.credential.connect())
        for _ in range(16):
            owner.lpush("list", CHUNK)
        connection = owner.connection_pool.get_connection()
        connection.send_command("RPOP", "list", 16)  # Its reply waits in Redis, as the largest.
        for _ in range(60):
            with suppress(ConnectionError):
                parked = open_socket(stack, sockets)
                parked.sendall(b"AUTH admin admin\r\n")
                parked.recv(5)
                parked.sendall(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%b" % (len(CHUNK), CHUNK[1:]))
        eventually(lambda: admin.info("stats")["evicted_clients"], seconds=5)
        assert admin.info("memory")["mem_clients_normal"] < 70 * 2**20
        assert connection.read_response() == [CHUNK] * 16


def test_an_owner_with_the_rules_of_the_first_release_still_connects(tmp_path):
    with running_redis(tmp_path) as (stack, admin), stack.credential.connect() as owner:
        admin.execute_command("ACL SETUSER owner -client|no-evict")
        assert owner.ping()


def test_a_server_that_quotes_the_password_back_is_not_quoted(tmp_path):
    with running_redis(tmp_path) as (stack, _), stack.credential.connect() as owner:
        with (stack.layout.redis / "redis.conf").open("a") as configuration:
            configuration.write('rename-command AUTH ""\n')
        stack.services["redis"].start()

        def refusal():
            try:
                owner.ping()
            except Exception as error:
                return "refused" not in str(error) and error

        error = eventually(refusal)
        assert stack.credential.password[:16] not in str(error)
        assert isinstance(error, AuthenticationError)


def test_pressure_on_connections_is_logged_once_a_minute(tmp_path, caplog):
    def logged(at):
        nonlocal now
        now = at
        caplog.clear()
        pressure.check()
        return [record.fields for record in caplog.records if record.levelno == logging.WARNING]

    with running_redis(tmp_path, "maxclients 10") as (stack, admin):
        now = 0
        pressure = Pressure(stack.credential.connect(), clock=lambda: now)
        assert logged(at=0) == []
        with ExitStack() as sockets:
            for _ in range(8):
                open_socket(stack, sockets)
            eventually(lambda: admin.info("clients")["connected_clients"] == 10)
            assert [(each["connections"], each["refused"]) for each in logged(at=1)] == [(10, 0)]
            assert b"max number" in open_socket(stack, sockets).recv(100)
            assert logged(at=2) == []
        eventually(lambda: admin.info("clients")["connected_clients"] == 2)
        assert [(each["connections"], each["refused"]) for each in logged(at=61)] == [(2, 1)]
        assert logged(at=200) == []
