"""Which Redis addresses are taken, and that no error or repr shows a secret."""

import base64
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.pretty import pretty_repr

from vericlust import InputError
from vericlust.cli import main
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust_common.protocol.credentials import Credential, Endpoint, OwnerCredential
from vericlust_common.runtime.settings import RuntimeSettings

SECRET = "hunter2"
PORT = any_free_port()


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return create_deployment(tmp_path_factory.mktemp("d"), Blueprint(port=PORT))


@pytest.fixture(scope="module")
def credential(layout):
    return Credential.load(layout.pool("a"), "pool")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("redis://host", ("host", 6379)),
        ("redis://host:1/", ("host", 1)),
        ("rediss://[::1]:1/0", ("::1", 1)),
    ],
)
def test_an_address_is_a_host_and_a_port(address, expected):
    assert Endpoint(address=address).host_and_port() == expected


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("redis://host:1/1", "names a database"),
        ("redis://host:1?db=1", "has a query"),
        ("redis://user@host:1", "has a login"),
        ("redis://host:0", "not a Redis address"),
        ("http://host", "not a Redis address"),
    ],
)
def test_what_would_be_ignored_is_refused_by_name(address, cause, monkeypatch):
    with pytest.raises(InputError, match=f"credential's address.*{cause}"):
        Endpoint(address=address).connect("login", "password")
    monkeypatch.setenv("VERICLUST_REDIS", address)
    with pytest.raises(InputError, match=f"VERICLUST_REDIS.*{cause}"):
        Endpoint(address="redis://host").connect("login", "password")


@pytest.mark.parametrize(
    "address",
    [
        f"redis://:{SECRET}@127.0.0.1:{PORT}",
        f"redis://127.0.0.1:{PORT}?password={SECRET}",
        f"redis://user:{SECRET}",
        f"redis://[{SECRET}]",
        f":{SECRET}@127.0.0.1",
    ],
    ids=["login", "query", "no host", "brackets", "no scheme"],
)
def test_no_command_prints_a_password_in_an_address(layout, address, monkeypatch, capsys):
    monkeypatch.setenv("VERICLUST_REDIS", address)
    monkeypatch.setenv("VERICLUST_DEBUG", "1")
    statuses = [main([*words, str(layout.root)]) for words in (["jobs", "--deployment"], ["up"])]
    assert SECRET not in "".join(capsys.readouterr())
    assert statuses == [2, 2]


@pytest.mark.parametrize("words", [["jobs", "--deployment"], ["worker"], ["init", "x", "--host"]])
def test_an_address_in_the_wrong_place_is_not_printed(words, capsys):
    assert main([*words, f"redis://:{SECRET}@127.0.0.1"]) == 2
    assert SECRET not in "".join(capsys.readouterr())


@pytest.mark.parametrize("show", [repr, pretty_repr])
def test_no_repr_shows_a_secret(layout, credential, show):
    owner = OwnerCredential.load(layout.root / "owner.toml")
    mistaken = replace(credential, redis=Endpoint(address=f"redis://:{SECRET}@host"))
    settings = RuntimeSettings.of(credential, "w", frozenset(), print, threads=1)
    text = show([owner, mistaken, settings, credential.connect(), credential.channel()])
    for secret in (SECRET, owner.password, credential.password, repr(credential.signing_key)):
        assert secret not in text


@given(st.integers(0, 400), st.integers(0, 20), st.text("\"'\n=[]{}\\ .x", max_size=2))
def test_the_error_for_a_damaged_credential_quotes_no_secret(layout, credential, at, cut, put):
    text, damaged = layout.pool("a").read_text(), layout.root / "damaged.toml"
    damaged.write_text(text[:at] + put + text[at + cut :])
    try:
        Credential.load(damaged, "pool")
    except InputError:
        shown = traceback.format_exc()
        for secret in (credential.password, base64.b64encode(credential.signing_key).decode()):
            assert secret[12:28] not in shown
