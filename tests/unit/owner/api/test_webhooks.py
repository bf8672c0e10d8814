"""What the owner keeps for a webhook, and when it hands the gateway a post."""

import json
import math
import shutil
import time
from contextlib import closing

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.paths import STORED
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import webhooks
from vericlust_common.protocol.records import PoolState
from vericlust_owner.api import Caller, TokenApi
from vericlust_owner.api.webhooks import (
    EARLIER_KEY_SECONDS,
    MAX_FAILURES,
    OUTCOME_SECONDS,
    retry_seconds,
)
from vericlust_owner.ledger import Ledger

URL = "https://receiver.invalid/hook"


@pytest.fixture
def skip(monkeypatch):
    """Moves the clock on by some seconds."""
    real, skipped = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(skipped))
    return skipped.append


def add(api, name="hook", events=webhooks.TOPICS):
    key = webhooks.new_key()
    api.ask(webhooks.AddWebhook(name=name, url=URL, events=events, key=key))
    return Webhook(webhooks.as_secret(key))


def take(api, outcomes=None, under_way=None):
    request = webhooks.TakePosts(outcomes=outcomes or {}, under_way=under_way or {})
    return api.ask(request, by="gateway").posts


def ping(api, name="hook"):
    api.ask(webhooks.PingWebhook(name=name))


def counts(api):
    (status,) = api.ask(webhooks.ListWebhooks()).webhooks
    return status.waiting, status.delivered, status.abandoned, status.error


def test_a_jobs_end_and_a_quarantine_are_signed_as_the_specification_says(api):
    receiver, job = add(api), api.submit("x")
    api.ask(wire.Cancel(job=job))
    api.ask(wire.SetState(login="pool:a", state=PoolState.QUARANTINED))
    ended, quarantined = (receiver.verify(post.body, post.headers) for post in take(api))
    assert (ended["type"], ended["data"]["job"], ended["data"]["client"]) == (
        "job.cancelled",
        job,
        "x",
    )
    assert (quarantined["type"], quarantined["data"]["pool"]) == ("pool.quarantined", "a")


def test_a_webhook_gets_only_its_events(api):
    add(api, "pools", ("pool.quarantined",))
    add(api, "jobs", ("job.cancelled",))
    api.ask(wire.Cancel(job=api.submit()))
    assert [post.webhook for post in take(api)] == ["jobs"]


def test_a_post_without_an_outcome_is_handed_out_again_under_its_id(api, skip):
    add(api)
    ping(api)
    (first,) = take(api)
    assert take(api) == []
    skip(OUTCOME_SECONDS)
    (second,) = take(api)
    assert (second.id, second.body) == (first.id, first.body)
    assert int(second.headers["webhook-timestamp"]) > int(first.headers["webhook-timestamp"])
    take(api, {second.id: ""})
    take(api, {second.id: ""})  # As when the owner's reply was lost.
    assert counts(api) == (0, 1, 0, "")


def test_a_message_is_abandoned_after_about_three_days_of_failures(api, skip):
    assert 2.7 < sum(map(retry_seconds, range(1, MAX_FAILURES))) / 86400 < 3.3
    add(api)
    ping(api)
    for _ in range(MAX_FAILURES):
        (post,) = take(api)
        assert take(api, {post.id: "it answered 500"}) == []
        skip(4000)
    assert counts(api) == (0, 0, 1, "it answered 500")


def test_a_receiver_that_hangs_holds_up_no_other(api):
    for name in "hanging", "well":
        add(api, name)
        ping(api, name)
    posts = take(api, under_way={"hanging": webhooks.POSTS_AT_ONCE})
    assert [post.webhook for post in posts] == ["well"]


def test_waiting_messages_go_to_a_new_address_at_once(api):
    add(api)
    ping(api)
    take(api, {take(api)[0].id: "refused"})
    api.ask(webhooks.ChangeWebhook(name="hook", url=f"{URL}/new"))
    assert [post.url for post in take(api)] == [f"{URL}/new"]


def test_a_replaced_secret_verifies_for_one_more_day(api, skip):
    skip(-EARLIER_KEY_SECONDS + 60)
    old, key = add(api), webhooks.new_key()
    new = Webhook(webhooks.as_secret(key))
    api.ask(webhooks.ChangeWebhook(name="hook", key=key))
    ping(api)
    skip(EARLIER_KEY_SECONDS - 60)
    (post,) = take(api)
    assert old.verify(post.body, post.headers) == new.verify(post.body, post.headers)
    skip(61)
    (post,) = take(api)
    new.verify(post.body, post.headers)
    with pytest.raises(WebhookVerificationError):
        old.verify(post.body, post.headers)


def test_a_message_outlasts_its_job_but_not_its_webhook(api, skip):
    add(api)
    api.ask(wire.Cancel(job=api.submit()))
    assert api.ask(wire.Prune(older_than=0)).count == 1
    assert counts(api)[0] == 1
    api.ask(webhooks.RemoveWebhook(name="hook"))
    add(api)
    assert take(api) == []


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.com",
        "file:///etc/hosts",
        "http://",
        "http://a:b",
        "http://[",
        "http://a/\r\nX: y",
    ],
)
def test_an_unusable_address_is_refused(api, url):
    request = webhooks.AddWebhook(name="hook", url=url, events=webhooks.TOPICS, key=bytes(32))
    assert "is no address" in api.ask(request).message


def test_a_stored_token_and_a_stored_message_still_work(tmp_path):
    sample = STORED / "format-6"
    path = shutil.copy(sample / "deployment/state/ledger.sqlite", tmp_path)
    with closing(Ledger(path)) as ledger:
        gateway = Caller(ledger.parties()["gateway"].party, "", None, None, None)
        tokens = TokenApi(ledger=ledger, public_key=lambda party: party.public_key)
        caller = tokens.authenticate(gateway, (sample / "token.txt").read_text().strip())
        ((_, body),) = ledger.due_messages("hook", math.inf, 2)
        key = ledger.webhooks()["hook"].key
    assert (caller.name, caller.party.role) == ("wall", "viewer")
    assert json.loads(body)["type"] == "webhook.ping"
    assert webhooks.as_secret(key) == (sample / "secret.txt").read_text().strip()
