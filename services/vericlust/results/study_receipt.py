"""A study's receipt: its terms, the owner's receipt for each answer, and the analyst's clusters."""

from __future__ import annotations

import math
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vericlust.reading import Preparation, Scaling
from vericlust.results.formats import MODEL, read_small_file
from vericlust.results.measures import Measure
from vericlust.results.model import Model
from vericlust.results.sources import Reading
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol import canonical, signing
from vericlust_common.protocol.keyring import Keyring
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.protocol.verdicts import without
from vericlust_common.study.questions import GRID, SHARES
from vericlust_common.study.request import QuestionRequest
from vericlust_common.study.terms import Terms, ball_scaling

RECEIPT_MARK = "vericlust study receipt"
STUDY_RECEIPT_FORMAT = 1
_MARKED = re.compile(rf'(?<!\\)"what"\s*:\s*"{RECEIPT_MARK}"')
_PREFIX = b"vericlust study receipt\n"


class Clusters(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the analyst found in the answers. Every figure is noisy and rounded."""

    centers: list[list[int]]
    """In the ball, in steps of 1 / GRID."""
    sizes: list[int]
    rows: int
    caveats: list[str]


class StudyReceipt(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True
):
    """A study's receipt.json. The analyst signs it, and the owner each answer in it."""

    what: str = RECEIPT_MARK
    format: int = STUDY_RECEIPT_FORMAT
    signature: bytes = b""
    terms_json: dict[str, Any] = msgspec.field(name="terms")
    clusters: Clusters
    answers_json: list[dict[str, Any]] = msgspec.field(name="answers")

    @classmethod
    def sign(
        cls, signing_key: bytes, terms: Terms, clusters: Clusters, answers: list[Receipt]
    ) -> StudyReceipt:
        unsigned = cls(
            terms_json=canonical.loads(terms.to_json()),
            clusters=clusters,
            answers_json=[canonical.loads(each.to_json()) for each in answers],
        )
        signature = signing.sign(signing_key, unsigned._signed_form())
        return msgspec.structs.replace(unsigned, signature=signature)

    @classmethod
    def from_json(cls, text: str) -> StudyReceipt:
        """Parse a receipt, without checking its signatures. Raises InputError."""
        try:
            fields = canonical.loads(text)
            if (version := fields["format"]) != STUDY_RECEIPT_FORMAT:
                raise InputError(f"this receipt has format {version}; upgrade vericlust to read it")
            receipt = msgspec.convert(fields, cls)
            if not receipt.answers:
                raise ValueError("it has no answers")
        except InputError:
            raise
        except (msgspec.DecodeError, ValueError, RecursionError, KeyError, TypeError) as error:
            raise InputError(f"this is not a study's receipt: {error}") from error
        return receipt

    def to_json(self) -> bytes:
        """A line for each field and each answer. Indented, the dusts alone would fill pages."""
        fields = msgspec.to_builtins(self)
        answers = b",\n    ".join(map(msgspec.json.encode, fields.pop("answers")))
        lines = [b'  "%b": %b' % (n.encode(), msgspec.json.encode(v)) for n, v in fields.items()]
        return b'{\n%b,\n  "answers": [\n    %b\n  ]\n}\n' % (b",\n".join(lines), answers)

    @cached_property
    def terms(self) -> Terms:
        """Raises InputError."""
        return Terms.from_json(msgspec.json.encode(self.terms_json))

    @cached_property
    def answers(self) -> list[Receipt]:
        """The receipt of each question's job."""
        return [Receipt.from_json(msgspec.json.encode(each)) for each in self.answers_json]

    @cached_property
    def requests(self) -> list[QuestionRequest]:
        """Raises MalformedError."""
        try:
            return [msgspec.convert(each.parameters, QuestionRequest) for each in self.answers]
        except msgspec.ValidationError as error:
            raise MalformedError(f"an answer's question cannot be read: {error}") from error

    @property
    def epsilon_spent(self) -> float:
        """As the owner signed it with the last answer."""
        return float(self.answers[-1].summary.get("epsilon_spent", math.nan))

    @cached_property
    def model(self) -> Model:
        return study_model(self.terms, np.array(self.clusters.centers) / GRID)

    def verify(self, trusted: Keyring | None) -> None:
        """Check it offline, with the answers' own keys if none are trusted. Raises InputError.

        1. The analyst whom the terms name signed it.
        2. The owner signed each answer, and the verifier accepted the work behind it.
        3. The answers are those to the first questions of this study, in order.
        4. Their charges add up, and stay within the budget.
        """
        try:
            signing.verify(self.terms.analyst_key, self.signature, self._signed_form())  # 1
        except MalformedError as error:
            raise MalformedError("the analyst's signature does not match its contents") from error
        spent = 0
        for number, (answer, asked) in enumerate(zip(self.answers, self.requests, strict=True)):
            answer.verify(trusted.keys_for(answer) if trusted else answer.keys)  # 2
            if (answer.kind, answer.verdict) != ("study", "accepted"):
                raise MalformedError(f"its answer {number + 1} was not accepted")
            if (asked.study, asked.number) != (self.terms.id, number):  # 3
                raise MalformedError(f"its answer {number + 1} belongs to another question")
            spent += asked.question.share
            if asked.budget != self.terms.budget or not asked.spent == spent <= SHARES:  # 4
                raise MalformedError("its answers' charges do not fit the budget in its terms")
        centers = self.clusters.centers
        if not centers or any(len(each) != len(self.terms.columns) for each in centers):
            raise MalformedError("its centers do not have one number for each column")

    def compare_model(self, model: Model) -> None:
        """Compare all that decides a label. Raises MalformedError."""
        if _deciding(model) != _deciding(self.model):
            raise MalformedError(f"{MODEL} is not the model that the analyst signed")

    def _signed_form(self) -> bytes:
        return _PREFIX + canonical.dumps(without(msgspec.to_builtins(self), "signature"))


def read_receipt(file: Path) -> Receipt | StudyReceipt:
    """Read the receipt of a job or of a study, without checking it. Raises InputError."""
    text = read_small_file(file)
    return (StudyReceipt if _MARKED.search(text) else Receipt).from_json(text)


def study_model(terms: Terms, centers: Array) -> Model:
    """The model that labels a site's rows by these centers in the ball."""
    scaling = Scaling(*ball_scaling(terms.columns))
    preparation = Preparation(terms.names, "float64", "refuse", None, scaling, None)
    return Model(
        terms.id[:16], Measure("meanshift"), preparation, centers, Reading(columns_named=True)
    )


def shown_centers(model: Model) -> Array:
    """The centers in the columns' units, without digits finer than the grid that they lie on."""
    assert model.preparation.scaling
    digits = [-math.floor(math.log10(each / GRID)) for each in model.preparation.scaling.spread]
    return np.array([list(map(round, center, digits)) for center in model.centers.tolist()])


def _deciding(model: Model) -> tuple[object, ...]:
    steps = model.preparation
    scaling = steps.scaling and steps.scaling.to_dict()
    fields = (
        model.job,
        model.measure,
        model.reading,
        model.far_beyond,
        model.scaled_centers.tolist(),
    )
    return *fields, model.columns, steps.dtype, steps.fills is None, scaling
