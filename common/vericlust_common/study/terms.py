"""A study's terms: all that a site agrees to when it contributes. Their hash is the study's id."""

from __future__ import annotations

import hashlib
import math
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.protocol import canonical
from vericlust_common.protocol.messages import Key, Name
from vericlust_common.protocol.payloads import Array, Sha256
from vericlust_common.study.privacy import Budget
from vericlust_common.study.questions import MOST_COLUMNS, half_side

TERMS_MARK = "vericlust study terms"
TERMS_FORMAT = 1
MAX_SITES = 100
_ALTERED = (
    "these terms were altered after the study was created{}; "
    "ask the analyst for the original terms.json"
)
_LARGEST_LIMIT = 1e100
_LEAST_RELATIVE_WIDTH = 1e-9


class Column(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A column's name, and the public range to which every site clips its values."""

    name: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
    low: float
    high: float

    def __post_init__(self) -> None:
        if not (self.name.strip() and self.name.isprintable()):
            raise InputError(f"a column's name must be one line of text, not {self.name!r}")
        size = max(abs(self.low), abs(self.high))
        if not (math.isfinite(self.low + self.high) and size <= _LARGEST_LIMIT):
            raise InputError(f"the range of {self.name!r} must lie within ±{_LARGEST_LIMIT:g}")
        if self.high - self.low <= max(_LEAST_RELATIVE_WIDTH * size, 1 / _LARGEST_LIMIT):
            raise InputError(f"the range of {self.name!r} must go from a low to a higher value")


class Terms(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """What a study asks of its sites, who will see the answers, and how much those may reveal."""

    name: Name
    analyst: Name
    """The login that holds the secret key, and alone may ask questions."""
    columns: tuple[Column, ...]
    sites: Annotated[tuple[Name, ...], msgspec.Meta(min_length=1, max_length=MAX_SITES)] | None
    """The logins that may contribute. None allows any."""
    budget: Budget
    depth: Literal[7] = 7
    """The squarings in the kernel. It is fixed, since it would hint at the bandwidth."""
    public_key_sha256: Sha256
    analyst_key: Key
    """The Ed25519 key that signs the study's model."""

    def __post_init__(self) -> None:
        require_columns(self.columns)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(canonical.dumps(self._fields())).hexdigest()

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self._fields() | {"id": self.id})) + b"\n"

    @classmethod
    def from_json(cls, text: bytes | str) -> Terms:
        """Raises InputError, also for terms that were changed after they were made."""
        try:
            return cls.from_fields(canonical.loads(text))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"these are not the terms of a study: {error}") from error

    @classmethod
    def from_fields(cls, fields: object) -> Terms:
        """As `from_json`, from parsed JSON. Raises InputError."""
        if not isinstance(fields, dict) or fields.get("what") != TERMS_MARK:
            raise InputError("these are not the terms of a study")
        if isinstance(version := fields.get("format"), int) and version > TERMS_FORMAT:
            raise InputError("these terms have a later format; upgrade vericlust to read them")
        own = {name: each for name, each in fields.items() if name not in ("what", "format", "id")}
        try:
            terms = msgspec.convert(own, cls)
        except msgspec.ValidationError as error:
            raise InputError(_ALTERED.format(f" ({error})")) from error
        if (version, fields.get("id")) != (TERMS_FORMAT, terms.id):
            raise InputError(_ALTERED.format(""))
        return terms

    def _fields(self) -> dict[str, Any]:
        return {"what": TERMS_MARK, "format": TERMS_FORMAT, **msgspec.to_builtins(self)}


def require_columns(columns: tuple[Column, ...]) -> None:
    """Raises InputError."""
    if not 1 <= len(columns) <= MOST_COLUMNS:
        raise InputError(f"a study has 1 to {MOST_COLUMNS} columns, not {len(columns):,}")
    names = [each.name.casefold() for each in columns]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the column {name!r} is named twice")


def ranges(columns: tuple[Column, ...]) -> tuple[Array, Array]:
    """Each column's low limit, and each one's high limit."""
    low, high = np.array([(each.low, each.high) for each in columns], np.float64).T
    return low, high


def ball_scaling(columns: tuple[Column, ...]) -> tuple[Array, Array]:
    """What to subtract from each column, and then divide it by, to put rows in the ball."""
    low, high = ranges(columns)
    return (low + high) / 2, (high - low) / (2 * half_side(len(columns)))
