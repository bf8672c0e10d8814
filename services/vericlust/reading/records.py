"""Reads JSON Lines, ARFF and LAS, each with its library."""

import io
import re

import numpy as np
import polars as pl

from vericlust.reading.memory import Source, open_bytes, require_cells, require_loadable, size_of
from vericlust.reading.sheets import Sheet, unique_names
from vericlust_common.errors import InputError

_STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+")|NaN')
_ARFF_NUMBERS = ("NUMERIC", "REAL")
_INTEGER = re.compile(r"(?im)^(@attribute\s.*\s)integer[ \t]*$")


def read_json(source: Source, encoding: str | None, is_array: bool) -> Sheet:
    """Objects, one on each line or all in one array."""
    with io.TextIOWrapper(open_bytes(source), encoding or "utf-8-sig") as stream:
        text = stream.read()
    if "NaN" in text:  # As Python's json writes a missing number, though JSON has no such word.
        text = _STRING_OR_NAN.sub(lambda match: match[1] or "null", text)
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(
            io.BytesIO(text.encode()), infer_schema_length=None
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            "its JSON must have one object for each row, either one on each line or all in one "
            f"array: {str(error)[:200]}"
        ) from error
    frame.columns = unique_names(frame.columns, frame.width)
    return Sheet(frame, named=True)


def read_arff(source: Source, encoding: str | None) -> Sheet:
    """A nominal attribute is no number, even if its values are 0 and 1."""
    import arff

    require_loadable(8 * size_of(source), packed=False)  # Each value becomes an object.
    with io.TextIOWrapper(open_bytes(source), encoding or "utf-8-sig") as stream:
        text = stream.read()
    try:
        # The library would cut the fractions off an `integer`, which to ARFF is any number.
        found = arff.loads(_INTEGER.sub(r"\1numeric", text))
    except (arff.ArffException, ValueError, IndexError) as error:
        dates = " Dates must be declared as strings." * isinstance(error, arff.BadAttributeType)
        raise InputError(f"it is not a readable ARFF file: {str(error)[:200]}{dates}") from error
    own_names, kinds = zip(*found["attributes"], strict=True)
    columns = [
        pl.Series(
            name,
            [row[at] for row in found["data"]],
            pl.Float64 if kind in _ARFF_NUMBERS else pl.Categorical,
            strict=False,
        )
        for at, (name, kind) in enumerate(
            zip(unique_names(own_names, len(kinds)), kinds, strict=True)
        )
    ]
    return Sheet(pl.DataFrame(columns), named=True)


def read_las(source: Source) -> Sheet:
    """A point cloud, whose data are `x`, `y` and `z` in its own units."""
    import laspy

    try:
        with laspy.open(open_bytes(source)) as reader:
            count = reader.header.point_count
            require_cells(count, len(reader.header.point_format.dimensions))
            cloud = reader.read()
    except InputError:
        raise
    except (laspy.LaspyException, ValueError, RuntimeError) as error:
        raise InputError(f"it is not a readable LAS file: {error}") from error
    if len(cloud.points) != count:
        raise InputError(f"it is cut short, after {len(cloud.points):,} of {count:,} points")
    # X, Y and Z are the same coordinates before their scale and offset.
    others = [name for name in cloud.point_format.dimension_names if name not in ("X", "Y", "Z")]
    frame = pl.DataFrame({name: np.array(cloud[name]) for name in ("x", "y", "z", *others)})
    return Sheet(frame, named=True, choices=[["x", "y", "z"]], unchosen="no coordinate")
