"""Listing, adding, pricing, quarantining, readmitting and ejecting pools."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from fastapi import Request, Response
from pydantic import Field

from vericlust.client import Client
from vericlust_common.protocol.records import PoolState, PoolStatus
from vericlust_common.protocol.refusals import NotFoundError
from vericlust_gateway.v1.description import returns
from vericlust_gateway.v1.routing import NAME_PATTERN, Name, Strict, client_of, json, new_router

router = new_router("Pools")
_STATES = {
    "quarantine": PoolState.QUARANTINED,
    "readmit": PoolState.ACTIVE,
    "eject": PoolState.EJECTED,
}

_Price = Annotated[float | None, Field(ge=0, le=1e12, description="For one slot and one hour.")]


class Fleet(msgspec.Struct, frozen=True, kw_only=True):
    """The pools, and the verifiers that are present."""

    pools: list[PoolStatus]
    verifiers: list[str]


class AddedPool(msgspec.Struct, frozen=True, kw_only=True):
    """`credential` is the text of the one file that the pool's workers need. It is shown once."""

    pool: str
    credential: str


class NewPool(Strict):
    """A pool to add."""

    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    price: _Price = None


class PoolChange(Strict):
    """A pool's price from now on."""

    price: _Price


@router.get("/pools", **returns(Fleet))
def list_pools(request: Request) -> Response:
    """Each pool's workers, load and record. It is for an operator or a viewer."""
    fleet = client_of(request).fleet()
    return json(Fleet(pools=fleet.pools, verifiers=fleet.verifiers))


@router.post("/pools", **returns(AddedPool, 201))
def add_pool(request: Request, new: NewPool) -> Response:
    """Add a pool."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pool.toml")
        client_of(request).add_pool(new.name, path, price=new.price)
        added = AddedPool(pool=new.name, credential=path.read_text())
    return json(added, 201, f"/v1/pools/{new.name}")


@router.get("/pools/{name}", **returns(PoolStatus))
def get_pool(request: Request, name: Name) -> Response:
    """One pool."""
    return _pool(client_of(request), name)


@router.patch("/pools/{name}", **returns(PoolStatus))
def set_price(request: Request, name: Name, change: PoolChange) -> Response:
    """Change a pool's price. Work that already has a price keeps it."""
    client = client_of(request)
    client.set_pool_price(name, change.price)
    return _pool(client, name)


@router.post("/pools/{name}/{action}", **returns(PoolStatus))
def set_state(
    request: Request, name: Name, action: Literal["quarantine", "readmit", "eject"]
) -> Response:
    """Take a pool's jobs away, send it jobs again, or delete its login for good."""
    client = client_of(request)
    client.set_pool_state(name, _STATES[action])
    return _pool(client, name)


def _pool(client: Client, name: str) -> Response:
    for each in client.pools():
        if each.pool == name:
            return json(each)
    raise NotFoundError(f"there is no pool named {name!r}")
