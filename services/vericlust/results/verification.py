"""Checks a saved receipt offline, with the files beside it and the job's data."""

from dataclasses import dataclass, field
from datetime import date
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from vericlust.deployment import layout
from vericlust.results.formats import read_small_file
from vericlust.results.job_data import compare_job_data, name_of, read_job_data
from vericlust.results.result import caveats_of
from vericlust.results.saved_files import SavedFiles, compare_files, compare_study_files
from vericlust.results.sources import Reading, Source
from vericlust.results.study_receipt import StudyReceipt, read_receipt
from vericlust.wording import listed
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol.keyring import Keyring
from vericlust_common.protocol.receipts import PublicKeys, Receipt, Vouched


@dataclass(frozen=True)
class Verification:
    """What the check of a receipt found. It is true if the receipt is valid and accepted."""

    receipt: Receipt
    trusted_keys: bool
    """False if the keys came from the receipt itself, which then shows only that it is whole."""
    problem: str = ""
    """Why the receipt is not valid."""
    compared: list[str] = field(default_factory=list)
    """The files and data that match it."""
    established: list[str] = field(default_factory=list)
    """What else was shown, in sentences."""
    not_covered: list[str] = field(default_factory=list)
    """What a reader might take to be shown, and was not, in sentences."""
    study: StudyReceipt | None = None
    """Set for a study. Then `receipt` is that of its last answer."""

    @property
    def valid(self) -> bool:
        return not self.problem

    @property
    def accepted(self) -> bool:
        return self.valid and self.receipt.verdict == "accepted"

    @property
    def caveats(self) -> list[str]:
        """What a valid receipt itself says against relying on its result."""
        if not self.valid:
            return []
        return (
            self.study.clusters.caveats if self.study else caveats_of(self.receipt, for_python=True)
        )

    def __bool__(self) -> bool:
        return self.accepted


def verify_receipt(
    path: str | PathLike[str],
    keys: str | PathLike[str] | PublicKeys | Keyring | None = None,
    data: Any = None,
    *,
    weights: Any = None,
    reading: Reading | None = None,
) -> Verification:
    """Check receipt.json, or the folder that holds it, and the result files beside it.

    `keys` is a deployment's folder or its public-keys.json. `data` and `weights` are the job's,
    each a file or an array, and `data` may be in parts. With them, the test of a k-means result is
    repeated. `reading` says how to read the data where the receipt does not.

    Raises InputError for what cannot be read.
    """
    file = Path(path) / "receipt.json" if Path(path).is_dir() else Path(path)
    receipt, trusted = read_receipt(file), None if keys is None else _keyring(keys)
    if isinstance(receipt, StudyReceipt):
        if data is not None or weights is not None:
            raise InputError("a study's receipt holds no hash of any rows to compare data with")
        return _verify_study(receipt, trusted, file.parent)
    if weights is not None and data is None:
        raise InputError("weights can be compared only along with the data")
    try:
        signers = trusted.keys_for(receipt) if trusted else receipt.keys
        if not receipt.isolated and signers != receipt.keys:
            raise MalformedError(
                "it is from an embedded job or an audit, which no deployment signs; check it "
                "without --keys, --deployment or VERICLUST_DEPLOYMENT"
            )
        vouched = receipt.verify(signers)
        source = Source.of(receipt)
        saved = compare_files(receipt, source, file.parent)
    except InputError as error:
        return Verification(receipt, trusted is not None, str(error))

    compared, established = list(saved.compared), _established(vouched)
    not_covered = _owner_alone(receipt, vouched) + _uncovered_files(receipt, source, saved)
    if trusted and (old := trusted.retirement_of(receipt.keys)):
        if old.leaked:
            established.append(
                f"Its keys were retired on {old.retired:%Y-%m-%d} as leaked, and the owner held "
                "this receipt by then."
            )
        else:
            not_covered.append(_signed_by_retired_keys(old.retired))
    if data is not None:
        table, given_weights = read_job_data(receipt, source, data, weights, reading or Reading())
        try:
            compare_job_data(receipt, source, data, table, given_weights)
            if receipt.kind == "kmeans" and saved.arrays:
                from vericlust.results.retesting import retest

                labels, centers = saved.arrays["labels"], saved.arrays["centers"]
                established.append(retest(receipt, table.rows, given_weights, labels, centers))
            elif receipt.released:
                not_covered.append("The test is repeated only for k-means, and needs its files.")
            if saved.arrays and saved.measured:
                saved.compare_measured(receipt, table.rows)
                established.insert(0, f"Measured again on the rows: {listed(saved.measured)}.")
        except MalformedError as error:
            return Verification(receipt, trusted is not None, str(error), compared)
        compared += [name_of(data)] + ["the weights"] * (weights is not None)
    if saved.measured and (data is None or not saved.arrays):
        not_covered.append(
            f"Not compared without the job's rows and labels: {listed(saved.measured)}."
        )
    return Verification(receipt, trusted is not None, "", compared, established, not_covered)


def _verify_study(receipt: StudyReceipt, trusted: Keyring | None, folder: Path) -> Verification:
    found = partial(Verification, receipt.answers[-1], trusted is not None, study=receipt)
    try:
        receipt.verify(trusted)
        saved = compare_study_files(receipt, folder)
    except InputError as error:
        return found(str(error))
    not_covered = [
        "Only the analyst can read the answers, so only the analyst's signature says that the "
        "clusters follow from them.",
        "It does not show that the sites' rows are true, or that no question was asked later.",
    ]
    for answer in receipt.answers:
        if trusted and (old := trusted.retirement_of(answer.keys)) and not old.leaked:
            not_covered.append(_signed_by_retired_keys(old.retired))
    established = [
        "The verifier repeated all of the pools' work behind each answer. Only the owner's "
        "signature says that it then added the noise."
    ]
    return found("", saved.compared, established, [*dict.fromkeys(not_covered), *_left_out(saved)])


def _signed_by_retired_keys(retired: date) -> str:
    return (
        f"Its keys were retired on {retired:%Y-%m-%d}. "
        "A receipt cannot show that it was signed before then."
    )


def _keyring(keys: str | PathLike[str] | PublicKeys | Keyring) -> Keyring:
    if isinstance(keys, Keyring):
        return keys
    if isinstance(keys, PublicKeys):
        return Keyring(owner=keys.owner, verifier=keys.verifier)
    file = layout.find_file(Path(keys), layout.PUBLIC_KEYS)
    try:
        return msgspec.json.decode(read_small_file(file), type=Keyring)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a deployment's public-keys.json: {error}") from error


def _established(vouched: Vouched) -> list[str]:
    if not vouched.released:
        return []
    return ["The released labels and centers are the ones that the verifier checked."]


def _owner_alone(receipt: Receipt, vouched: Vouched) -> list[str]:
    if receipt.verdict != "accepted":
        return []
    sentences = []
    if not vouched.released:
        sentences.append(
            "The verifier checked other arrays than the released ones, which were derived from "
            "them afterwards."
        )
    parts = zip(("the parameters", "the rows", "the released arrays"), vouched, strict=True)
    if alone := [part for part, signed in parts if not signed]:
        sentences.append(f"Only the owner's signature covers {listed(alone)}.")
    return sentences


def _uncovered_files(receipt: Receipt, source: Source | None, saved: SavedFiles) -> list[str]:
    sentences = []
    if source is None:
        why = "has format 1" if receipt.format == 1 else "has no record of the data file"
        sentences.append(
            f"This receipt {why}, so it does not cover column names, ids, added columns, the "
            "places of dropped rows, or the scaling that puts the centers in the input's units."
        )
    return sentences + _left_out(saved)


def _left_out(saved: SavedFiles) -> list[str]:
    sentences = []
    if saved.absent:
        sentences.append(f"Not beside the receipt, so not compared: {listed(saved.absent)}.")
    if saved.uncovered:
        sentences.append(f"Not covered: {listed(saved.uncovered)}.")
    return sentences
