"""The gateway's way to the owner, on behalf of the tokens that it is shown."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anyio import CapacityLimiter, to_thread
from starlette.requests import HTTPConnection

from vericlust.client import Client
from vericlust.client.connection import Connection
from vericlust.deployment.gateway_login import gateway_credential
from vericlust_common.errors import UnfinishedError
from vericlust_common.protocol.access import TOKEN_PREFIX, Identity, token_sha256
from vericlust_common.protocol.refusals import LimitError, TokenError
from vericlust_gateway.settings import MAX_LONG_REQUESTS, MAX_LONG_REQUESTS_A_LOGIN, Settings

NO_OWNER = "the gateway cannot reach the owner"
"""All that a stranger is told. The log has the cause, with the address of Redis."""
_PATIENCE_SECONDS = 2
_RECHECK_SECONDS = 5
_REMEMBERED_TOKENS = 10_000
_is_token = re.compile(rf"{TOKEN_PREFIX}[0-9a-f]{{64}}").fullmatch


class Gateway:
    """The gateway's login. By itself it can only take the webhooks' posts."""

    def __init__(self, credential: str | Path, settings: Settings | None = None) -> None:
        """`credential` is its file, or the deployment's folder. Raises InputError."""
        self.settings = settings or Settings()
        self.own = Connection(gateway_credential(credential), _PATIENCE_SECONDS, ["gateway"])
        self.small_uploads: Path | None = None
        """A folder in memory. On a disk, even making a file waits for other programs' commits."""
        self.stopping = False
        """Streams and waits end once this is set, so that they do not hold a shutdown up."""
        self._known: dict[str, tuple[Identity, float]] = {}
        """By a token's hash: whose it was, and when the owner last said so."""
        self._strangers = CapacityLimiter(1)
        self._long_requests = Counter[str]()

    def connection(self, token: str) -> Connection:
        """The owner checks the token at every request. Raises TokenError if it cannot be one."""
        if not _is_token(token):
            raise TokenError(f"that is no token: one is {TOKEN_PREFIX} and 64 hexadecimal digits")
        return self.own.acting_for(token)

    def client(self, token: str) -> Client:
        """A client with the token's rights. It is cheap, and must not be closed."""
        return Client.over(self.connection(token))

    async def identify(self, token: str) -> Identity:
        """Whose the token was a moment ago, so that a stranger's upload is never read.

        This grants nothing. Raises TokenError or UnfinishedError.
        """
        key = token_sha256(token)
        identity, checked = self._known.get(key, (None, 0.0))
        if identity and time.monotonic() < checked + _RECHECK_SECONDS:
            return identity
        # Unknown tokens go one at a time, so that guessing cannot keep the owner busy.
        limiter = None if identity else self._strangers
        try:
            identity = await to_thread.run_sync(self.client(token).identity, limiter=limiter)
        except TokenError:
            self._known.pop(key, None)
            raise
        except UnfinishedError as error:
            if identity:
                raise
            raise UnfinishedError(NO_OWNER) from error
        if len(self._known) >= _REMEMBERED_TOKENS:
            self._known.clear()
        self._known[key] = identity, time.monotonic()
        return identity

    def require_running(self) -> None:
        """Raises UnfinishedError."""
        if self.stopping:
            raise UnfinishedError("this gateway is stopping; ask again")

    @contextmanager
    def long_request(self, identity: Identity) -> Iterator[None]:
        """Count a request that may stay open. Use it on the event loop. Raises LimitError."""
        counts, client = self._long_requests, identity.client
        if counts[client] >= MAX_LONG_REQUESTS_A_LOGIN or counts.total() >= MAX_LONG_REQUESTS:
            raise LimitError(
                f"too many uploads, streams and waits are open: a login may have "
                f"{MAX_LONG_REQUESTS_A_LOGIN}, and the gateway {MAX_LONG_REQUESTS}"
            )
        counts[client] += 1
        try:
            yield
        finally:
            counts[client] -= 1


def gateway_of(request: HTTPConnection) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway
