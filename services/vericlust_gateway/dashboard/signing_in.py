"""Signing in with a token, and the cookie that remembers it."""

import base64
import hashlib
import re
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl

from cryptography.fernet import Fernet, InvalidToken
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from vericlust.client import Client
from vericlust.client.connection import Connection
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol.access import Identity
from vericlust_common.protocol.refusals import TokenError
from vericlust_gateway.access import gateway_of
from vericlust_gateway.dashboard.responses import PageRoute, sign_in_page

router = APIRouter(route_class=PageRoute)

_SESSION_SECONDS = 7 * 86400
_MAX_FORM_BYTES = 4096
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")
"""A browser takes "//host" and "/\\host" for another site."""


class _Cookie:
    """Holds the token, encrypted.

    A browser sends a host's cookies to each of its ports. So that no other server there learns
    a token for the API, only this gateway can read it.
    """

    def __init__(self, request: Request) -> None:
        credential = gateway_of(request).own.credential
        key = hashlib.blake2b(b"dashboard cookie", key=credential.signing_key, digest_size=32)
        self._cipher = Fernet(base64.urlsafe_b64encode(key.digest()))
        self._request = request
        self._secure = request.url.scheme == "https"
        self._name = f"{'__Host-' * self._secure}vericlust-{credential.deployment_id}"

    def token(self) -> str:
        """Raises TokenError."""
        if self._name not in self._request.cookies:
            raise TokenError("")
        try:
            sealed = self._request.cookies[self._name].encode()
            return self._cipher.decrypt(sealed, _SESSION_SECONDS).decode()
        except InvalidToken:
            raise TokenError("your session has ended") from None

    def set(self, response: Response, token: str) -> None:
        sealed = self._cipher.encrypt(token.encode()).decode()
        response.set_cookie(self._name, sealed, secure=self._secure, httponly=True, samesite="lax")

    def delete(self, response: Response) -> None:
        response.delete_cookie(self._name, secure=self._secure, httponly=True)


@dataclass(frozen=True)
class Session:
    """The reader of a page, and two ways to ask the owner with the reader's rights."""

    me: Identity
    client: Client
    connection: Connection


async def _session(request: Request) -> Session:
    gateway, token = gateway_of(request), _Cookie(request).token()
    request.state.identity = me = await gateway.identify(token)
    return Session(me, gateway.client(token), gateway.connection(token))


SignedIn = Annotated[Session, Depends(_session)]


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            raise InputError(f"a form can hold at most {_MAX_FORM_BYTES:,} bytes")
    return dict(parse_qsl(body.decode(errors="replace")))


@router.get("/sign-in")
async def ask_for_token(request: Request) -> Response:
    return sign_in_page(request, 200, "/")


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    form = await _form(request)
    token, destination = form.get("token", "").strip(), form.get("destination", "")
    destination = destination if _OWN_ADDRESS.fullmatch(destination) else "/"
    try:
        await gateway_of(request).identify(token)
    except TokenError as error:
        return sign_in_page(request, 401, destination, str(error))
    except UnfinishedError:  # Its message says where Redis is, which a stranger need not learn.
        return sign_in_page(request, 503, destination, "the gateway cannot reach the owner")
    response = RedirectResponse(destination, 303)
    _Cookie(request).set(response, token)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    cookie, response = _Cookie(request), RedirectResponse("/sign-in", 303)
    cookie.token()
    cookie.delete(response)
    return response
