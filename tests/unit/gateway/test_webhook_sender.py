"""What the gateway makes of a receiver's answer, and of its own environment."""

import asyncio

import httpx
import pytest

from vericlust import InputError
from vericlust_common.protocol.webhooks import Post
from vericlust_gateway.webhooks import WebhookSender, _attempt


@pytest.mark.parametrize(("status", "failure"), [(200, ""), (500, "it answered 500")])
@pytest.mark.parametrize("trouble", [TimeoutError(), httpx.ReadError("reset")])
def test_the_status_settles_a_post_even_if_the_answer_never_ends(status, failure, trouble):
    async def broken():
        yield b"ok"
        raise trouble

    transport = httpx.MockTransport(lambda _: httpx.Response(status, content=broken()))
    post = Post(id="msg_1", webhook="w", url="http://localhost/", headers={}, body=b"{}")
    assert asyncio.run(_attempt(httpx.AsyncClient(transport=transport), post)) == failure


@pytest.mark.parametrize(
    ("name", "value"), [("SSL_CERT_FILE", "absent.pem"), ("https_proxy", "ftp://localhost")]
)
def test_an_environment_in_which_nothing_could_be_posted_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name.upper()):
        WebhookSender(connection=None)
