"""Small studies on a real deployment."""

import numpy as np

from vericlust import studies
from vericlust.studies.encryption import decrypt_answer
from vericlust.studies.folder import read_keys
from vericlust_common.meanshift.ckks import SavedSecret
from vericlust_common.protocol.payloads import Blob
from vericlust_common.study.blocks import PROFILE
from vericlust_common.study.questions import BANDWIDTHS, GROUP, Question

AGES = {"age": (18, 100)}


def ages(*means, each=900, seed=0):
    return np.random.default_rng(seed).normal(np.repeat(means, each), 3)[:, None]


def add_logins(client, folder, *names):
    for name in names:
        client.add_submitter(name, folder / f"{name}.toml")
    return [folder / f"{name}.toml" for name in names]


def count(share):
    """The cheapest question. Its kernel is flat, so it counts the rows."""
    return Question(((0,),) * GROUP, BANDWIDTHS[-1], share)


def decrypted(folder, question, outcome):
    keys = read_keys(folder, studies.read_terms(folder))
    secret = SavedSecret(PROFILE, Blob(keys.secret_key))
    return decrypt_answer(secret, question, outcome.result)
