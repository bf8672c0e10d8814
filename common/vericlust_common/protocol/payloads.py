"""What the parties hand each other: small typed params, and named arrays known by their hash."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from vericlust_common.errors import MalformedError

CHUNK_BYTES = 2 * 2**20  # Larger buffers cost more in fresh memory than they save in round trips.
MAX_BLOBS = 4096

T = TypeVar("T")
Array = NDArray[Any]
Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
DType = Literal["uint8", "uint16", "int32", "uint32", "int64", "float32", "float64"]
_BlobName = Annotated[str, msgspec.Meta(max_length=80)]
_Extent = Annotated[int, msgspec.Meta(ge=0, le=2**40)]


def decode(data: bytes, expected: type[T]) -> T:
    """Parse msgpack into `expected`. Raises MalformedError."""
    try:
        return msgspec.msgpack.decode(data, type=expected)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(f"malformed message: {error}") from error


class BlobRef(msgspec.Struct, frozen=True):
    """Describes an array without its contents, which are row-major and little-endian."""

    sha256: Sha256
    dtype: DType
    shape: Annotated[tuple[_Extent, ...], msgspec.Meta(min_length=1, max_length=4)]

    def __post_init__(self) -> None:
        # numpy refuses such a shape even when another of its extents is zero.
        if math.prod(filter(None, self.shape)) > 2**48:
            raise ValueError("the array is too large")

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Blob:
    """A read-only array, hashed at most once. Opaque bytes are an array of uint8."""

    def __init__(self, contents: Array | bytes) -> None:
        array = np.frombuffer(contents, np.uint8) if isinstance(contents, bytes) else contents
        self._array: Array = np.asarray(array).view()
        self._array.flags.writeable = False

    @cached_property
    def ref(self) -> BlobRef:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        dtype: Any = self._array.dtype.name
        return BlobRef(digest.hexdigest(), dtype, self._array.shape)

    def read(self) -> Array:
        return self._array

    def held(self) -> Blob:
        """The same blob, in this process's memory."""
        blob = Blob(self.read())
        blob.ref = self.ref
        return blob

    def chunks(self) -> Iterator[memoryview]:
        """The contents in pieces of CHUNK_BYTES, without copying the array whole."""
        array = self.read()
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        step = CHUNK_BYTES // array.itemsize
        for begin in range(0, array.size, step):
            yield flat[begin : begin + step].view(np.uint8).data


class StoredBlob(Blob):
    """A blob that lies elsewhere. Every `read` fetches it anew, so many can be streamed."""

    def __init__(self, ref: BlobRef, fetch: Callable[[], Array]) -> None:
        self.ref = ref
        self._fetch = fetch

    def read(self) -> Array:
        array = self._fetch()
        array.flags.writeable = False
        return array


class Manifest(msgspec.Struct, frozen=True):
    """A payload as it appears inside a message: its params, and its blobs by reference."""

    params: bytes = msgspec.field(name="terms")
    blobs: Annotated[dict[_BlobName, BlobRef], msgspec.Meta(max_length=MAX_BLOBS)]

    @property
    def size(self) -> int:
        return sum(ref.size for ref in self.blobs.values())

    @property
    def sha256(self) -> str:
        contents = msgspec.msgpack.encode([self.params, self.blobs], order="deterministic")
        return hashlib.sha256(contents).hexdigest()


@dataclass(frozen=True)
class Payload:
    """A request, task, result or claim. Only its job kind knows what the params mean."""

    params: bytes
    blobs: Mapping[str, Blob] = field(default_factory=dict)

    @classmethod
    def of(cls, params: object, /, **blobs: Blob | Array | bytes | None) -> Payload:
        """Pass a received Blob on as it is, so that it is not hashed or copied again."""
        return cls(
            msgspec.msgpack.encode(params),
            {
                name: value if isinstance(value, Blob) else Blob(value)
                for name, value in blobs.items()
                if value is not None
            },
        )

    @property
    def manifest(self) -> Manifest:
        return Manifest(self.params, {name: blob.ref for name, blob in self.blobs.items()})

    def held(self) -> Payload:
        return Payload(self.params, {name: blob.held() for name, blob in self.blobs.items()})

    def params_as(self, expected: type[T]) -> T:
        """Raises MalformedError."""
        return decode(self.params, expected)

    def array(
        self, name: str, dtype: DType | None = None, shape: tuple[int, ...] | None = None
    ) -> Array:
        """Read a blob. Raises MalformedError unless it is there, with this dtype and shape."""
        if name not in self.blobs:
            raise MalformedError(f"the array {name!r} is missing")
        array = self.blobs[name].read()
        if dtype is not None and array.dtype != dtype:
            raise MalformedError(f"{name!r} holds {array.dtype}, not {dtype}")
        if shape is not None and array.shape != shape:
            raise MalformedError(f"{name!r} has the shape {array.shape}, not {shape}")
        return array
