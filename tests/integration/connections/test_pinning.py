"""A Redis whose certificate the system trusts, but which is not the one that was pinned."""

import pytest
from msgspec.structs import replace
from redis import ConnectionError

from tests.integration.connections.support import running_redis
from vericlust import InputError
from vericlust.deployment.certificates import make_certificate
from vericlust_common.protocol.credentials import Credential
from vericlust_common.runtime.celery_adapter.app import celery_app
from vericlust_common.runtime.settings import RuntimeSettings


@pytest.fixture(scope="module")
def credential(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("d"), tls=True) as (stack, admin):
        credential = Credential.load(stack.layout.pool("a"), "pool")
        admin.execute_command("ACL SETUSER pool:a on +ping", f">{credential.password}")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SSL_CERT_FILE", str(stack.layout.redis / "redis.crt"))
            yield credential


def pinning(credential, certificate):
    return replace(credential, redis=replace(credential.redis, certificate=certificate))


def through_redis_py(credential):
    with credential.connect() as redis:
        redis.ping()


def through_kombu(credential):
    settings = RuntimeSettings.of(credential, "w", frozenset(), print, threads=1)
    with celery_app(settings).connection_for_read() as connection:
        connection.transport.create_channel(connection.transport).close()


@pytest.mark.parametrize("reach", [through_redis_py, through_kombu])
def test_only_the_pinned_certificate_is_trusted(credential, reach):
    reach(credential)
    reach(pinning(credential, None))  # The system does vouch for this server.
    with pytest.raises(ConnectionError, match="certificate verify failed"):
        reach(pinning(credential, make_certificate("localhost")[0]))


@pytest.mark.parametrize("certificate", ["", "rubbish", "é"])
def test_a_damaged_certificate_does_not_fall_back_on_the_systems(credential, certificate):
    with pytest.raises(InputError, match="certificate is damaged"):
        through_redis_py(pinning(credential, certificate))
