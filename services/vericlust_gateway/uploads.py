"""Streams a request's body into a temporary folder, where the product's reader finds it.

The reader takes paths, globs and s3:// addresses. It is only ever given the files made here, under
names made here, so no request can name anything else.
"""

import asyncio
import errno
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from vericlust.reading.allowance import Allowance, AllowanceError
from vericlust.reading.memory import usable_bytes
from vericlust.wording import listed
from vericlust_common.errors import InputError, VericlustError
from vericlust_gateway.access import gateway_of
from vericlust_gateway.settings import MAX_FILES, MAX_SILENCE_SECONDS

T = TypeVar("T")
DATA = "data"
_BATCH_BYTES = 2**20
_LARGE_AT_ONCE = CapacityLimiter(2)
"""Reading a file takes several times its size in memory, and all cores."""
_SHARES_OF_MEMORY = 3  # One for each large upload, and one for all else.
_SMALL_MEMORY = 2**24
"""An upload that needs more is read again as a large one, however few its bytes."""
_NAME_CHARACTERS = 60  # Each may take four of the 255 bytes that a file's name can have.
_is_json = re.compile(rb"\s*[\[{]").match


class Upload:
    """The files of one request. Feed it the body, finish it, and close it."""

    def __init__(self, content_type: str, filename: str, fields: Collection[str]) -> None:
        """A body that is no form is the one file of `DATA`. Raises InputError."""
        self.parent: Path | None = None
        """Where its folder is to be made, if not among the usual temporary files."""
        self._fields = fields
        self._filename = filename
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files: dict[str, list[Path]] = {}
        self._file: BinaryIO | None = None
        kind, parameters = parse_options_header(content_type)
        is_form = kind.lower() == b"multipart/form-data"
        self._may_be_run_together = kind.lower() == b"application/x-www-form-urlencoded"
        self._form = _Form(self, parameters.get(b"boundary", b"")) if is_form else None

    def feed(self, chunk: bytes) -> None:
        """Raises InputError or OSError."""
        if self._form:
            self._form.feed(chunk)
        elif chunk:
            if not self._files:
                self.begin(DATA, self._filename)
                self._may_be_run_together &= not _is_json(chunk)
            if self._may_be_run_together:
                self._may_be_run_together = not any(each in chunk for each in b"\n\r\0")
            self.write(chunk)

    def finish(self) -> None:
        """Raises InputError."""
        self._close_file()
        if self._form and not self._form.ended:
            raise InputError("the form ends before its last boundary")
        if self._files and self._may_be_run_together:
            raise InputError(
                "the body is one line of text. With curl, send a file as --data-binary @FILE: "
                "-d removes its line breaks, and without the @ only its name is sent"
            )

    def close(self) -> None:
        with suppress(OSError):  # On a full disk it fails to write what is unwanted anyway.
            self._close_file()
        if self._folder:
            self._folder.cleanup()

    def paths(self, field: str, part: str | None = None) -> list[str]:
        """What to give the reader for a field's files. `part` picks a sheet, array or column."""
        if part is not None and not (part and part.isprintable()):
            raise InputError(f"{part!r} cannot name a sheet, an array or a column")
        # No file here has a colon in its name, so FILE:PART matches none, even as a glob.
        suffix = "" if part is None else f":{part}"
        return [f"{path}{suffix}" for path in self._files.get(field, ())]

    def without_folder(self, text: str) -> str:
        """A message of the reader, with each file under its own name alone."""
        return text.replace(f"{self._folder.name}/", "") if self._folder else text

    def begin(self, field: str, filename: str) -> None:
        if field not in self._fields:
            raise InputError(
                f"the form has a field {field[:80]!r}, and takes only the files "
                f"{listed(list(self._fields))}; options go in the query"
            )
        files, count = self._files.setdefault(field, []), sum(map(len, self._files.values()))
        if count >= MAX_FILES or (files and field != DATA):
            raise InputError(f"a form has at most {MAX_FILES:,} files, and several only as {DATA}")
        self._close_file()
        self._folder = self._folder or tempfile.TemporaryDirectory(
            prefix="vericlust-upload-", dir=self.parent
        )
        path = Path(self._folder.name, safe_name(filename) or field)
        if path.exists():
            path = path.with_name(f"({count + 1}) {path.name}")
        self._file = path.open("xb")
        files.append(path)

    def write(self, chunk: bytes | memoryview) -> None:
        assert self._file
        self._file.write(chunk)

    def _close_file(self) -> None:
        if self._file:
            self._file.close()


class _Form:
    """Writes each part of a multipart form to a file of the upload, as it arrives."""

    def __init__(self, upload: Upload, boundary: bytes) -> None:
        if not 0 < len(boundary) <= 70:
            raise InputError("the form's Content-Type has no usable boundary")
        self.ended = False
        self._upload = upload
        self._name, self._value, self._disposition = b"", b"", b""
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_name,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_headers_finished,
                "on_part_data": lambda data, start, end: upload.write(memoryview(data)[start:end]),
                "on_end": self._on_end,
            },
        )

    def feed(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise InputError(f"the body is not a valid form: {error}") from error

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._name += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._name.lower() == b"content-disposition":
            self._disposition = self._value
        self._name = self._value = b""

    def _on_headers_finished(self) -> None:
        _, given = parse_options_header(self._disposition)
        field, filename = (given.get(key, b"") for key in (b"name", b"filename"))
        self._upload.begin(field.decode(errors="replace"), filename.decode(errors="replace"))
        self._disposition = b""

    def _on_end(self) -> None:
        self.ended = True


def safe_name(filename: str) -> str:
    """The end of a sender's name for a file, with no folder, colon or wildcard. It may be empty."""
    name = re.sub(r"[^\w .=+-]", "_", re.split(r"[/\\]", filename)[-1])
    return name[-_NAME_CHARACTERS:].lstrip(". ")


async def with_upload(
    request: Request, filename: str, fields: Collection[str], work: Callable[[Upload], T]
) -> T:
    """Receive the body, do `work` with it on another thread, and delete it.

    `work` may be begun twice, so it must change nothing until it has read all of the files.
    """
    gateway = gateway_of(request)
    limit, size, batch = gateway.settings.max_upload, 0, bytearray()
    _require_within(int(request.headers.get("content-length", 0)), limit)
    upload = Upload(request.headers.get("content-type", ""), filename, fields)

    def finish() -> None:
        upload.feed(bytes(batch))
        upload.finish()

    def as_small() -> T:
        finish()
        with Allowance(memory=_SMALL_MEMORY, unpacked=limit, child_processes=False).applied():
            done = work(upload)
        upload.close()
        return done

    def as_large() -> T:
        allowance = Allowance(memory=usable_bytes() // _SHARES_OF_MEMORY, unpacked=limit)
        # Deleting a large file would hold the event loop up.
        with closing(upload), allowance.applied():
            return work(upload)

    with gateway.long_request(request.user), closing(upload):
        try:
            chunks = request.stream()
            while chunk := await _next(chunks):
                _require_within(size := size + len(chunk), limit)
                batch += chunk
                if len(batch) >= _BATCH_BYTES:
                    await to_thread.run_sync(upload.feed, bytes(batch))
                    batch.clear()
            if size >= _BATCH_BYTES:
                await to_thread.run_sync(finish)
            else:
                upload.parent = gateway.small_uploads
                with suppress(AllowanceError):
                    return await to_thread.run_sync(as_small)
            return await to_thread.run_sync(as_large, limiter=_LARGE_AT_ONCE)
        except AllowanceError as error:
            raise HTTPException(413, f"the upload is too large for the gateway: {error}") from error
        except VericlustError as error:
            raise type(error)(upload.without_folder(str(error))) from error
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise HTTPException(507, "the gateway's disk is too full for this upload") from error


async def _next(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(MAX_SILENCE_SECONDS):
            return await anext(chunks, b"")
    except TimeoutError:
        raise HTTPException(408, f"the body stalled for {MAX_SILENCE_SECONDS} s") from None


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the body is over the limit of {limit:,} bytes")
