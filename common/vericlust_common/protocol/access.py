"""Bearer tokens, with which the gateway acts for a login, and the requests about them."""

import hashlib
import secrets
from typing import Annotated, Literal

import msgspec

from vericlust_common.protocol.messages import Message, Name, Seconds
from vericlust_common.protocol.payloads import Sha256

MAX_TOKEN_CHARACTERS = 200
MAX_TOKENS = 100
"""For each login."""
TOKEN_PREFIX = "vct_"
"""It lets a scanner find a token that has leaked."""
_ID_CHARACTERS = 16

Label = Annotated[str, msgspec.Meta(max_length=200)]


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(32)


def token_sha256(token: str) -> str:
    """A token has 256 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()


def token_id(sha256: str) -> str:
    return sha256[:_ID_CHARACTERS]


class TokenStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A token as `vericlust client tokens` shows it. Times are Unix seconds."""

    id: str
    client: str
    label: str
    read_only: bool
    made_by: str
    made: float
    expires: float | None


class Identify(Message, frozen=True, kw_only=True):
    """Ask whom the owner takes the caller for."""


class AddToken(Message, frozen=True, kw_only=True):
    """Make a token stand for a client. The owner learns only its hash."""

    client: Name
    sha256: Sha256
    label: Label = ""
    read_only: bool = False
    expires_in: Seconds | None = None


class ListTokens(Message, frozen=True, kw_only=True):
    """Ask for one page of tokens, in the order of their ids."""

    after: str = ""


class RevokeToken(Message, frozen=True, kw_only=True):
    """End a token."""

    id: str


class Identity(Message, frozen=True, kw_only=True):
    """The login behind a request, and what it may do."""

    client: str
    role: Literal["operator", "submitter", "viewer"]
    read_only: bool
    token: str = ""
    """The token's id, if the request came with one."""

    @property
    def sees_all(self) -> bool:
        return self.role != "submitter"

    @property
    def may_change(self) -> bool:
        return not self.read_only

    @property
    def manages(self) -> bool:
        return self.role == "operator" and not self.read_only


class Tokens(Message, frozen=True, kw_only=True):
    """One page of tokens."""

    tokens: list[TokenStatus]


AccessRequest = Identify | AddToken | ListTokens | RevokeToken
AccessReply = Identity | Tokens
