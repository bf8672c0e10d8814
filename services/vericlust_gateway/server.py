"""Runs the gateway as a service."""

import gc
import socket
import ssl
from contextlib import suppress
from pathlib import Path

import uvicorn

from vericlust.deployment.stack import ending_on_signals
from vericlust_common import logs
from vericlust_common.errors import InputError
from vericlust_gateway.access import Gateway
from vericlust_gateway.app import create_app
from vericlust_gateway.scratch import MEMORY, scratch_folder, temporary_files_in_scratch
from vericlust_gateway.settings import Settings

_GRACE_SECONDS = 5
_KEEP_ALIVE_SECONDS = 75  # Longer than a proxy's, which would otherwise meet closed connections.


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, gateway: Gateway) -> None:
        super().__init__(config)
        self._gateway = gateway

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._gateway.stopping = True
        await super().shutdown(sockets)


def serve(credential: str | Path, settings: Settings | None = None) -> None:
    """Serve until SIGTERM or SIGINT. Raises InputError or UnfinishedError."""
    settings = settings or Settings()
    gateway = Gateway(credential, settings)
    config = uvicorn.Config(
        create_app(gateway),
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.key,
        proxy_headers=False,  # The guard applies them, once it has seen the real peer.
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise InputError(
            f"cannot use {settings.certificate} and {settings.key or 'the key in it'} as a "
            f"certificate and its key, both in PEM: {error}"
        ) from error
    with (
        _listen(settings) as listener,
        temporary_files_in_scratch(),
        scratch_folder(MEMORY) as in_memory,
    ):
        gateway.small_uploads = in_memory
        logs.configure("gateway")
        logs.info("gateway.started", url=settings.url)
        gc.freeze()  # Or each full collection would visit every imported module.
        # Once it has shut down, uvicorn hands the signal on, which must not count as a failure.
        with suppress(KeyboardInterrupt), ending_on_signals():
            _Server(config, gateway).run([listener])
    logs.info("gateway.stopped")


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {settings.url}: {error.strerror}") from error
