"""What every request passes before any route sees it, and before its body is read."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from vericlust_common.errors import VericlustError
from vericlust_gateway.access import Gateway
from vericlust_gateway.problems import NO_TOKEN, problem_response, status_of

HEALTH = "/healthz"
_EVERYWHERE = [(b"x-content-type-options", b"nosniff")]
_UNDER_V1 = [*_EVERYWHERE, (b"cache-control", b"no-store")]


class Guard:
    """Checks the peer and the Host header and, under /v1, the bearer token."""

    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._gateway = gateway
        self._app = app
        if proxies := list(gateway.settings.proxy):
            self._app = ProxyHeadersMiddleware(app, proxies)  # type: ignore[arg-type, assignment]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        in_api = f"{scope['path']}/".startswith("/v1/")

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = _UNDER_V1 if in_api else _EVERYWHERE
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        headers = Headers(scope=scope)
        refusal = self._check_origin(scope, headers)
        if in_api and not refusal:
            refusal = await self._check_token(scope, headers)
        await (refusal or self._app)(scope, receive, send_marked)

    def _check_origin(self, scope: Scope, headers: Headers) -> ASGIApp | None:
        settings, host = self._gateway.settings, headers.get("host", "")
        if scope["path"] == HEALTH:  # A probe comes from anywhere, and names an address.
            return None
        if scope["client"] and not settings.admits(scope["client"][0]):
            return problem_response(403, "this gateway answers only its proxy")
        if not settings.answers_to(host):
            detail = f"this gateway does not answer to {host[:100]!r}; name it with --hostname"
            return problem_response(421, detail)
        return None

    async def _check_token(self, scope: Scope, headers: Headers) -> ASGIApp | None:
        """No cookie counts here, so another site's page cannot act through a browser."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return problem_response(401, NO_TOKEN)
        try:
            identity = await self._gateway.identify(token := token.strip())
        except VericlustError as error:
            return problem_response(status_of(error), str(error))
        scope["auth"], scope["user"] = token, identity
        return None
