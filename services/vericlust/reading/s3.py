"""Lists and downloads objects of an S3 bucket, with the AWS_* variables' credentials."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from vericlust.reading.spilling import naming_temporary_folder
from vericlust_common.errors import InputError, UnfinishedError

if TYPE_CHECKING:
    from obstore.store import S3Store

SCHEME = "s3://"
_RANGE_BYTES = 16 * 2**20


def names_below(folder: str) -> Iterator[str]:
    """The names of the objects under a URL that ends in a slash, from there on."""
    with _bucket(folder) as (store, prefix):
        for page in store.list(prefix or None, chunk_size=1000):
            # Some tools mark a folder with an empty object.
            yield from (each["path"].removeprefix(prefix) for each in page if each["size"])


@contextmanager
def downloaded(url: str) -> Iterator[str]:
    """The path of a temporary copy. A memory map of it outlasts the block."""
    suffix = "".join(PurePosixPath(url).suffixes[-2:])[-16:]  # Only its name tells an fvecs file.
    with naming_temporary_folder():
        file = tempfile.NamedTemporaryFile(prefix="vericlust-", suffix=suffix)  # noqa: SIM115
    with file:
        for chunk in _contents(url):
            with naming_temporary_folder():
                file.write(chunk)
                file.flush()
        yield file.name


def _contents(url: str) -> Iterator[memoryview]:
    """In ranges, since each request has a time limit. The object must not change meanwhile."""
    with _bucket(url) as (store, key):
        head = store.head(key)
        get = partial(store.get, key)
        for begin in range(0, head["size"], _RANGE_BYTES):
            span = begin, min(begin + _RANGE_BYTES, head["size"])
            yield memoryview(get(options={"range": span, "if_match": head["e_tag"]}).bytes())


@contextmanager
def _bucket(url: str) -> Iterator[tuple[S3Store, str]]:
    """The store and the key. Raises InputError, or UnfinishedError if the store fails."""
    try:
        from obstore import exceptions
        from obstore.store import S3Store
    except ImportError as error:
        raise InputError("reading from S3 needs obstore: pip install 'vericlust[s3]'") from error

    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    if not bucket:
        raise InputError("it names no bucket")
    try:
        store = S3Store(
            bucket,
            client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
            retry_config={"max_retries": 5},
        )
        yield store, key
    except FileNotFoundError as error:
        raise InputError("there is no such bucket, object or folder") from error
    except (exceptions.BaseError, ValueError) as error:
        cause = str(error).partition("\n\nDebug source")[0][:500]
        if any(status in cause for status in ("401 Unauthorized", "403 Forbidden")):
            raise InputError(
                "the store refuses access; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from error
        if "404 Not Found" in cause:
            raise InputError("there is no such bucket, object or folder") from error
        raise UnfinishedError(f"cannot read {url}: {cause}") from error
