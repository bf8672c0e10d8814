"""Validates the keys and ciphertexts that clients upload, so that no pool is blamed for them.

Pyfhel holds the GIL and never returns memory, so a child process does the loading.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from vericlust_common.child_process import ChildProcess, Pipe
from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.meanshift.ckks import Evaluator, Public, require_pyfhel
from vericlust_common.protocol.payloads import BlobRef, Payload, WirePayload, decode
from vericlust_common.storage import DiskStore
from vericlust_common.study.blocks import CAPACITIES, PROFILE, capacities_for, rotation_steps
from vericlust_common.study.privacy import least_deviation
from vericlust_common.study.request import block_name
from vericlust_common.study.terms import Terms


def check_keys(terms: Terms, keys: WirePayload, store: DiskStore) -> None:
    """Raises InputError, or UnfinishedError if this owner cannot run studies."""
    names = {"public", "relinearize", *(f"rotate-{step}" for step in rotation_steps())}
    if keys.blobs.keys() != names or keys.inline:
        raise InputError(f"a study's keys are {', '.join(sorted(names))}")
    if keys.blobs["public"].sha256 != terms.public_key_sha256:
        raise InputError("the public key is not the one that the terms name")
    _in_child(_load_keys, terms, store.path, keys)


def capacities_in(rows: WirePayload) -> list[int]:
    """The capacity of each block of a contribution. Raises InputError."""
    capacity, count = decode(rows.params, int), len(rows.blobs)
    if (
        capacity not in CAPACITIES
        or capacities_for(capacity * count) != [capacity] * count
        or list(rows.blobs) != list(map(block_name, range(count)))
        or rows.inline
    ):
        raise InputError("a contribution's blocks are not laid out as a study needs them")
    return [capacity] * count


def check_rows(
    terms: Terms, rows: WirePayload, keys: DiskStore, public_key: BlobRef, store: DiskStore
) -> None:
    """Raises InputError unless each block holds fresh ciphertexts for the study's columns."""
    _in_child(_load_rows, terms, store.path, rows, keys.path, public_key)


def _load_keys(terms: Terms, keys: Payload) -> None:
    try:
        require_pyfhel()
        least_deviation(terms.budget)
    except InputError as error:
        raise UnfinishedError(f"the owner's machine cannot run studies yet: {error}") from error
    public = Public(PROFILE, keys.blobs["public"])
    evaluator = Evaluator(PROFILE, keys.blobs["relinearize"])
    sample = public.encrypt(np.zeros(PROFILE.slots), 1)
    for step in rotation_steps():
        evaluator.use_rotation(step, keys.blobs[f"rotate-{step}"])
        try:
            evaluator.rotate(evaluator.square(sample))
        except (RuntimeError, ValueError) as error:
            raise MalformedError(f"the keys cannot rotate by {step}") from error


def _load_rows(terms: Terms, rows: Payload, keys: Path, public_key: BlobRef) -> None:
    public = Public(PROFILE, DiskStore(keys).get(public_key))
    for name, block in rows.blobs.items():
        try:
            for _ in public.load_checked(block, len(terms.columns) + 2, PROFILE.levels):
                pass
        except MalformedError as error:
            raise InputError(f"the contribution's {name} is unusable: {error}") from error


def _in_child(
    load: Callable[..., None], terms: Terms, folder: Path, upload: WirePayload, *more: object
) -> None:
    with closing(ChildProcess(_serve)) as child:
        child.send((load, terms, folder, upload, more))
        child.receive()


def _serve(pipe: Pipe) -> None:
    load, terms, folder, upload, more = pipe.receive()
    pipe.send(load(terms, DiskStore(folder).load(upload), *more))
