"""Whom a token stands for, what logins have used, and the keys that check receipts."""

from typing import Annotated

import msgspec
from fastapi import Query, Request, Response

from vericlust_common.protocol.access import Identity
from vericlust_common.protocol.keyring import Keyring
from vericlust_common.protocol.records import ClientStatus, Usage
from vericlust_gateway.access import gateway_of
from vericlust_gateway.v1.description import returns
from vericlust_gateway.v1.routing import client_of, json, new_router

router = new_router("Logins")

_Time = Annotated[float | None, Query(ge=0, le=1e10, description="In Unix seconds.")]


class ClientList(msgspec.Struct, frozen=True):
    """Clients, by name."""

    clients: list[ClientStatus]


class UsageList(msgspec.Struct, frozen=True):
    """Usage, by pool and client."""

    usage: list[Usage]


@router.get("/me", **returns(Identity))
def get_identity(request: Request) -> Response:
    """The token's login and rights."""
    return json(client_of(request).identity())


@router.get("/clients", **returns(ClientList))
def list_clients(request: Request) -> Response:
    """This login's limits and load or, for an operator or a viewer, every client's."""
    return json(ClientList(client_of(request).clients()))


@router.get("/usage", **returns(UsageList))
def get_usage(request: Request, since: _Time = None, until: _Time = None) -> Response:
    """The work for this login or for all. Each quarter of an hour that is touched counts whole."""
    return json(UsageList(client_of(request).usage(since, until)))


@router.get("/keys", **returns(Keyring))
def get_keys(request: Request) -> Response:
    """The deployment's public keys, for `vericlust receipt --keys`."""
    client_of(request).identity()  # The owner has the last word on the token here too.
    return json(gateway_of(request).own.credential.keyring)
