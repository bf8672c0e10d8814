"""Tokens, the read-only role, and the gateway's login, as the owner enforces them."""

import time
from typing import get_args

import pytest

from vericlust_common.protocol import access, keyspace, webhooks
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol.records import PoolState
from vericlust_common.protocol.refusals import ForbiddenError
from vericlust_owner.api.rights import RIGHTS, require_right


@pytest.fixture(autouse=True)
def logins(api):
    api.enroll("boss", "x", "y", "viewer", "gateway")


def make_token(api, client, by="boss", **options):
    secret = access.new_token()
    api.ask(access.AddToken(client=client, sha256=access.token_sha256(secret), **options), by=by)
    return secret


def as_token(api, token, body=None):
    return api.ask(body or access.Identify(), by="gateway", token=token)


def allowed(role, token=None):
    found = set()
    for request in RIGHTS:
        try:
            require_right(role, token, request)
        except ForbiddenError:
            continue
        found.add(request)
    return found


def test_every_request_has_a_right():
    assert set(get_args(wire.RequestBody)) == RIGHTS.keys()


def test_the_gateway_by_itself_can_only_take_posts(api):
    assert allowed("gateway") == {webhooks.TakePosts}
    assert api.ask(wire.ListJobs(), by="gateway").code == "forbidden"


@pytest.mark.parametrize("client", ["boss", "x", "viewer"])
def test_a_token_has_no_right_that_its_login_lacks(api, client):
    make_token(api, client)
    make_token(api, client, read_only=True)
    tokens = api.ask(access.ListTokens()).tokens
    whole, reading = sorted(tokens, key=lambda each: each.read_only)
    role = api.party(client).role
    assert allowed(role, reading) <= allowed(role, whole) < allowed(role)
    questions = ("List", "Get", "Fetch", "Find", "Watch", "Check", "Identify")
    assert all(each.__name__.startswith(questions) for each in allowed(role, reading))


def test_a_job_belongs_to_the_tokens_login(api):
    job = as_token(api, make_token(api, "x"), api.upload()).status.job
    assert (api.jobs("x"), api.jobs("y")) == ([job], [])
    assert as_token(api, make_token(api, "y"), wire.Cancel(job=job)).code == "not_found"


def test_a_viewer_sees_every_job_and_neither_changes_nor_fetches_one(api):
    job = api.submit("x")
    assert api.jobs("viewer") == [job]
    assert api.ask(wire.WatchJob(), by="viewer").events
    assert [each.pool for each in api.ask(wire.ListPools(), by="viewer").pools] == ["a"]
    for request in wire.Cancel(job=job), wire.Fetch(job=job), api.upload(), webhooks.ListWebhooks():
        assert api.ask(request, by="viewer").code == "forbidden"


def test_another_logins_job_does_not_show_through_paging(api):
    older = api.submit("x")
    api.ask(wire.Cancel(job=older))
    foreign, newer = api.submit("y"), api.submit("x")
    page = api.ask(wire.ListJobs(before=foreign), by="x").jobs
    assert [each.job for each in page] == [newer, older]


def test_only_the_gateway_can_present_a_token(api):
    assert api.ask(access.Identify(), by="x", token=make_token(api, "boss")).code == "token"


def test_a_submitter_manages_only_its_own_tokens(api):
    assert as_token(api, make_token(api, "boss", by="x")).code == "token"
    own, other = make_token(api, "x", by="x"), as_token(api, make_token(api, "y"))
    listed = api.ask(access.ListTokens(), by="x").tokens
    assert [each.id for each in listed] == [as_token(api, own).token]
    assert api.ask(access.RevokeToken(id=other.token), by="x").code == "not_found"


def test_a_token_makes_nothing_that_would_give_access_after_its_revocation(api):
    token = make_token(api, "boss")
    add = access.AddToken(client="boss", sha256="0" * 64)
    for request in add, wire.Enroll(party=api.party("new")):
        assert as_token(api, token, request).code == "forbidden"


def test_a_replayed_request_does_not_bring_a_revoked_token_back(api):
    secret, id = access.new_token(), keyspace.new_id()
    add = access.AddToken(client="x", sha256=access.token_sha256(secret))
    (made,) = api.ask(add, id=id).tokens
    assert api.ask(add, id=id).tokens == [made]
    api.ask(access.RevokeToken(id=made.id))
    assert api.ask(add, id=id).code == "conflict"
    assert as_token(api, secret).code == "token"


@pytest.mark.parametrize("cause", ["expiry", "removal", "new client key", "new maker key"])
def test_a_token_ends(api, cause, monkeypatch):
    token = make_token(api, "x", expires_in=60)
    assert as_token(api, token).client == "x"
    if cause == "expiry":
        later = time.time() + 61
        monkeypatch.setattr(time, "time", lambda: later)
    elif cause == "removal":
        api.ask(wire.SetState(login="client:x", state=PoolState.EJECTED))
    else:
        api.enroll("x" if cause == "new client key" else "boss")
    assert as_token(api, token).code == "token"
    assert api.ask(access.ListTokens()).tokens == []


def test_a_login_has_a_limited_number_of_valid_tokens(api, monkeypatch):
    monkeypatch.setattr(access, "MAX_TOKENS", 2)
    tokens = [make_token(api, "x", expires_in=0), *(make_token(api, "x") for _ in range(3))]
    valid = [isinstance(as_token(api, each), access.Identity) for each in tokens]
    assert valid == [False, True, True, False]
