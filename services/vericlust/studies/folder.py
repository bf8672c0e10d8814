"""The analyst's folder: terms.json, which goes to the sites, and the secret key, which stays."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import msgspec

from vericlust.results.formats import read_small_file
from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol.credentials import write_secret
from vericlust_common.protocol.payloads import decode
from vericlust_common.study.terms import Terms
from vericlust_owner.state import sync

TERMS, SECRET_KEY = "terms.json", "secret.key"
KEY_FORMAT = 1
_KEY_MARK = b"vericlust study key\n"
_DIGEST_BYTES = 32


class AnalystKeys(msgspec.Struct, frozen=True, kw_only=True):
    """What secret.key holds, after its first line and the SHA-256 of the rest."""

    format: int = KEY_FORMAT
    study: str
    secret_key: bytes
    signing_key: bytes
    seed: int
    """Of the search, so that a run which resumes asks what it would have asked."""

    def __repr__(self) -> str:
        return f"<keys of the study {self.study[:12]}>"


class _Versioned(msgspec.Struct):
    format: int


def read_terms(path: str | PathLike[str]) -> Terms:
    """Read terms.json, or that of a folder. Raises InputError."""
    file = Path(path) / TERMS if Path(path).is_dir() else Path(path)
    text = read_small_file(file)
    try:
        return Terms.from_json(text)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def read_keys(folder: Path, terms: Terms) -> AnalystKeys:
    """Raises InputError."""
    file = folder / SECRET_KEY
    lost = (
        "Nobody else has the key, and no answer can be read without it. Bring back a copy, or "
        "remove the study and create a new one, to which the sites must contribute again"
    )
    try:
        contents = file.read_bytes().removeprefix(_KEY_MARK)
    except OSError as error:
        raise InputError(f"cannot read the secret key {file}: {error.strerror}. {lost}") from error
    digest, body = contents[:_DIGEST_BYTES], contents[_DIGEST_BYTES:]
    try:
        # A key with one wrong bit would load, and spend the budget on answers that are garbage.
        if hashlib.sha256(body).digest() != digest:
            raise MalformedError
        if (version := decode(body, _Versioned).format) != KEY_FORMAT:
            raise InputError(f"{file} has format {version}; upgrade vericlust to read it")
        keys = decode(body, AnalystKeys)
    except MalformedError as error:
        raise InputError(f"the secret key {file} is damaged. {lost}") from error
    if keys.study != terms.id:
        raise InputError(f"{file} is the key of another study than {folder / TERMS} describes")
    return keys


def require_unused(folder: Path) -> None:
    """Raises InputError."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the study's terms and key")
    for name in (SECRET_KEY, TERMS):
        if (folder / name).exists():
            raise InputError(f"{folder} already holds a study's {name}; name another folder")


@contextmanager
def saving(folder: Path, terms: Terms, keys: AnalystKeys) -> Iterator[None]:
    """Save the key before the block creates the study, and the terms once it has.

    So no site ever gets terms whose key could still be lost in a crash.
    """
    body = msgspec.msgpack.encode(keys)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_secret(folder / SECRET_KEY, _KEY_MARK + hashlib.sha256(body).digest() + body)
        try:
            sync(folder / SECRET_KEY)
            sync(folder)
            yield
            (folder / TERMS).write_bytes(terms.to_json())
        except BaseException:
            for name in (SECRET_KEY, TERMS):
                (folder / name).unlink(missing_ok=True)
            raise
    except OSError as error:
        raise UnfinishedError(f"could not write to {folder}: {error.strerror}") from error
