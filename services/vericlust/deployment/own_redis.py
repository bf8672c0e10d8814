"""The files of a deployment's own Redis: redis.conf, a certificate and its key."""

import re
from pathlib import Path
from string import Template

from vericlust.deployment.certificates import make_certificate
from vericlust_common.errors import InputError
from vericlust_common.protocol.credentials import Credential, Endpoint, OwnerCredential
from vericlust_owner.broker import logins

LOOPBACK = "127.0.0.1"
CONFIGURATION, CERTIFICATE, KEY = "redis/redis.conf", "redis/redis.crt", "redis/redis.key"
_TLS_LISTENER = """port 0
tls-port {port}
tls-cert-file redis.crt
tls-key-file redis.key
tls-auth-clients no"""
_LISTENER_LINE = r"(?:bind|port|tls-port|tls-cert-file|tls-key-file|tls-auth-clients)"


def is_remote(host: str) -> bool:
    """Raises InputError for what is not a host."""
    if not re.fullmatch(r"[A-Za-z0-9.:-]{1,253}", host):
        shown = host.rpartition("@")[2].partition("?")[0]  # A URL may hold a password.
        raise InputError(f"the host must be only a host name or an IP address: {shown!r}")
    return host not in (LOOPBACK, "localhost")


def make_endpoint(host: str, port: int, tls: bool) -> tuple[Endpoint, dict[str, bytes]]:
    """Returns also the files for TLS, which any host but loopback turns on."""
    location = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if not (is_remote(host) or tls):
        return Endpoint(address=f"redis://{location}"), {}
    certificate, private_key = make_certificate(host)
    files = {CERTIFICATE: certificate.encode(), KEY: private_key}
    return Endpoint(address=f"rediss://{location}", certificate=certificate), files


def configuration(
    owner: OwnerCredential, operator: Credential, host: str, port: int, megabytes: int
) -> str:
    return Template(Path(__file__).with_name("redis.conf").read_text()).substitute(
        listener=_listener(owner.redis, host, port),
        maxmemory=f"{megabytes}mb",
        # A tenth fits in what the owner leaves free. One of its replies can take 40 MiB, though.
        maxmemory_clients="10%" if megabytes >= 640 else "64mb",
        owner=_user(owner),
        operator=_user(operator),
    )


def with_user(text: str, credential: OwnerCredential | Credential) -> str:
    """redis.conf with this user in place of its earlier ones, and all other lines as they were."""
    return _replacing(text, rf"user[ \t]+{credential.login}(?:@\d+)?", _user(credential))


def with_listener(text: str, endpoint: Endpoint, host: str, port: int) -> str:
    return _replacing(text, _LISTENER_LINE, _listener(endpoint, host, port))


def _replacing(text: str, beginning: str, lines: str) -> str:
    """Put `lines` in place of the first line that begins so, or at the end, and drop the others."""
    first, *rest = re.split(rf"(?im)^[ \t]*{beginning}[ \t].*\n?", text.rstrip("\n") + "\n")
    return f"{first}{lines}\n{''.join(rest)}"


def _listener(endpoint: Endpoint, host: str, port: int) -> str:
    ports = (_TLS_LISTENER if endpoint.certificate else "port {port}").format(port=port)
    return f"bind {'* -::*' if is_remote(host) else LOOPBACK}\n{ports}"


def _user(credential: OwnerCredential | Credential) -> str:
    if isinstance(credential, OwnerCredential):
        return f"user {credential.user} {' '.join(logins.owner_rules(credential))}"
    return f"user {credential.user} {' '.join(logins.rules(credential.party(), ''))}"
