"""Reads the formats that hold arrays. What can stay on disk is memory-mapped."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust.reading.allowance import allow_memory
from vericlust.reading.memory import Source, open_bytes, require_loadable, require_memory
from vericlust.wording import listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_TENSOR_TYPES = {"BF16": "<u2", "BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}"
    for kind, sizes in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
}


class _Tensor(msgspec.Struct):
    dtype: str
    shape: list[int]
    data_offsets: tuple[int, int]


def read_npy(source: Source) -> Array:
    with _numpy_errors():
        mapped = isinstance(source, Path)
        return np.asarray(
            np.load(source if mapped else open_bytes(source), "r" if mapped else None)
        )


def arrays_in_zip(source: Source) -> list[str]:
    with open_bytes(source) as stream, _numpy_errors(), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    require_loadable(sum(member.file_size for member in members), packed=True)
    return [each.filename[:-4] for each in members if each.filename.endswith(".npy")]


def read_npz(source: Source, names: list[str], member: str | None, dimensions: int) -> Array:
    """An array of numpy's archive, or the sparse matrix that SciPy saved as one."""
    with open_bytes(source) as stream, _numpy_errors():
        if member is None and {"format", "shape", "data"} <= set(names):
            from scipy.sparse import load_npz

            matrix = load_npz(stream)
            if hasattr(matrix, "check_format"):  # SciPy would write wherever the indices point.
                matrix.check_format(full_check=True)
            allow_memory(8 * math.prod(matrix.shape), "its rows, with their zeros,")
            return as_rows(matrix, "it")
        with np.load(stream) as archive:
            arrays = {each: np.asarray(archive[each]) for each in names if member in (None, each)}
    shapes = {name: arrays[name].ndim if name in arrays else 0 for name in names}
    return arrays[_choose(shapes, member, dimensions)]


def read_safetensors(source: Source, member: str | None, dimensions: int) -> Array:
    """One tensor. The `safetensors` package would copy it, and has no bfloat16 for numpy."""
    contents = _mapped(source)
    start = 8 + int.from_bytes(contents[:8].tobytes(), "little")
    with _numpy_errors():
        header = msgspec.json.decode(contents[8:start].data, type=dict[str, object])
        header.pop("__metadata__", None)
        tensors = msgspec.convert(header, dict[str, _Tensor])
        shapes = {name: len(each.shape) for name, each in tensors.items()}
        tensor = tensors[_choose(shapes, member, dimensions)]
        if tensor.dtype not in _TENSOR_TYPES:
            raise InputError(f"it holds {tensor.dtype}; save it as float16 or float32")
        if min(*tensor.shape, *tensor.data_offsets) < 0:
            raise ValueError("a size is negative")
        values = contents[start:][slice(*tensor.data_offsets)].view(_TENSOR_TYPES[tensor.dtype])
        array = values.reshape(tensor.shape)
    if tensor.dtype == "BF16":  # The upper half of a float32.
        require_memory(4 * math.prod(tensor.shape), "its values, as float32,")
        return np.asarray(np.left_shift(array, 16, dtype=np.uint32)).view(np.float32)
    return np.require(array, requirements="A")


def read_vecs(source: Source, dtype: str) -> Array:
    """Rows that each begin with their length, as an int32."""
    contents = _mapped(source)
    width = int.from_bytes(contents[:4].tobytes(), "little")
    size = 4 + width * np.dtype(dtype).itemsize
    if not width or len(contents) % size:
        raise InputError(f"it is cut short, or does not hold vectors of {width:,} values")
    records = contents.reshape(-1, size)
    if (odd := records[:, :4].view("<i4")[:, 0] != width).any():
        raise InputError(f"row {odd.argmax()} is not a vector of {width:,} values, as the first is")
    return records[:, 4:].view(dtype)


def _mapped(source: Source) -> Array:
    if isinstance(source, bytes):
        return np.frombuffer(source, np.uint8)
    return np.asarray(np.memmap(source, np.uint8, "r"))


def _choose(ranks: Mapping[str, int], member: str | None, dimensions: int) -> str:
    """The array named `member`, or else the only one, or the only one of so many dimensions."""
    found = [name for name in ranks if member in (None, name)]
    if len(found) > 1:
        found = [name for name in found if ranks[name] == dimensions]
    if not ranks:
        raise InputError("it holds no array")
    if len(found) != 1:
        names = ", ".join(ranks) if len(ranks) <= 20 else listed(list(ranks), 20)
        raise InputError(
            f"it holds the arrays {names}; name one, as in FILE:{(found or [*ranks])[0]}"
        )
    return found[0]


@contextmanager
def _numpy_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # numpy parses a header as Python, and zipfile has a RuntimeError for a password.
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        SyntaxError,
        TokenError,
        RuntimeError,
        msgspec.DecodeError,
    ) as error:
        raise InputError(f"it is cut short, damaged, or holds Python objects ({error})") from error
