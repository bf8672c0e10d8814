"""Routes each request to the code that answers it, and turns errors into refusals."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec
from redis import RedisError

from vericlust_common import logs
from vericlust_common.errors import InputError, UnfinishedError, VericlustError
from vericlust_common.protocol.access import TokenStatus
from vericlust_common.protocol.channels import MAX_MESSAGE_BYTES
from vericlust_common.protocol.client_messages import Changed, Pending, Refusal, Reply, Request
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.refusals import code_of
from vericlust_common.storage import TransitError
from vericlust_common.storage.redis import RedisStore
from vericlust_owner.api.rights import require_right
from vericlust_owner.ledger import DiskFullError, Ledger
from vericlust_owner.loop import Loop

T = TypeVar("T")
# A request dated further than this from the owner's clock is refused, and a nearer one is
# remembered, so no request can be replayed.
REQUEST_SECONDS = 600
Route = Callable[["Caller", Any], Reply | None]
"""Answers one type of request. None means that the reply will come later."""


@dataclass(frozen=True)
class Caller:
    """The client behind one request, with the means to exchange arrays and to reply."""

    party: Party
    request: str
    send: Callable[[Reply], None]
    uploads: Callable[[], RedisStore]
    downloads: Callable[[], RedisStore]
    token: TokenStatus | None = None
    """Set if the gateway acts for the client."""

    @property
    def name(self) -> str:
        return self.party.name

    @property
    def is_operator(self) -> bool:
        return self.party.role == "operator"

    @property
    def sees_all(self) -> bool:
        """Whether it may see other clients' jobs, datasets and usage."""
        return self.party.role in ("operator", "viewer")


class RequestHandler:
    """Gives each request one reply, after the commit that the reply rests on."""

    def __init__(self, loop: Loop, authenticate: Callable[[Caller, str], Caller]) -> None:
        """`authenticate` gives the client that a token stands for."""
        self._loop = loop
        self._authenticate = authenticate
        self._routes: dict[type, Route] = {}
        self._in_progress: set[str] = set()

    def add_routes(self, routes: Mapping[type, Route]) -> None:
        self._routes |= routes

    def handle(self, caller: Caller, request: Request) -> None:
        if caller.request in self._in_progress:
            self._loop.after_commit(caller.send, Pending())
        else:
            self.respond(caller, partial(self._answer, caller, request))

    def respond(self, caller: Caller, make_reply: Callable[[], Reply | None]) -> None:
        self._in_progress.discard(caller.request)
        try:
            reply = make_reply()
        except DiskFullError:
            raise  # The ledger must roll back. The client then asks again.
        except (VericlustError, RedisError) as error:
            reply = _refusal(error)
        if reply is not None:
            self._loop.after_commit(caller.send, reply)

    def respond_later(self, caller: Caller, make_reply: Callable[[], Reply | None]) -> None:
        """Go on with a request in the loop's next turn, so that others get theirs."""
        self._in_progress.add(caller.request)
        self._loop.call(self.respond, caller, make_reply)

    def respond_after(
        self, caller: Caller, work: Callable[[], T], then: Callable[[T], Reply], *, slow: bool
    ) -> None:
        """Do `work`, on another thread if it is slow, and reply with what `then` makes of it."""

        def attempt() -> Callable[[], Reply]:
            try:
                return partial(then, work())
            except Exception as error:
                if not isinstance(error, VericlustError | RedisError | OSError):
                    logs.exception("request.crashed", client=caller.name)
                return partial(_refusal, error)

        if slow:
            self._in_progress.add(caller.request)
            self._loop.in_background(attempt, partial(self.respond, caller))
        else:
            self.respond(caller, attempt())

    def _answer(self, caller: Caller, request: Request) -> Reply | None:
        if abs(skew := time.time() - request.sent) > REQUEST_SECONDS:
            raise UnfinishedError(
                f"the request is dated {abs(skew):.0f} s from the owner's clock; check both clocks"
            )
        if request.token:
            caller = self._authenticate(caller, request.token)
        require_right(caller.party.role, caller.token, type(request.body))
        return self._routes[type(request.body)](caller, request.body)


def once(ledger: Ledger, route: Route) -> Route:
    """Answer a repeated change from memory. A route that replies later calls `remember` itself."""

    def remembering(caller: Caller, body: Any) -> Reply | None:
        if (count := ledger.recall_request(caller.request)) is not None:
            return Changed(count=count)
        reply = route(caller, body)
        return remember(ledger, caller, reply) if isinstance(reply, Changed) else reply

    return remembering


def remember(ledger: Ledger, caller: Caller, reply: Changed) -> Changed:
    ledger.remember_request(caller.request, reply.count, 2 * REQUEST_SECONDS)
    return reply


def fitting(items: Iterable[T]) -> list[T]:
    """As many of a page's items as fit in a reply. Each may name a thousand pools."""
    page, room = [], MAX_MESSAGE_BYTES // 2
    for item in items:
        page.append(item)
        if (room := room - len(msgspec.msgpack.encode(item))) < 0:
            break
    return page


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, TransitError | RedisError):
        return Refusal(cause="resend", message=str(error))
    if isinstance(error, OSError):
        return Refusal(cause="unfinished", message=f"the owner's disk failed: {error.strerror}")
    if isinstance(error, InputError):
        message = error.with_options[:10_000]
        return Refusal(cause="input", message=message, parts=error.parts, code=code_of(error))
    return Refusal(cause="unfinished", message=str(error)[:10_000], code=code_of(error))
