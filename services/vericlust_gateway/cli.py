"""`vericlust serve`."""

from pathlib import Path
from typing import Annotated

from vericlust.cli.options import option
from vericlust.cli.services import CredentialFile
from vericlust_common.errors import InputError
from vericlust_common.runtime.cache_folder import parse_size
from vericlust_gateway.settings import Settings

_BEYOND = "Beyond loopback"


def serve(
    credential: CredentialFile,
    port: Annotated[int, option("The port to listen on.", min=1, max=65535)] = Settings.port,
    max_upload: Annotated[
        str, option("The most that one request may send, or unpack to.", metavar="SIZE")
    ] = f"{Settings.max_upload // 10**9}GB",
    host: Annotated[
        str,
        option("The address to listen on. Any but loopback needs TLS or --proxy.", panel=_BEYOND),
    ] = Settings.host,
    certificate: Annotated[
        Path | None, option("Serve TLS with this chain, in PEM.", metavar="FILE", panel=_BEYOND)
    ] = None,
    key: Annotated[
        Path | None, option("Its private key, if that is apart.", metavar="FILE", panel=_BEYOND)
    ] = None,
    proxy: Annotated[
        list[str] | None,
        option(
            "The address or network of a proxy that adds TLS. Other peers are refused.",
            metavar="ADDRESS",
            panel=_BEYOND,
        ),
    ] = None,
    hostname: Annotated[
        list[str] | None,
        option(
            "A name by which users reach it. Repeat it for several.", metavar="NAME", panel=_BEYOND
        ),
    ] = None,
) -> None:
    """Run the gateway: the HTTP API, the dashboard and webhooks."""
    try:
        size = parse_size(max_upload)
    except InputError:
        raise InputError(f"--max-upload {max_upload}: write a size such as 500MB or 2GiB") from None
    settings = Settings(
        host=host,
        port=port,
        certificate=certificate,
        key=key,
        proxy=proxy or (),
        hostname=hostname or (),
        max_upload=size,
    )
    from vericlust_gateway import server

    server.serve(credential, settings)
