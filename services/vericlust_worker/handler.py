"""Turn a task into a result."""

from functools import partial

from vericlust_common.kinds import Kind
from vericlust_common.meanshift.ckks import find_pyfhel
from vericlust_common.protocol.credentials import Credential
from vericlust_common.runtime.handlers import Handler
from vericlust_worker.behaviour import Behaviour


def make_handler(
    credential: Credential, *, threads: int, cheats: list[str], probability: float, seed: int
) -> Handler:
    return partial(Behaviour(cheats, probability, seed).handle, threads=threads)


def available_kinds() -> list[Kind]:
    return ["kmeans", "meanshift"] if find_pyfhel() else ["kmeans"]
