"""Makes the posts that the owner hands out, and tells it how each went.

The owner keeps every message until it hears of a success. So nothing is lost with this process,
and a receiver may get a message twice.
"""

import asyncio
from collections import Counter
from contextlib import suppress
from importlib.metadata import version

import httpx
from anyio import CapacityLimiter, to_thread

from vericlust.client.connection import Connection
from vericlust_common import logs
from vericlust_common.errors import InputError, VericlustError
from vericlust_common.protocol import webhooks as wire

_POLL_SECONDS = 0.5
_GATHER_SECONDS = 0.01
_MAX_ANSWER_BYTES = 2**16


class WebhookSender:
    """Several gateways may run one each, since the owner hands a post to only one of them."""

    def __init__(self, connection: Connection) -> None:
        """Raises InputError."""
        self._connection = connection
        self._outcomes: dict[str, str] = {}
        self._under_way = Counter[str]()
        self._settled = asyncio.Event()
        self._thread = CapacityLimiter(1)
        self._trouble = ""
        self._http = _http_client()

    async def run(self) -> None:
        """Until it is cancelled."""
        async with self._http as http, asyncio.TaskGroup() as posting:
            while True:
                for post in await self._exchange():
                    self._under_way[post.webhook] += 1
                    posting.create_task(self._post(http, post))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._settled.wait(), _POLL_SECONDS)
                await asyncio.sleep(_GATHER_SECONDS)

    async def _exchange(self) -> list[wire.Post]:
        self._settled.clear()
        take = wire.TakePosts(outcomes=dict(self._outcomes), under_way=dict(+self._under_way))
        try:
            reply = await to_thread.run_sync(
                self._connection.ask, take, wire.Posts, abandon_on_cancel=True, limiter=self._thread
            )
        except VericlustError as error:
            if str(error) != self._trouble:
                logs.warning("owner.unreachable", detail=str(error))
            self._trouble = str(error)
            return []
        self._trouble = ""
        for message in take.outcomes:
            del self._outcomes[message]
        return reply.posts

    async def _post(self, http: httpx.AsyncClient, post: wire.Post) -> None:
        error = (await _attempt(http, post))[: wire.MAX_ERROR_CHARACTERS]
        if error:
            logs.info("webhook.failed", webhook=post.webhook, message=post.id, detail=error)
        self._outcomes[post.id] = error
        self._under_way[post.webhook] -= 1
        self._settled.set()


def _http_client() -> httpx.AsyncClient:
    headers = {
        "content-type": "application/json",
        "user-agent": f"vericlust/{version('vericlust')}",
    }
    limits = httpx.Limits(max_connections=None)
    try:
        return httpx.AsyncClient(headers=headers, limits=limits, timeout=None)
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise InputError(
            "webhooks cannot be posted with this environment's SSL_CERT_FILE, HTTPS_PROXY, "
            f"HTTP_PROXY, ALL_PROXY or NO_PROXY: {error}"
        ) from error


async def _attempt(http: httpx.AsyncClient, post: wire.Post) -> str:
    """Why the post failed, or nothing. A redirect is a failure, and is not followed."""
    response = None
    try:
        async with (
            asyncio.timeout(wire.POST_SECONDS),
            http.stream("POST", post.url, headers=post.headers, content=post.body) as response,
        ):
            # Only a connection whose answer was read can be used again.
            async for _ in response.aiter_raw():
                if response.num_bytes_downloaded > _MAX_ANSWER_BYTES:
                    break
    except TimeoutError:
        failure = f"no answer in {wire.POST_SECONDS} s"
    except Exception as error:  # No address and no receiver may end the other posts.
        failure = f"{type(error).__name__}: {error}"
    if response is None:
        return failure
    # The status settles it, even if the rest of the answer never comes.
    return "" if response.is_success else f"it answered {response.status_code}"
