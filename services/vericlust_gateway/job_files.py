"""A finished job's files, the same that `--out` writes, as HTTP responses."""

import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from fastapi import Response
from fastapi.responses import StreamingResponse

from vericlust.client import Client
from vericlust.results import formats
from vericlust.results.formats import FORMATS, Contents, Format
from vericlust.results.origins import Origin
from vericlust.results.outputs import write_files
from vericlust.results.result import Result
from vericlust_common.protocol.refusals import NoResultError, NotFoundError

MEDIA_TYPES = {
    ".csv": "text/csv",
    ".html": "text/html",
    ".json": "application/json",
    ".npy": "application/octet-stream",
    ".parquet": "application/vnd.apache.parquet",
    ".zip": "application/zip",
}
NAMES = (
    *(f"{stem}.{format}" for stem in ("labels", "centers") for format in FORMATS),
    *(formats.MODEL, formats.RECEIPT, formats.REPORT),
    *(formats.SCALING, formats.MODEL_CENTERS, formats.IDS, "outliers.npy"),
)
# A report quotes users' text. Whatever it holds, it runs no script and is of no origin.
_SANDBOX = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CHUNK_BYTES = 2**20


def fetch_result(client: Client, job: str) -> Result:
    """Its receipt is checked against the deployment's keys."""
    outcome = client.result(job, wait=False)
    return Result.of(outcome, Origin.attached_to(outcome))


def file_response(client: Client, job: str, name: str) -> Response:
    """`name` is one of `NAMES`. This blocks. Raises InputError or UnfinishedError."""
    result = fetch_result(client, job)

    def write(folder: Path) -> Path:
        write_files(folder, result, Contents(_format_of(name)), only=name)
        if (folder / name).exists():
            return folder / name
        if result.accepted:
            raise NotFoundError(f"job {job} has no {name}; only some jobs need one")
        raise NoResultError(f"job {job} was rejected, so it has only a receipt and a report")

    return _respond(write)


def archive_response(result: Result, contents: Contents) -> Response:
    """All of the files, in a ZIP. This blocks. Raises InputError."""

    def write(folder: Path) -> Path:
        write_files(folder, result, contents)
        files = sorted(folder.iterdir())
        target = folder / f"{result.receipt.job}.zip"
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in files:
                archive.write(file, file.name)
        return target

    return _respond(write)


def _format_of(name: str) -> Format:
    suffix = "npy" if name == formats.IDS else name.rpartition(".")[2]
    return next((each for each in FORMATS if each == suffix), "csv")


def _respond(write: Callable[[Path], Path]) -> Response:
    """The folder is deleted before the file is sent, so a broken connection leaves nothing."""
    with tempfile.TemporaryDirectory(prefix="vericlust-result-") as folder:
        path = write(Path(folder))
        size, media_type = path.stat().st_size, MEDIA_TYPES[path.suffix]
        shown = "inline" if path.suffix == ".html" else "attachment"
        headers = {
            "Content-Length": str(size),
            "Content-Disposition": f'{shown}; filename="{path.name}"',
            "Content-Security-Policy": _SANDBOX,
        }
        if size <= _CHUNK_BYTES:
            return Response(path.read_bytes(), headers=headers, media_type=media_type)
        return StreamingResponse(_chunks(path.open("rb")), headers=headers, media_type=media_type)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
