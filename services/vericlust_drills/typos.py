"""Converts a TOML document to its type, and says what a mistyped key or choice should have been.

It reads the keys from the type itself, so a new key or table needs no entry here.
"""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from types import UnionType
from typing import Any, TypeVar, overload

import msgspec
from msgspec import inspect

from vericlust.wording import listed
from vericlust_common.errors import InputError

T = TypeVar("T")
_MAX_SHOWN = 80
_NUMBER_OR_NONE = (inspect.IntType, inspect.FloatType, inspect.NoneType)


@overload
def convert(document: Mapping[str, Any], expected: type[T]) -> T: ...
@overload
def convert(document: Mapping[str, Any], expected: UnionType) -> Any: ...
def convert(document: Mapping[str, Any], expected: Any) -> Any:
    """Raises InputError."""
    root = inspect.type_info(expected)
    if typo := next(_typos(document, root, "", root), None):
        raise InputError(typo)
    try:
        return msgspec.convert(document, expected)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from error


def did_you_mean(word: str, known: Collection[str]) -> str:
    """A question that names the closest known word, or nothing if none is close."""
    close = get_close_matches(word[:_MAX_SHOWN].lower(), known, n=1)
    return "".join(f"did you mean `{each}`?" for each in close)


def _typos(value: object, expected: inspect.Type, place: str, root: inspect.Type) -> Iterator[str]:
    options = list(_options(expected))
    tables = [each for each in options if isinstance(each, inspect.StructType)]
    if isinstance(value, dict) and tables:
        yield from _table_typos(value, tables, place, root)
    elif isinstance(value, dict) and any(map(_is_list_of_tables, options)):
        yield f"{place} is a list of tables, so write [[{place}]] above each"
    elif isinstance(value, str) and all(isinstance(each, _NUMBER_OR_NONE) for each in options):
        yield (
            f"{place} must be a number without quotes or a unit, not {value[:_MAX_SHOWN]!r}; "
            "times are in seconds, and shares are from 0 to 1"
        )
    elif isinstance(value, str) and not any(isinstance(each, inspect.StrType) for each in options):
        yield from _choice_typos(value, [word for each in options for word in _words(each)], place)
    for option in options:
        if isinstance(value, list) and isinstance(option, inspect.CollectionType):
            for index, item in enumerate(value):
                yield from _typos(item, option.item_type, f"{place}[{index}]", root)
        elif isinstance(value, dict) and isinstance(option, inspect.DictType):
            for key, item in value.items():
                yield from _typos(item, option.value_type, f"{place}.{key}", root)


def _table_typos(
    table: dict[str, Any], kinds: list[inspect.StructType], place: str, root: inspect.Type
) -> Iterator[str]:
    """Of several kinds of table, a tag tells which this is. Without one, any kind's keys count."""
    tag = kinds[0].tag_field
    kinds = [each for each in kinds if tag and table.get(tag) == each.tag] or kinds
    known = {field.encode_name: field.type for kind in kinds for field in kind.fields}
    if tag:
        known[tag] = inspect.LiteralType(tuple(str(each.tag) for each in kinds))
    for key, value in table.items():
        if key in known:
            yield from _typos(value, known[key], f"{place}.{key}".removeprefix("."), root)
        else:
            where = f"in {place}" if place else "at the top"
            yield f"unknown key {key[:_MAX_SHOWN]!r} {where}; {_key_hint(key, known, root)}"


def _key_hint(key: str, known: Collection[str], root: inspect.Type) -> str:
    homes = sorted({place for place, name in _all_keys(root, "") if name == key})
    places = [f"in {home}" if home else "at the top, above the first table" for home in homes]
    hints = [f"it belongs {' or '.join(places)}"] * bool(places) + [did_you_mean(key, known)]
    return "; or ".join(filter(None, hints)) or f"the keys are {listed(list(known), 40)}"


def _choice_typos(value: str, choices: list[str], place: str) -> Iterator[str]:
    if choices and value not in choices:
        hint = f"{did_you_mean(value, choices)} Choose from {', '.join(choices)}".strip()
        yield f"{place} cannot be {value[:_MAX_SHOWN]!r}. {hint[0].upper()}{hint[1:]}"


def _all_keys(expected: inspect.Type, place: str) -> Iterator[tuple[str, str]]:
    """Each key at any depth, after the name of its table."""
    for option in _options(expected):
        if isinstance(option, inspect.CollectionType):
            yield from _all_keys(option.item_type, place)
        elif isinstance(option, inspect.StructType):
            for field in option.fields:
                yield place, field.encode_name
                yield from _all_keys(field.type, f"{place}.{field.encode_name}".removeprefix("."))


def _options(expected: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(expected, inspect.Metadata):
        yield from _options(expected.type)
    elif isinstance(expected, inspect.UnionType):
        for each in expected.types:
            yield from _options(each)
    else:
        yield expected


def _is_list_of_tables(expected: inspect.Type) -> bool:
    return isinstance(expected, inspect.CollectionType) and isinstance(
        expected.item_type, inspect.StructType
    )


def _words(expected: inspect.Type) -> list[str]:
    values: Collection[object] = ()
    if isinstance(expected, inspect.LiteralType):
        values = expected.values
    elif isinstance(expected, inspect.EnumType):
        values = [member.value for member in expected.cls]
    return [each for each in values if isinstance(each, str)]
