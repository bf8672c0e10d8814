"""Where the gateway listens, whom it answers, and its limits."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vericlust_common.errors import Advice, InputError

MAX_JSON_BYTES = 2**16
MAX_FILES = 1000
MAX_WAIT_SECONDS = 300
MAX_SILENCE_SECONDS = 60
"""Between two pieces of a request's body."""
MAX_LONG_REQUESTS = 512
MAX_LONG_REQUESTS_A_LOGIN = 128
"""Uploads, event streams and requests that wait for a job."""

_LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})
_Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `vericlust serve`. Making one raises InputError if it would be unsafe."""

    host: str = "127.0.0.1"
    port: int = 8390
    certificate: Path | None = None
    key: Path | None = None
    proxy: Sequence[str] = ()
    """The addresses or networks from which a proxy connects."""
    hostname: Sequence[str] = ()
    """The names by which users reach it."""
    max_upload: int = 16 * 10**9

    def __post_init__(self) -> None:
        if self.key and not self.certificate:
            raise InputError(Advice("key"), " needs ", Advice("certificate"))
        if not (self.proxy_networks or self.certificate or is_loopback(self.host)):
            raise InputError(
                f"on {self.host}, tokens and data would cross the network in plaintext; give ",
                *(Advice("certificate"), " and ", Advice("key"), ", or name the proxy that adds "),
                *("TLS with ", Advice("proxy")),
            )
        for name in self.hostname:
            if not name or host_in(name) != name.lower().strip("[]"):
                raise InputError(Advice("hostname"), f" takes only a name, not {name!r}")

    @cached_property
    def proxy_networks(self) -> list[_Network]:
        try:
            return [ipaddress.ip_network(each) for each in self.proxy]
        except ValueError as error:
            raise InputError(
                Advice("proxy"), f" takes an address or a network such as 10.0.0.0/8: {error}"
            ) from error

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http{'s' if self.certificate else ''}://{host}:{self.port}"

    def answers_to(self, header: str) -> bool:
        """Whether a Host header is ours. A page may point its own name at a private address."""
        if self.certificate and not self.hostname:
            return True  # A browser has held the name against the certificate.
        return host_in(header) in self._names

    def admits(self, peer: str) -> bool:
        """Behind a proxy, any other peer would be sending its token in plaintext."""
        if self.certificate or not self.proxy or is_loopback(peer):
            return True
        address = ipaddress.ip_address(peer)
        return any(address in network for network in self.proxy_networks)

    @cached_property
    def _names(self) -> frozenset[str]:
        return _LOOPBACK_NAMES | {self.host, *(name.lower().strip("[]") for name in self.hostname)}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def host_in(header: str) -> str:
    """A Host header's name, without its port or brackets."""
    header = header.lower()
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
