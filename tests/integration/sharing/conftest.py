import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from redis import RedisError

from tests.integration.support import eventually
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import find_redis_server
from vericlust_common.protocol.endpoint import Endpoint


class Server:
    """Somebody else's Redis or Valkey, and its administrator."""

    def __init__(self, program, port):
        self.program, self.address = program, f"redis://127.0.0.1:{port}"
        self.url = self.address.replace("//", "//admin:s%40cret@")
        self.admin = Endpoint(address=self.address).connect("admin", "s@cret")

    def answers(self):
        with suppress(RedisError):
            return self.admin.ping()

    def apply(self, commands):
        """As its administrator would: `vericlust acl DIR | redis-cli`."""
        client = shutil.which("redis-cli", path=Path(self.program).parent)
        login = ["--user", "admin", "--pass", "s@cret", "-p", self.address.rpartition(":")[2]]
        done = subprocess.run([client, *login], input=commands, capture_output=True, text=True)
        assert set(done.stdout.split()) <= {"OK", "0", "1"}, done.stdout

    def users(self, prefix=""):
        return {name for name in self.admin.acl_users() if name.startswith(prefix)}


def find_program(kind):
    if kind == "redis":
        return find_redis_server()
    beside_python = shutil.which("valkey-server", path=Path(sys.prefix, "valkey", "bin"))
    program = beside_python or shutil.which("valkey-server")
    assert program, "valkey-server is missing; `make test` installs it"
    return program


@pytest.fixture
def start_server(tmp_path_factory):
    with ExitStack() as cleanup:

        def start(*lines, kind="redis", default="off"):
            folder, server = (
                tmp_path_factory.mktemp(kind),
                Server(find_program(kind), port := any_free_port()),
            )
            usual = ["bind 127.0.0.1", f"port {port}", 'save ""', f"user default {default}"]
            usual += ["user admin on >s@cret ~* &* +@all", "logfile log"]
            (folder / "conf").write_text("\n".join([*usual, *lines]))
            process = cleanup.enter_context(
                subprocess.Popen([server.program, "./conf"], cwd=folder)
            )
            cleanup.callback(process.kill)
            cleanup.callback(server.admin.close)
            eventually(server.answers, 20)
            return server

        yield start
