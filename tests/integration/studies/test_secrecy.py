"""Record all that reaches Redis, the owner's disk and the analyst in a study, and search it."""

from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from tests.integration.recording import holds, readable, recording_proxy, start_recorded
from tests.integration.studies.support import AGES, add_logins, ages, count, decrypted
from vericlust import Client, studies
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack
from vericlust.studies.columns import clipped_rows
from vericlust.studies.folder import read_keys
from vericlust.studies.twin import exact_sums
from vericlust_common.meanshift.packing import Packed
from vericlust_common.protocol import signing
from vericlust_common.protocol.credentials import ADDRESS_VARIABLE
from vericlust_common.study.privacy import deviation

ROWS, QUESTION = ages(40, each=500), count(1000)

# Traffic between trusted parties is sealed, which would hide a leak from any search. So every
# process also notes what it unseals.
SPY = """
import os
from vericlust_common.protocol import signing
original = signing.unseal_into
def unseal_into(*arguments):
    data = original(*arguments)
    with open(f"{folder}/unsealed-{{os.getpid()}}", "ab") as file:
        file.write(data)
    return data
signing.unseal_into = unseal_into
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder, spies = tmp_path_factory.mktemp("secrecy"), tmp_path_factory.mktemp("spies")
    (spies / "sitecustomize.py").write_text(SPY.format(folder=spies))
    create_deployment(
        root := folder / "cluster", Blueprint(pools=["a"], port=(port := any_free_port()))
    )
    with (
        pytest.MonkeyPatch.context() as patch,
        recording_proxy(port) as (address, sent),
        recording_proxy(int(address.rpartition(":")[2]), replies=True) as (for_analyst, received),
        Stack(root) as stack,
    ):
        start_recorded(stack, patch, address, spies)
        with Client(root) as operator:
            analyst, site = add_logins(operator, folder, "analyst", "site")
        terms = studies.create("ages", AGES, folder / "study", deployment=analyst)
        studies.contribute(terms, ROWS, deployment=site)

        patch.setenv(ADDRESS_VARIABLE, for_analyst)
        unseal = signing.unseal_into
        patch.setattr(signing, "unseal_into", lambda *each: noted(unseal(*each), received))
        with Client(analyst) as client:
            outcome = client.result(client.ask(terms, 0, QUESTION))
            list(client.events()), client.studies(), client.study(terms)
        files = {path.name: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    return SimpleNamespace(
        terms=terms,
        folder=folder / "study",
        outcome=outcome,
        redis=b"".join([*sent, *(path.read_bytes() for path in spies.glob("unsealed-*"))]),
        disk=b"".join(files.values()),
        block=files[outcome.receipt.inputs["block-0"].sha256],
        public_key=files[terms.public_key_sha256],
        analyst=b"".join(received),
    )


def noted(data, received):
    received.append(bytes(data))
    return data


def samples(blob):
    """A few bytes from the middle of each key or ciphertext in a blob."""
    parts = msgspec.msgpack.decode(blob, type=list[Packed])
    return [bytes(part.lanes[len(part.lanes) // 2 :][:32]) for part in parts]


def test_no_row_and_no_secret_key_leaves_its_holder(recorded):
    keys = read_keys(recorded.folder, recorded.terms)
    points = clipped_rows(recorded.terms.columns, ROWS, {}).points
    for place in recorded.redis, recorded.disk, recorded.analyst:
        assert not readable(place, ROWS)
        assert not readable(place, points)
        assert not holds(place, *samples(keys.secret_key))
        assert not holds(place, keys.signing_key)
    # The search does find what is meant to be there.
    assert holds(recorded.redis, *samples(recorded.public_key))
    assert holds(recorded.disk, *samples(recorded.public_key))


def test_the_analyst_gets_its_answer_and_no_other_ciphertext(recorded):
    answer = recorded.outcome.result.array("answer-0").tobytes()
    assert all(holds(recorded.analyst, each) for each in samples(answer))
    assert any(holds(recorded.redis, each) for each in samples(recorded.block))
    assert not any(holds(recorded.analyst, each) for each in samples(recorded.block))
    # The answer was noted twice, sealed and unsealed. The rest is too small for one polynomial.
    assert len(recorded.analyst) - 2 * len(answer) < len(answer) / 4


def test_what_the_analyst_decrypts_has_the_noise_that_the_budget_calls_for(recorded):
    points = clipped_rows(recorded.terms.columns, ROWS, {}).points
    noise = decrypted(recorded.folder, QUESTION, recorded.outcome) - exact_sums(QUESTION, points)
    # Of 32 draws, the spread is within these bounds in all but one run in 10^8.
    assert (
        0.35 < np.sqrt(np.square(noise).mean()) / deviation(QUESTION, recorded.terms.budget) < 1.8
    )
