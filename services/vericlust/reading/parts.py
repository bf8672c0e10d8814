"""Finds the files that DATA names, and puts them in order."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from vericlust.reading import s3
from vericlust.reading.sources import blaming
from vericlust_common.errors import InputError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
MAX_PARTS = 100_000
_has_wildcard = re.compile(r"[*?[]").search


class Part(NamedTuple):
    """One file of the data, on this machine or in a bucket."""

    path: str
    member: str | None = None
    """The sheet, array or column that FILE:NAME picks."""

    def __str__(self) -> str:
        return _printable(self.path if self.member is None else f"{self.path}:{self.member}")

    @property
    def name(self) -> str:
        return _printable(self.path.rpartition("/")[2])

    @contextmanager
    def fetched(self) -> Iterator[str]:
        """What to give to `load`. A bucket's object is a temporary file for the block."""
        if self.path.startswith(s3.SCHEME):
            with s3.downloaded(self.path) as file:
                yield file
        else:
            yield self.path


def is_paths(data: Any) -> bool:
    """Whether a Python caller's data names files, and is not the rows themselves."""
    several = isinstance(data, list | tuple) and data
    return all(isinstance(each, str | os.PathLike) for each in several or [data])


def as_texts(paths: Paths) -> list[str]:
    return [
        os.fspath(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def describe(paths: Paths) -> str:
    """What messages and reports call the data."""
    first, *others = as_texts(paths)
    name = "standard input" if first == "-" else _printable(Path(first).name or first)
    return f"{name} and {len(others):,} more" if others else name


def member_of(paths: Paths) -> str | None:
    """The sheet or array that every path picks, if they all pick the same."""
    members = {split_member(text).member for text in as_texts(paths)}
    return members.pop() if len(members) == 1 else None


def find_parts(paths: Paths, member: str | None = None) -> list[Part]:
    """The paths in the order given, and each one's files in natural order. Raises InputError.

    `member` is the sheet or array for the paths that pick none.
    """
    parts: list[Part] = []
    for text in as_texts(paths):
        path, own = split_member(text)
        with blaming(_printable(text)):
            files = _files(path)
            parts += [Part(each, own or (None if each == "-" else member)) for each in files]
            _require_few(parts)
    seen: dict[Part, Part] = {}
    for part in parts:
        same = (
            part if part.path.startswith(s3.SCHEME) else Part(os.path.realpath(part.path), part[1])
        )
        if seen.setdefault(same, part) is not part:
            raise InputError(f"{part} is among the data twice, so its rows would count twice")
    return parts


def natural_order(names: Iterable[str]) -> list[str]:
    """By folder and name, with numbers by their value: part-2 comes before part-10."""

    def words(name: str) -> list[object]:
        return [int(each) if at % 2 else each for at, each in enumerate(re.split("([0-9]+)", name))]

    return sorted(names, key=lambda name: ([words(each) for each in name.split("/")], name))


def split_member(text: str) -> Part:
    """FILE:NAME as its two halves. Either may have colons of its own."""
    path = text
    while ":" in path and not text.startswith(s3.SCHEME) and not _matches(path):
        path = path.rpartition(":")[0]
    return Part(path, text[len(path) + 1 :]) if path != text and _matches(path) else Part(text)


def _printable(path: str) -> str:
    """A file's name may hold bytes that are no text."""
    return path.encode(errors="replace").decode()


def _matches(path: str) -> list[str]:
    if _exists(path):  # A file's own name may hold a wildcard.
        return [path]
    return glob.glob(path, recursive=True) if _has_wildcard(path) else []  # noqa: PTH207


def _exists(path: str) -> bool:
    """Unlike `Path.exists`, it takes "" for no folder, and raises nothing."""
    return os.path.exists(path)  # noqa: PTH110


def _files(path: str) -> list[str]:
    if path.startswith(s3.SCHEME):
        found = _objects(path)
    elif path == "-":
        return [path]
    elif _exists(path):
        found = _files_at(path)
    elif path.startswith("@"):
        raise InputError("a dataset's rows stay with its deployment; name the files instead")
    elif _has_wildcard(path):
        folder = _fixed_start(path)
        names = [each.removeprefix(folder) for each in _matches(path)]
        matches = [folder + name for name in _data_files(names)]
        # `**` matches a folder as well as the files in it.
        found = list({file for each in matches for file in _files_at(each)})
    else:
        return [path]  # Reading it says what is wrong.
    if not found:
        raise InputError("there is no data file there")
    return natural_order(found)


def _files_at(path: str) -> list[str]:
    if Path(path, "metadata", "_SUCCESS").is_file() and Path(path, "data").is_dir():
        return _below(str(Path(path, "data")))  # A model that Spark saved.
    return _below(path) if Path(path).is_dir() else [path]


def _below(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    names: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        _require_plain(folders)
        folders[:] = _data_files(folders)
        names += [str(Path(parent, name)) for name in _data_files(files)]
        _require_few(names)
    return names


def _objects(url: str) -> list[str]:
    folder = _fixed_start(url) if _has_wildcard(url) else url.removesuffix("/") + "/"
    pattern = url.removeprefix(folder).split("/") if _has_wildcard(url) else []
    names = []
    for name in s3.names_below(folder):
        if _fits(name.split("/"), pattern):
            names.append(name)
            _require_few(names)
    if not names and not pattern and not url.endswith("/"):
        return [url]  # One object.
    return [folder + name for name in _data_files(names)]


def _fits(names: list[str], pattern: list[str]) -> bool:
    """Whether a glob matches this path, or a folder that holds it."""
    if not pattern or pattern == [""]:
        return True
    if pattern[0] == "**":
        return any(_fits(names[at:], pattern[1:]) for at in range(len(names)))
    return bool(names) and fnmatchcase(names[0], pattern[0]) and _fits(names[1:], pattern[1:])


def _fixed_start(pattern: str) -> str:
    """The folders before the first wildcard, with their last slash."""
    fixed = re.split(r"[*?[]", pattern)[0]
    return fixed[: fixed.rfind("/") + 1]


def _data_files(names: list[str]) -> list[str]:
    """As Spark does, leave out `_SUCCESS`, checksums and the like, but no folder `_key=value`."""

    def is_data(name: str) -> bool:
        return not name.startswith((".", "_")) or (name[0] == "_" and "=" in name)

    _require_plain(each for name in names for each in name.split("/"))
    return [name for name in names if all(map(is_data, name.split("/")))]


def _require_plain(names: Iterable[str]) -> None:
    if {"_delta_log", ".hoodie"} & set(names):
        raise InputError(
            "it is a Delta or Hudi table, whose files include rows that were deleted; "
            "export it as plain Parquet"
        )


def _require_few(parts: Sequence[object]) -> None:
    if len(parts) > MAX_PARTS:
        raise InputError(f"the data has over {MAX_PARTS:,} parts; join some of them")
