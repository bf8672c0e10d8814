"""Reads Parquet, and the vectors that Spark keeps in it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from vericlust.reading.memory import Source, open_bytes, require_cells, require_memory
from vericlust.reading.parquet_footer import row_groups
from vericlust.reading.sheets import Sheet, unique_names
from vericlust_common.errors import InputError

_UNCHOSEN = "no part of the vector"
_SPARK_VECTOR = ["type", "size", "indices", "values"]


def read_parquet(source: Source, batch_bytes: int | None) -> Iterator[Sheet]:
    """The whole file, or runs of row groups of about `batch_bytes`. Raises InputError."""
    with open_bytes(source) as file, _polars_errors():
        groups = row_groups(file)
        file.seek(0)
        scan = pl.scan_parquet(file)
        begin = rows = size = 0
        for done, group in enumerate(groups or [(0, 0)], 1):
            rows, size = rows + group[0], size + group[1]
            if done >= len(groups) or (batch_bytes and size >= batch_bytes):
                require_memory(3 * size, f"its {rows:,} rows")  # As read, converted, and joined.
                yield _as_sheet(scan.slice(begin, rows).collect())
                begin, rows, size = begin + rows, 0, 0


@contextmanager
def _polars_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"it is not a readable Parquet file: {error}") from error


def _as_sheet(frame: pl.DataFrame) -> Sheet:
    """Spark clusters a vector and nothing else, so a vector says which columns are the data."""
    frame.columns = unique_names(frame.columns, frame.width)
    vectors = [
        _as_lists(each)
        for each in frame
        if each.dtype == pl.Struct and each.struct.fields == _SPARK_VECTOR
    ]
    choices = [_assembled_from(frame, each) or [each.name] for each in vectors]
    frame = frame.with_columns(vectors)
    return Sheet(frame, named=True, choices=choices, unchosen=_UNCHOSEN)


def _as_lists(vector: pl.Series) -> pl.Series:
    """Spark stores a vector as sparse whenever that is shorter, so one column has both forms."""
    values, indices = vector.struct["values"], vector.struct["indices"]
    sparse = indices.is_not_null().arg_true()
    if sparse.is_empty():
        return values.alias(vector.name)
    sizes = vector.struct["size"].fill_null(values.list.len()).drop_nulls()
    width, counts = int(sizes[0]), indices[sparse].list.len()
    require_cells(len(vector), width)
    places = indices[sparse].filter(counts > 0).explode().fill_null(-1).to_numpy()
    fit = (sizes == width).all() and counts.equals(values[sparse].list.len())
    if not fit or ((places < 0) | (places >= width)).any():
        raise InputError(f"the vectors of column {vector.name!r} are not all of {width} values")
    rows = np.zeros((len(vector), width))
    dense = indices.is_null()
    rows[dense.to_numpy()] = values.filter(dense).list.to_array(width).to_numpy()
    filled = values[sparse].filter(counts > 0).explode().to_numpy()
    rows[np.repeat(sparse.to_numpy(), counts.to_numpy()), places] = filled
    return pl.Series(vector.name, rows).arr.to_list()


def _assembled_from(frame: pl.DataFrame, vector: pl.Series) -> list[str] | None:
    """The columns whose values the vector repeats, in its order, if all of them are there."""
    unused = {each.name: each for each in frame if each.dtype.is_numeric()}
    names = []
    for position in range(int(vector.list.len().fill_null(0).to_numpy().max(initial=0))):
        values = vector.list.get(position, null_on_oob=True)
        same = (name for name, each in unused.items() if each.cast(pl.Float64).equals(values))
        if (name := next(same, None)) is None:
            return None
        names.append(unused.pop(name).name)
    return names
