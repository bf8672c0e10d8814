"""What a run of a study gives, and the files in which it is saved."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from vericlust.results import formats
from vericlust.results.center_files import write_centers
from vericlust.results.folders import replacing, require_replaceable
from vericlust.results.model import Model
from vericlust.results.model_file import write_model
from vericlust.results.reports.pages import render
from vericlust.results.study_receipt import Clusters, StudyReceipt, shown_centers
from vericlust.studies.disclosure import disclose
from vericlust.studies.folder import SECRET_KEY
from vericlust.studies.search import Modes
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.study.questions import GRID
from vericlust_common.study.terms import Terms, ranges

FILES = [formats.MODEL, "centers.csv", formats.REPORT, formats.RECEIPT]


@dataclass(frozen=True)
class StudyResult:
    """A study's clusters, largest first. Every figure is noisy and rounded."""

    receipt: StudyReceipt

    @classmethod
    def signed(
        cls, terms: Terms, modes: Modes, answers: list[Receipt], signing_key: bytes
    ) -> StudyResult:
        clusters = Clusters(
            centers=np.rint(modes.centers * GRID).astype(int).tolist(),
            sizes=list(modes.sizes),
            rows=modes.rows,
            caveats=list(modes.caveats),
        )
        return cls(StudyReceipt.sign(signing_key, terms, clusters, answers))

    @property
    def model(self) -> Model:
        return self.receipt.model

    @property
    def centers(self) -> Array:
        """In the columns' own units."""
        return shown_centers(self.model)

    @property
    def sizes(self) -> list[int]:
        return self.receipt.clusters.sizes

    @property
    def caveats(self) -> list[str]:
        return self.receipt.clusters.caveats

    def save(self, out: str | PathLike[str]) -> None:
        """Write the model, the centers, the report and the receipt. All may go to the sites."""
        stale = require_writable(folder := Path(out))
        with replacing(folder, stale, last=formats.RECEIPT) as staging:
            write_model(staging, self.model)
            write_centers(staging, "csv", self.centers, self.model.columns, None)
            (staging / formats.REPORT).write_text(self._report(), encoding="utf-8")
            (staging / formats.RECEIPT).write_bytes(self.receipt.to_json())

    def _report(self) -> str:
        receipt, (low, high) = self.receipt, ranges(self.receipt.terms.columns)
        places = 100 * (self.centers - low) / (high - low)
        return render(
            "study.html",
            __name__.rpartition(".")[0],
            receipt=receipt,
            terms=receipt.terms,
            centers=np.dstack([self.centers, places.clip(0, 100)]).tolist(),
            questions=list(zip(receipt.requests, receipt.answers, strict=True)),
            rejections=[
                (number, attempt)
                for number, answer in enumerate(receipt.answers, start=1)
                for attempt in answer.attempts
                if attempt.state == "rejected"
            ],
            disclosure=disclose(receipt.terms),
        )


def require_writable(folder: Path) -> list[str]:
    """Return the files of an earlier result, which this one replaces. Raises InputError."""
    if (folder / SECRET_KEY).exists():
        raise InputError(
            f"--out: {folder} holds a secret key, and a result goes to the sites; "
            "name another folder"
        )
    earlier = formats.written_earlier(folder)
    earlier += [formats.SCALING, formats.REPORT, formats.RECEIPT] * formats.holds_model(folder)
    require_replaceable(folder, FILES + earlier, ())
    formats.require_none_foreign(folder, FILES, earlier, "csv")
    return earlier
