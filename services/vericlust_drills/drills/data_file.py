"""A user's own rows for a drill's jobs."""

from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import asdict, replace

from vericlust.cli.data import DataOptions
from vericlust.reading import Missing, Scale, Table
from vericlust_common.errors import InputError

_OPTIONS_HINT = ' (a scenario gives such options as in data = { path = "x.csv", missing = "drop" })'


class DataFile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """A file, and how to read it. The keys mean what the options of `vericlust kmeans` do."""

    path: Annotated[str, msgspec.Meta(min_length=1)]
    columns: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    id_column: str | None = msgspec.field(default=None, name="id")
    missing: Missing = "refuse"
    na_values: list[str] = []
    scale: Scale = "none"
    header: bool | None = None
    separator: str | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    keep_totals: bool = False

    @cached_property
    def table(self) -> Table:
        """Raises InputError."""
        options: dict[str, Any] = asdict(self) | {"columns": None}
        try:
            reading = DataOptions([options.pop("path")], **options).reading()
            chosen = replace(reading, columns=self.columns, columns_named=bool(self.columns))
            return chosen.read([self.path])
        except InputError as error:
            raise InputError(f"{error}{_OPTIONS_HINT * ('--' in str(error))}") from error
