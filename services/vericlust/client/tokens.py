"""Make, list and revoke the bearer tokens that the gateway accepts."""

from dataclasses import dataclass, field

from vericlust.client.connection import Connection
from vericlust_common.errors import InputError
from vericlust_common.protocol import access
from vericlust_common.protocol.client_messages import Changed
from vericlust_common.protocol.messages import checked_name


@dataclass(frozen=True)
class NewToken:
    """A token that was just made. Its secret cannot be had again."""

    secret: str = field(repr=False)
    status: access.TokenStatus


class TokenClient:
    """The part of `Client` that is about tokens. An operator manages all, and others their own."""

    _connection: Connection

    def identity(self) -> access.Identity:
        """Whom the owner takes this client for."""
        return self._connection.ask(access.Identify(), access.Identity)

    def add_token(
        self,
        client: str,
        *,
        label: str = "",
        read_only: bool = False,
        expires_in: float | None = None,
    ) -> NewToken:
        """Make a token with that client's rights. `expires_in` is in seconds.

        It ends when its client is removed, and when its client or its maker is rotated.
        """
        if not label.isprintable():
            raise InputError(f"a token's label must be one line of text, not {label!r}")
        secret = access.new_token()
        add = access.AddToken(
            client=checked_name(client),
            sha256=access.token_sha256(secret),
            label=label,
            read_only=read_only,
            expires_in=expires_in,
        )
        return NewToken(secret, self._connection.ask(add, access.Tokens).tokens[0])

    def tokens(self) -> list[access.TokenStatus]:
        """The valid ones, by client and then oldest first."""
        found: list[access.TokenStatus] = []
        while page := self._connection.ask(
            access.ListTokens(after=found[-1].id if found else ""), access.Tokens
        ).tokens:
            found += page
        return sorted(found, key=lambda each: (each.client, each.made))

    def revoke_token(self, token: str) -> str:
        """End a token, given its id or the token itself, and return its id."""
        token = token.strip().lower()
        if token.startswith(access.TOKEN_PREFIX):
            token = access.token_id(access.token_sha256(token))
        self._connection.ask(access.RevokeToken(id=token), Changed)
        return token
