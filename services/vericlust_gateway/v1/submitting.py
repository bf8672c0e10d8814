"""Submitting a job: on an uploaded file, or on a dataset."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Self

import msgspec
from fastapi import Header, Request, Response

from vericlust.client import Client
from vericlust.job_inputs import KMeansData, fetch_dataset, read_inputs
from vericlust.jobs import Job
from vericlust.reading import Table, describe
from vericlust.results.origins import Origin
from vericlust.results.sources import ReadTable
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_gateway.uploads import DATA, Upload, with_upload
from vericlust_gateway.v1 import options
from vericlust_gateway.v1.description import returns, takes_files
from vericlust_gateway.v1.options import Given
from vericlust_gateway.v1.routing import client_of, json, new_router, require_may_change

router = new_router("Jobs")
_WEIGHTS, _INIT = "weights", "init"

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=200,
        description="Submitting again with this key gives the same job.",
    ),
]
_MakeJob = Callable[[Client, Upload, Given], tuple[Job, Origin | None]]


class Understood(msgspec.Struct, frozen=True, kw_only=True):
    """How an uploaded file was read."""

    rows: int
    columns: list[str]
    left_out: dict[str, str]
    notes: list[str]

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(
            rows=len(table.rows), columns=table.columns, left_out=table.left_out, notes=table.notes
        )


class Submitted(msgspec.Struct, frozen=True, kw_only=True):
    """A job that is in the owner's ledger. `read` is null for a job on a dataset."""

    job: str
    read: Understood | None


@router.post(
    "/jobs/kmeans",
    **returns(Submitted, 202),
    **takes_files(_WEIGHTS, _INIT, required=False, parameters=options.KMEANS.parameters),
)
async def submit_kmeans(
    request: Request,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Cluster a table with k-means on an untrusted pool, and have the result checked."""
    return await _submit(
        request, options.KMEANS, idempotency_key, [DATA, _WEIGHTS, _INIT], _kmeans_job
    )


@router.post(
    "/jobs/meanshift",
    **returns(Submitted, 202),
    **takes_files(required=False, parameters=options.MEANSHIFT.parameters),
)
async def submit_meanshift(
    request: Request,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Cluster a table with mean-shift on a pool that sees only ciphertexts."""
    return await _submit(request, options.MEANSHIFT, idempotency_key, [DATA], _meanshift_job)


def read_upload(
    upload: Upload, given: Given, weights: str | None = None
) -> tuple[ReadTable, Array | None]:
    """The data and its weights, as the command line reads them. Raises InputError."""
    if not (paths := upload.paths(DATA, given.get("part"))):
        raise InputError(
            "the request has no data; send a file as its body, as with curl --data-binary @FILE"
        )
    table, _, values = read_inputs(options.reading_of(given), paths, weights=weights)
    return replace(table, notes=list(map(upload.without_folder, table.notes))), values


async def _submit(
    request: Request,
    query: options.QueryOptions,
    key: str | None,
    fields: list[str],
    make_job: _MakeJob,
) -> Response:
    require_may_change(request)
    client, given = client_of(request), query.parse(request)
    job_options = options.job_options_of(given, key)

    def submit(upload: Upload) -> Submitted:
        if "dataset" in given:
            options.require_no_reading(given)
            if upload.paths(DATA):
                raise InputError("the request has both data and a dataset; send one of them")
        job, origin = make_job(client, upload, given)
        job = replace(job, attachment=origin.to_payload() if origin else None)
        read = Understood.of(origin.table) if origin and origin.table else None
        return Submitted(job=client.submit(job, job_options), read=read)

    submitted = await with_upload(request, given.get("filename", ""), fields, submit)
    return json(submitted, 202, f"/v1/jobs/{submitted.job}")


def _kmeans_job(client: Client, upload: Upload, given: Given) -> tuple[Job, Origin | None]:
    parameters = options.spec_fields(given, KMeansSpec)
    starts = parameters.pop("n_init", None)
    weights = _companion(upload, given, _WEIGHTS, otherwise=DATA)
    init = _companion(upload, given, _INIT)
    if "dataset" in given:
        data = KMeansData.of_dataset(client, given["dataset"], init, weights)
    else:
        table, values = read_upload(upload, given, weights)
        data = KMeansData.of_table(describe(table.paths), table, init, values)
    return data.job(
        KMeansSpec(**parameters), "auto" if starts is None else int(starts)
    ), data.origin


def _meanshift_job(client: Client, upload: Upload, given: Given) -> tuple[Job, Origin | None]:
    spec = MeanShiftSpec(**options.spec_fields(given, MeanShiftSpec))
    show_rows = given.get("show_rows", False)
    if "dataset" not in given:
        table, _ = read_upload(upload, given)
        return Job(spec, table.rows), Origin.of(describe(table.paths), table, show_rows=show_rows)
    if not show_rows:
        return Job(spec, client.dataset(given["dataset"])), None
    dataset, origin = fetch_dataset(client, given["dataset"])
    return Job(spec, dataset), origin


def _companion(upload: Upload, given: Given, field: str, otherwise: str = "") -> str | None:
    """The path of the weights or the starting centers, if there are any. Raises InputError."""
    part = given.get(f"{field}_part")
    paths = upload.paths(field, part) or (upload.paths(otherwise, part) if part else [])
    if part and len(paths) != 1:
        raise InputError(f"{field}_part needs one file to pick from; send it in a form, as {field}")
    return paths[0] if paths else None
