"""JSON in the canonical form of RFC 8785, in which receipts and verdicts are signed."""

import json
import math
import sys
from typing import Any

import msgspec
import rfc8785

_LARGEST_INTEGER = 2**53 - 1
"""RFC 8785 knows only doubles, which hold no larger integer for certain."""


def _spelled(text: str) -> msgspec.Raw:
    """Python spells a fraction without an exponent as the RFC does, and far faster."""
    value = float(text)
    short = repr(value)
    return msgspec.Raw(rfc8785.dumps(value) if "e" in short or value.is_integer() else short)


_CANONICAL_FLOATS = msgspec.json.Decoder(float_hook=_spelled)


def representable(value: Any) -> Any:
    """`value`, with text in place of the numbers that no double holds: "nan", or a long seed."""
    if isinstance(value, dict):
        return {name: representable(each) for name, each in value.items()}
    if isinstance(value, list):
        return [representable(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        return str(value)
    return value


def dumps(document: Any) -> bytes:
    """The canonical form of a value whose numbers are representable."""
    return encode(document)[1]


def encode(value: Any) -> tuple[bytes, bytes]:
    """Write a value whose numbers are representable: in its own order, and in canonical form.

    Both texts spell numbers the canonical way.
    """
    fields = _CANONICAL_FLOATS.decode(msgspec.json.encode(value))
    text = msgspec.json.encode(fields)
    # For ASCII, msgspec sorts and escapes as the RFC does, and several times as fast as rfc8785.
    if text.isascii():
        return text, msgspec.json.encode(fields, order="sorted")
    return text, rfc8785.dumps(loads(text))


def loads(text: bytes | str, *, exact_integers: bool = False) -> Any:
    """Parse JSON that every reader understands alike. Raises ValueError or RecursionError.

    Like JavaScript, this reads a long integer as a double, since 1e20 is written as one.
    """
    msgspec.json.decode(text)  # Unlike json, it refuses NaN and half a surrogate pair.
    return json.loads(
        text, object_pairs_hook=_without_repeats, parse_int=int if exact_integers else _integer
    )


def _integer(text: str) -> int | float:
    value = int(text)
    if abs(value) > sys.float_info.max:
        raise ValueError("it has a number that no double holds")
    return value if abs(value) <= _LARGEST_INTEGER else float(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object, refusing a repeated field: a reader might believe the unsigned one."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("it has two fields with the same name")
    return fields
