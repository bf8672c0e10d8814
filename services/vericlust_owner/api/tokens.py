"""Making, listing and revoking bearer tokens, and finding the login that one stands for."""

import hmac
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec

from vericlust_common import logs
from vericlust_common.protocol import access, keyspace
from vericlust_common.protocol.client_messages import Changed
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.records import PoolState
from vericlust_common.protocol.refusals import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    TokenError,
)
from vericlust_owner.api.requests import Caller, Route, fitting, once, remember
from vericlust_owner.ledger import Ledger
from vericlust_owner.ledger.tokens import TokenEntry


@dataclass(kw_only=True)
class TokenApi:
    """Answers requests about tokens. An operator manages all, and any other client its own."""

    ledger: Ledger
    public_key: Callable[[Party], bytes]
    """The key that a party of the ledger has now, after any rotation."""

    def routes(self) -> dict[type, Route]:
        return {
            access.Identify: self._identify,
            access.AddToken: self._add,
            access.ListTokens: self._list,
            access.RevokeToken: once(self.ledger, self._revoke),
        }

    def authenticate(self, caller: Caller, token: str) -> Caller:
        """The client for which the gateway acts. Raises TokenError."""
        if caller.party.role != "gateway":
            raise TokenError("only the gateway's login can act for a token")
        sha256 = access.token_sha256(token)
        entry = self.ledger.token(access.token_id(sha256))
        if not (entry and hmac.compare_digest(entry.sha256, sha256) and self._is_valid(entry)):
            raise TokenError(
                "this token is unknown, revoked or expired; `vericlust client token NAME` makes one"
            )
        party = self.ledger.parties()[_login(entry.status.client)].party
        return replace(caller, party=party, token=entry.status)

    def _is_valid(self, entry: TokenEntry) -> bool:
        expires = entry.status.expires
        return (expires is None or time.time() < expires) and all(
            self._key_of(login) == key for login, key in entry.public_keys.items()
        )

    def _key_of(self, login: str) -> bytes | None:
        entry = self.ledger.parties().get(login)
        active = entry is not None and entry.state is PoolState.ACTIVE
        return self.public_key(entry.party) if entry and active else None

    def _identify(self, caller: Caller, _: access.Identify) -> access.Identity:
        role, token = caller.party.role, caller.token
        assert role == "operator" or role == "submitter" or role == "viewer"
        return access.Identity(
            client=caller.name,
            role=role,
            read_only=role == "viewer" or bool(token and token.read_only),
            token=token.id if token else "",
        )

    def _add(self, caller: Caller, add: access.AddToken) -> access.Tokens:
        if add.client != caller.name and not caller.is_operator:
            raise ForbiddenError("this login can only make tokens for itself")
        logins = {_login(add.client), caller.party.login}
        keys = {login: key for login in logins if (key := self._key_of(login))}
        if keys.keys() != logins:
            raise NotFoundError(
                f"there is no client named {add.client!r}; see `vericlust client list`"
            )
        token_id = access.token_id(add.sha256)
        if earlier := self.ledger.token(token_id):
            if (earlier.sha256, earlier.public_keys) != (add.sha256, keys):
                raise ConflictError("there already is such a token")
            return access.Tokens(tokens=[earlier.status])
        # Or a replay of this request would undo a revocation.
        if self.ledger.recall_request(caller.request) is not None:
            raise ConflictError("this request has made a token before")
        self._make_room(add.client)
        now = time.time()
        status = access.TokenStatus(
            id=token_id,
            client=add.client,
            label=add.label,
            read_only=add.read_only,
            made_by=caller.name,
            made=now,
            expires=None if add.expires_in is None else now + add.expires_in,
        )
        self.ledger.add_token(TokenEntry(status=status, sha256=add.sha256, public_keys=keys))
        remember(self.ledger, caller, Changed(count=1))
        logs.info("token.added", **msgspec.structs.asdict(status))
        return access.Tokens(tokens=[status])

    def _make_room(self, client: str) -> None:
        """Delete the client's tokens that have ended. Raises ConflictError if too many are left."""
        tokens = list(self.ledger.tokens(client))
        ended = [each for each in tokens if not self._is_valid(each)]
        if len(tokens) - len(ended) >= access.MAX_TOKENS:
            raise ConflictError(f"a login can have at most {access.MAX_TOKENS} tokens; revoke some")
        for each in ended:
            self.ledger.remove_token(each.status.id)

    def _list(self, caller: Caller, listing: access.ListTokens) -> access.Tokens:
        tokens = self.ledger.tokens(None if caller.is_operator else caller.name, listing.after)
        return access.Tokens(tokens=fitting(each.status for each in tokens if self._is_valid(each)))

    def _revoke(self, caller: Caller, revoke: access.RevokeToken) -> Changed:
        entry = self.ledger.token(revoke.id)
        if entry is None or not (caller.is_operator or entry.status.client == caller.name):
            raise NotFoundError(
                f"there is no token {revoke.id[:80]!r}; see `vericlust client tokens`"
            )
        self.ledger.remove_token(revoke.id)
        logs.info("token.revoked", id=revoke.id, client=entry.status.client, by=caller.name)
        return Changed(count=1)


def _login(client: str) -> str:
    return keyspace.login("submitter", client)
