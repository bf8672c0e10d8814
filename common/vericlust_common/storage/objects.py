"""Blobs in an S3 bucket, as `PREFIX/DEPLOYMENT/SCOPE/SHA256`. Only the owner uses this."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Blob, BlobRef, StreamedBlob
from vericlust_common.storage.base import BlobStore
from vericlust_common.storage.signed_urls import LostObjectError, StoreError, download

if TYPE_CHECKING:
    from obstore.store import S3Store

URL_LIFETIME = timedelta(minutes=5)
MAX_OBJECT_BYTES = 128 * 2**20
"""A blob goes up in one request, since the parts of an upload that crashed cannot be listed."""
_ADDRESS = re.compile(
    r"s3://([A-Za-z0-9][\w.-]{1,254})((?:/(?!\.\.?(?:/|\Z))[\w.=+-]+)*)/?", re.ASCII
)
_OWN_KEY = re.compile(r"((?:job|dataset)-[\w.-]+)/([0-9a-f]{64})")
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_PROBE = Blob(b"vericlust"), "job-probe"


class StoreRefusedError(StoreError):
    """The store answered that the bucket, the region or a key is wrong."""


def parse_address(address: str) -> tuple[str, str]:
    """The bucket and the prefix. Raises InputError."""
    if len(address) > 700 or not (match := _ADDRESS.fullmatch(address)):
        # The address is not repeated, because a wrong one may hold a key.
        raise InputError(
            "write the store as s3://BUCKET or s3://BUCKET/PREFIX, in letters, digits and ._-=+; "
            "its endpoint and keys come from the owner's AWS_* variables"
        )
    return match[1], match[2].strip("/")


class Bucket:
    """One deployment's part of a bucket. Its methods raise StoreError."""

    def __init__(self, address: str, deployment: str) -> None:
        """Raises InputError if obstore or a variable is missing or wrong. Nothing is sent."""
        bucket, prefix = parse_address(address)
        if missing := [name for name in _KEYS if not os.environ.get(name)]:
            raise InputError(f"the store {address} needs {' and '.join(missing)} to be set")
        prefix = f"{prefix}/{deployment}".lstrip("/")
        self._client = _client(bucket, prefix, seconds=5)
        self._uploader = _client(bucket, prefix, seconds=60)
        self.name = f"{address} at {_endpoint()}"

    def scope(self, name: str) -> ObjectStore:
        return ObjectStore(self, name)

    def check(self) -> None:
        """Write, read by a signed URL, list and delete one small object."""
        blob, scope = _PROBE
        with self._calling():
            self._client.put(f"{scope}/{blob.ref.sha256}", blob.read().tobytes())
        self.scope(scope).get(blob.ref).read()
        self.delete(scope)

    def contents(self, scope: str | None = None) -> list[tuple[str, str]]:
        """The scope and the hash of each blob. Objects with other names are not ours."""
        with self._calling():
            keys = [
                each["path"]
                for batch in self._client.list(scope, chunk_size=1000)
                for each in batch
            ]
        return [(match[1], match[2]) for key in keys if (match := _OWN_KEY.fullmatch(key))]

    def delete(self, scope: str) -> None:
        if keys := ["/".join(each) for each in self.contents(scope)]:
            with self._calling():
                self._client.delete(keys)

    def upload(self, key: str, contents: memoryview) -> None:
        with self._calling():
            self._uploader.put(key, contents, use_multipart=False)

    def sign(self, key: str) -> str:
        from obstore import sign

        with self._calling():
            return sign(self._client, "GET", key, URL_LIFETIME)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise _worded(self.name, str(error)) from None


class ObjectStore(BlobStore):
    """The blobs of one dataset or job in a bucket. Its methods raise StoreError."""

    def __init__(self, bucket: Bucket, scope: str) -> None:
        self._bucket = bucket
        self._scope = scope

    def put(self, blob: Blob) -> None:
        """The client holds a copy in memory meanwhile."""
        contents = blob.read().ravel().view("uint8").data
        self._bucket.upload(f"{self._scope}/{blob.ref.sha256}", contents)

    def get(self, ref: BlobRef) -> Blob:
        return StreamedBlob(
            ref, lambda: download(self.signed_url(ref), ref), LostObjectError.damaged(ref)
        )

    def signed_url(self, ref: BlobRef) -> str:
        """Lets anyone read this one blob, for URL_LIFETIME."""
        return self._bucket.sign(f"{self._scope}/{ref.sha256}")


def _client(bucket: str, prefix: str, seconds: float) -> S3Store:
    try:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store
    except ImportError as error:
        raise InputError("a store needs obstore: pip install 'vericlust[s3]'") from error
    try:
        return S3Store(
            bucket,
            prefix=prefix,
            client_options={"allow_http": True, "timeout": timedelta(seconds=seconds)},
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        )
    except (BaseError, ValueError) as error:
        raise InputError("an AWS_* variable has a value that the store cannot use") from error


def _endpoint() -> str:
    """Where the client connects, as it may be logged. Raises InputError."""
    if not (endpoint := os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT")):
        return "Amazon S3"
    try:
        parts = urlsplit(endpoint)
        if (
            re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint, re.ASCII)
            and parts.port != 0
        ):
            return f"{parts.scheme}://{parts.netloc}"
    except ValueError:
        pass
    raise InputError("write AWS_ENDPOINT_URL as https://HOST or http://HOST:PORT, with no login")


def _worded(store: str, text: str) -> StoreError:
    """Keep only the status and the code, since a store's answer can quote keys and signatures."""
    status = re.search(r"status code: (\d{3})", text)
    code = re.search(r"<Code>(\w{1,60})</Code>", text)
    answer = code[1] if code else f"the status {status[1]}" if status else ""
    if answer == "NoSuchBucket":
        return StoreRefusedError(f"the store {store} has no such bucket")
    if answer in ("AuthorizationHeaderMalformed", "PermanentRedirect") or "LOCATION" in text:
        return StoreRefusedError(f"the store {store} is in another region; set AWS_REGION")
    if status and status[1] in ("401", "403"):
        return StoreRefusedError(
            f"the store {store} refuses the owner ({answer}); check {' and '.join(_KEYS)}"
        )
    if answer:
        return StoreError(f"the store {store} answered with {answer}")
    return StoreError(f"the store {store} cannot be reached")
