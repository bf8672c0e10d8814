"""Credentials and settings. An input's first byte chooses which, and the rest is the file."""

from tests.paths import STORED
from vericlust_common.protocol.credentials import Credential, OwnerCredential, owner_channel
from vericlust_common.protocol.messages import WorkerLeaving
from vericlust_owner.settings import OwnerSettings

TOKENS = [
    b"nan",
    b"inf",
    b"9" * 30,
    b"[[",
    b"{a=",
    b'"""',
    b"\\ud800",
    b"\\u0000",
    b"2024-02-30",
    b"@[",
]


def _credential(path):
    credential = Credential.load(path, "pool", "verifier", "operator", "submitter")
    credential.party()
    credential.channel().pack(WorkerLeaving(worker="w"))
    credential.redis.host_and_port()


def _owner_credential(path):
    credential = OwnerCredential.load(path)
    for party in credential.parties:
        owner_channel(credential.signing_key, party).pack(WorkerLeaving(worker="w"))
    credential.redis.host_and_port()


READERS = [
    ("client.toml", _credential),
    ("pools/honest.toml", _credential),
    ("owner.toml", _owner_credential),
    ("settings.toml", OwnerSettings.load),
]


def seeds():
    return [
        bytes([at]) + path.read_bytes()
        for at, (name, _) in enumerate(READERS)
        for path in sorted(STORED.glob(f"*/deployment/{name}"))
    ]


def parse(data, folder):
    path = folder / "input"
    path.write_bytes(data[1:])
    READERS[sum(data[:1]) % len(READERS)][1](path)
