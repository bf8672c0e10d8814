"""Adding, listing and removing datasets."""

from typing import Annotated

import msgspec
from anyio import to_thread
from fastapi import Query, Request, Response

from vericlust_common.protocol.records import DatasetStatus
from vericlust_gateway.uploads import DATA, Upload, with_upload
from vericlust_gateway.v1.description import returns, takes_files
from vericlust_gateway.v1.options import DATASET
from vericlust_gateway.v1.routing import (
    NAME_PATTERN,
    Name,
    client_of,
    json,
    new_router,
    require_may_change,
)
from vericlust_gateway.v1.submitting import Understood, read_upload

router = new_router("Datasets")


class DatasetList(msgspec.Struct, frozen=True):
    """Datasets, by login and name."""

    datasets: list[DatasetStatus]


class AddedDataset(msgspec.Struct, frozen=True):
    """A new dataset, and how its file was read."""

    dataset: DatasetStatus
    read: Understood


@router.get("/datasets", **returns(DatasetList))
def list_datasets(request: Request) -> Response:
    """This login's datasets or, for an operator or a viewer, all."""
    return json(DatasetList(client_of(request).datasets()))


@router.get("/datasets/{name}", **returns(DatasetStatus))
def get_dataset(request: Request, name: Name) -> Response:
    """One of this login's datasets."""
    return json(client_of(request).dataset(name))


@router.put(
    "/datasets/{name}", **returns(AddedDataset, 201), **takes_files(parameters=DATASET.parameters)
)
async def add_dataset(request: Request, name: Name) -> Response:
    """Read, upload and validate data once, for any number of jobs. A dataset never changes."""
    require_may_change(request)
    client, given = client_of(request), DATASET.parse(request)
    await to_thread.run_sync(client.require_no_dataset, name)

    def add(upload: Upload) -> AddedDataset:
        table, _ = read_upload(upload, given)
        pools, avoided = given.get("pool") or None, given.get("avoid_pool", ())
        added = client.add_dataset(name, table, pools=pools, avoid_pools=avoided)
        return AddedDataset(added, Understood.of(table))

    added = await with_upload(request, given.get("filename", ""), [DATA], add)
    return json(added, 201, f"/v1/datasets/{name}")


@router.delete("/datasets/{name}", status_code=204)
def remove_dataset(
    request: Request,
    name: Name,
    client: Annotated[
        str | None, Query(pattern=NAME_PATTERN, description="For an operator: whose dataset it is.")
    ] = None,
) -> None:
    """Delete a dataset that no open job uses. The results of its jobs stay."""
    client_of(request).remove_dataset(name, client=client)
