"""What the parties hand each other: small typed parameters, and arrays known by their hash."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from vericlust_common.errors import MalformedError

CHUNK_BYTES = 2 * 2**20  # Larger buffers cost more in fresh memory than they save in round trips.
MAX_BLOBS = 4096
# A round trip or a file costs more than carrying this much inside a message or the ledger.
INLINE_BLOB_BYTES = 32 * 2**10
INLINE_TOTAL_BYTES = 96 * 2**10

T = TypeVar("T")
Array = NDArray[Any]
Chunk = bytes | memoryview
Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
DType = Literal["uint8", "uint16", "int32", "uint32", "int64", "float16", "float32", "float64"]
_ITEM_BYTES: dict[str, int] = {name: np.dtype(name).itemsize for name in get_args(DType)}
_NAMES: dict[Any, Any] = {np.dtype(name): name for name in _ITEM_BYTES}
"""`dtype.name` takes longer than hashing a small array."""
_BlobName = Annotated[str, msgspec.Meta(max_length=80)]
_Extent = Annotated[int, msgspec.Meta(ge=0, le=2**40)]


def decode(data: Chunk, expected: type[T]) -> T:
    """Parse msgpack into `expected`. Raises MalformedError."""
    try:
        return _decoder(expected).decode(data)  # type: ignore[arg-type, no-any-return]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(f"malformed message: {error}") from error


@cache
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    """msgspec would work out a union or a generic type again for each message."""
    return msgspec.msgpack.Decoder(expected)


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
        return math.prod(self.shape) * _ITEM_BYTES[self.dtype]

    @property
    def chunk_count(self) -> int:
        return -(-self.size // CHUNK_BYTES)

    def array(self, contents: Any) -> Array:
        """View a buffer of `size` bytes as the array that this describes."""
        return np.frombuffer(contents, self.dtype).reshape(self.shape)


class Blob:
    """A read-only array, hashed at most once. Opaque bytes are an array of uint8."""

    def __init__(self, contents: Array | bytes, ref: BlobRef | None = None) -> None:
        """Pass `ref` only if the contents are known to match it."""
        array = np.frombuffer(contents, np.uint8) if isinstance(contents, bytes) else contents
        self._array: Array = np.asarray(array).view()
        self._array.flags.writeable = False
        if ref:
            self.ref = ref

    @cached_property
    def ref(self) -> BlobRef:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        dtype: Any = _NAMES.get(self._array.dtype) or self._array.dtype.name
        return BlobRef(digest.hexdigest(), dtype, self._array.shape)

    def read(self) -> Array:
        return self._array

    def chunks(self) -> Iterator[Chunk]:
        """The contents in pieces of CHUNK_BYTES. Each is valid until the next is asked for."""
        array = self.read()
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        step = CHUNK_BYTES // array.itemsize
        for begin in range(0, array.size, step):
            yield flat[begin : begin + step].view(np.uint8).data


class StreamedBlob(Blob):
    """A blob that lies elsewhere. Each use fetches it again, and checks it against its hash."""

    def __init__(
        self, ref: BlobRef, fetch: Callable[[], Iterator[Chunk]], mismatch: Exception
    ) -> None:
        self.ref = ref
        self._fetch = fetch
        self._mismatch = mismatch

    def read(self) -> Array:
        contents, filled = np.empty(self.ref.size, np.uint8), 0
        for chunk in self.chunks():
            contents[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
            filled += len(chunk)
        contents.flags.writeable = False
        return self.ref.array(contents)

    def chunks(self) -> Iterator[Chunk]:
        """Fetch the contents. A wrong blob raises `mismatch` in place of its last chunk."""
        digest, missing = hashlib.sha256(), self.ref.size
        for chunk in self._fetch():
            digest.update(chunk)
            wrong_length, missing = len(chunk) != min(missing, CHUNK_BYTES), missing - len(chunk)
            if wrong_length or (not missing and digest.hexdigest() != self.ref.sha256):
                raise self._mismatch
            yield chunk
        if digest.hexdigest() != self.ref.sha256 or missing:
            raise self._mismatch


class Manifest(msgspec.Struct, frozen=True):
    """A payload's parameters, and its blobs by reference."""

    params: bytes = msgspec.field(name="terms")
    blobs: Annotated[dict[_BlobName, BlobRef], msgspec.Meta(max_length=MAX_BLOBS)]

    @property
    def size(self) -> int:
        return sum(ref.size for ref in self.blobs.values())

    @property
    def sha256(self) -> str:
        contents = msgspec.msgpack.encode([self.params, self.blobs], order="deterministic")
        return hashlib.sha256(contents).hexdigest()


class WirePayload(Manifest, frozen=True):
    """A payload inside a message or the ledger. It holds the small blobs, keyed by hash."""

    inline: dict[Sha256, bytes] = msgspec.field(default_factory=dict)

    @property
    def large_refs(self) -> list[BlobRef]:
        """The blobs that travel or lie apart from it."""
        return [ref for ref in self.blobs.values() if ref.sha256 not in self.inline]

    def unpacked(self, find: Callable[[BlobRef], Blob]) -> Payload:
        """The payload, with large blobs from `find`. Raises MalformedError for a small one."""
        blobs = {}
        for name, ref in self.blobs.items():
            if (contents := self.inline.get(ref.sha256)) is None:
                blobs[name] = find(ref)
            elif (len(contents), hashlib.sha256(contents).hexdigest()) == (ref.size, ref.sha256):
                blobs[name] = Blob(ref.array(contents), ref)
            else:
                raise MalformedError(f"the array {name!r} does not match its hash")
        return Payload(self.params, blobs)


@dataclass(frozen=True)
class Payload:
    """A request, task, result or claim. Only its job kind knows what the parameters mean."""

    params: bytes
    blobs: Mapping[str, Blob] = field(default_factory=dict)

    @classmethod
    def of(cls, params: object, /, **blobs: Blob | Array | bytes | None) -> Payload:
        """Build a payload. Pass a received Blob as it is, to avoid hashing or copying it again."""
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

    @cached_property
    def wire(self) -> WirePayload:
        """This payload as it goes into a message. The first use hashes its blobs."""
        inline: dict[str, bytes] = {}
        room = INLINE_TOTAL_BYTES
        for blob in self.blobs.values():
            if (size := blob.ref.size) <= min(room, INLINE_BLOB_BYTES):
                inline[blob.ref.sha256] = blob.read().tobytes()
                room -= size
        return WirePayload(self.params, self.manifest.blobs, inline)

    @property
    def large_blobs(self) -> dict[str, Blob]:
        """The blobs that `wire` does not hold, by hash."""
        by_hash = {blob.ref.sha256: blob for blob in self.blobs.values()}
        return {sha256: blob for sha256, blob in by_hash.items() if sha256 not in self.wire.inline}

    def in_memory(self) -> Payload:
        """The same payload, with every blob fetched."""
        blobs = {name: Blob(blob.read(), blob.ref) for name, blob in self.blobs.items()}
        return Payload(self.params, blobs)

    def params_as(self, expected: type[T]) -> T:
        """Decode the params into this type. Raises MalformedError."""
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
