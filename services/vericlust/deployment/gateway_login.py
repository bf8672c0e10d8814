"""Finds the gateway's credential, and makes one for a deployment that was made without."""

from pathlib import Path

from vericlust.client import Client
from vericlust.deployment import layout
from vericlust_common.protocol.endpoint import refuse_address


def gateway_credential(path: str | Path) -> Path:
    """`path` is the file, or a deployment's folder. Raises InputError or UnfinishedError.

    If the folder has none, its operator adds the login, for which the owner must be running.
    """
    refuse_address(path)
    folder = Path(path).expanduser()
    if (folder / layout.CLIENT).is_file() and not (folder / layout.GATEWAY).exists():
        with Client(folder) as client:
            client.add_gateway(folder / layout.GATEWAY)
    return layout.find_file(folder, layout.GATEWAY)
