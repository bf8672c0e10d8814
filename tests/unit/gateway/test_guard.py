"""Where the gateway may listen, and whom it answers."""

import asyncio
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from fastapi import Request

from vericlust import InputError
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust_common.protocol.access import Identity, new_token
from vericlust_common.protocol.refusals import LimitError
from vericlust_gateway.access import Gateway
from vericlust_gateway.app import create_app
from vericlust_gateway.settings import MAX_LONG_REQUESTS_A_LOGIN, Settings

PROXY = Settings(host="0.0.0.0", proxy=["10.0.0.0/24"], hostname=["Clusters.example"])
TLS = Settings(host="0.0.0.0", certificate=Path("chain.pem"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A deployment that is not running."""
    return create_deployment(tmp_path_factory.mktemp("guard"), Blueprint(port=any_free_port())).root


def get(root, settings, path="/scheme", peer="127.0.0.1", **headers):
    """Calls the application in this process, as if from `peer`."""
    app = create_app(Gateway(root, settings))

    @app.get("/scheme")
    def scheme(request: Request):
        return request.url.scheme

    async def call():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(peer, 1))) as http:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return await http.get(f"http://localhost{path}", headers=named)

    return asyncio.run(call())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "clusters.example"])
def test_it_listens_beyond_loopback_only_with_tls_or_a_proxy(host):
    with pytest.raises(InputError, match="plaintext"):
        Settings(host=host)


@pytest.mark.parametrize(
    "options", [{"proxy": ["nginx"]}, {"hostname": ["https://a.example"]}, {"key": Path("key.pem")}]
)
def test_a_mistaken_option_is_named(options):
    with pytest.raises(InputError, match=min(options)):
        Settings(**options)


@pytest.mark.parametrize(
    ("settings", "peer", "host", "status"),
    [
        (Settings(), "127.0.0.1", "[::1]:8390", 200),
        (Settings(), "127.0.0.1", "localhost.other.example", 421),
        (TLS, "192.0.2.1", "any.example", 200),
        (PROXY, "10.0.0.7", "clusters.EXAMPLE:443", 200),
        (PROXY, "10.0.0.7", "other.example", 421),
        (PROXY, "10.0.1.7", "clusters.example", 403),
    ],
)
def test_it_answers_only_its_own_names_and_its_proxy(root, settings, peer, host, status):
    assert (
        get(root, settings, peer=peer, host=host, x_forwarded_for="10.0.0.7").status_code == status
    )


def test_only_the_proxy_can_say_that_a_request_came_over_tls(root):
    assert get(root, PROXY, peer="10.0.0.7", x_forwarded_proto="https").json() == "https"
    assert get(root, Settings(), x_forwarded_proto="https").json() == "http"


def test_while_the_owner_is_away_a_stranger_learns_no_address(root):
    token = f"Bearer {new_token()}"
    for response in (
        get(root, PROXY, "/healthz", "192.0.2.1"),
        get(root, PROXY, "/v1/me", authorization=token),
    ):
        assert response.status_code == 503
        assert "127.0.0.1" not in response.text


def test_one_login_cannot_take_all_the_long_requests(root):
    gateway = Gateway(root)
    greedy, other = (Identity(client=name, role="submitter", read_only=False) for name in "ab")
    with ExitStack() as held:
        for identity in [greedy] * MAX_LONG_REQUESTS_A_LOGIN + [other]:
            held.enter_context(gateway.long_request(identity))
        with pytest.raises(LimitError):
            held.enter_context(gateway.long_request(greedy))
    with gateway.long_request(greedy):
        pass
