"""Sends pages, turns errors into pages, and refuses what another site asks for."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from vericlust_common.errors import InputError, VericlustError
from vericlust_common.protocol.refusals import ForbiddenError, TokenError
from vericlust_gateway.dashboard.assets import ADDRESSES
from vericlust_gateway.dashboard.templating import TEMPLATES
from vericlust_gateway.problems import status_of

_ON_PAGES = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
}
_ON_REPORTS_TOO = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under "no-referrer" a browser would hide the origin of our own forms too.
    "Referrer-Policy": "same-origin",
    "X-Frame-Options": "DENY",
}


def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    me = getattr(request.state, "identity", None)
    text = TEMPLATES.get_template(template).render(
        values, me=me, assets=ADDRESSES, path=request.url.path
    )
    return HTMLResponse(text, status, _ON_PAGES)


def sign_in_page(request: Request, status: int, destination: str, problem: str = "") -> Response:
    response = page(request, "sign_in.html", status, destination=destination, problem=problem)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


class PageRoute(APIRoute):
    """A route for people: its errors are pages, and only our own pages can post to it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method != "GET":
                    _require_own_page(request)
                response = await handle(request)
            except RequestValidationError as error:
                first = error.errors()[0]
                response = _error_page(request, InputError(f"{first['loc'][-1]}: {first['msg']}"))
            except VericlustError as error:
                response = _error_page(request, error)
            response.headers.update(_ON_REPORTS_TOO)
            return response

        return guarded


def _require_own_page(request: Request) -> None:
    """A SameSite cookie is not enough, since other ports and subdomains count as the same site."""
    # Browsers send Sec-Fetch-Site only over HTTPS and to localhost, and Origin with every post.
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    own = f"{request.url.scheme}://{request.url.netloc}"
    is_ours = site == "same-origin" if site else origin in (None, own)
    if not is_ours:
        raise ForbiddenError("only the dashboard's own pages can ask for this")


def _error_page(request: Request, error: VericlustError) -> Response:
    if isinstance(error, TokenError):
        url = request.url
        here = url.path + f"?{url.query}" * bool(url.query) if request.method == "GET" else "/"
        return sign_in_page(request, 401, here, str(error))
    status = status_of(error)
    return page(request, "error.html", status, code=status, problem=str(error))
