"""Downloads a blob from an object store by a signed URL, with no credential or extra package."""

import http.client
import urllib.request
from collections.abc import Iterator
from typing import Self
from urllib.error import HTTPError, URLError

from vericlust_common.protocol.payloads import CHUNK_BYTES, BlobRef, Chunk
from vericlust_common.storage.base import TransitError

_TIMEOUT_SECONDS = 10


class StoreError(TransitError):
    """The object store did not do what was asked. The message holds no URL and no secret."""


class LostObjectError(StoreError):
    """The object store no longer has the blob, or has other bytes in its place."""

    @classmethod
    def damaged(cls, ref: BlobRef) -> Self:
        return cls(f"the store's copy of {ref.sha256[:12]} does not match its hash")


def download(url: str, ref: BlobRef) -> Iterator[Chunk]:
    """The chunks, not yet checked against the hash. Raises StoreError."""
    try:
        with _opener().open(url, timeout=_TIMEOUT_SECONDS) as response:
            while chunk := response.read(CHUNK_BYTES):
                if len(chunk) < CHUNK_BYTES and response.length:
                    raise ConnectionError("the connection was closed early")
                yield chunk
    except HTTPError as error:
        error.close()
        if error.code == http.HTTPStatus.NOT_FOUND:
            raise LostObjectError(f"the store has lost {ref.sha256[:12]}") from None
        raise StoreError(f"the store answered with the status {error.code}") from None
    except OSError as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise StoreError(f"the store cannot be reached: {cause}") from None
    except (http.client.HTTPException, ValueError) as error:
        # The text of these may quote the URL.
        raise StoreError(f"the store's answer cannot be read: {type(error).__name__}") from None


def _opener() -> urllib.request.OpenerDirector:
    """Only HTTP and HTTPS, and no redirects: the store must not steer a worker elsewhere."""
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler,
        urllib.request.UnknownHandler,
        urllib.request.HTTPHandler,
        urllib.request.HTTPSHandler,
        urllib.request.HTTPDefaultErrorHandler,
        urllib.request.HTTPErrorProcessor,
    ):
        opener.add_handler(handler())
    return opener
