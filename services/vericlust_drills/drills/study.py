"""A real study whose questions are a drill's jobs, and the drill's own check of the answers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vericlust import studies
from vericlust.client import Client
from vericlust.jobs import Outcome
from vericlust.studies.encryption import decrypt_answer
from vericlust.studies.folder import read_keys
from vericlust.studies.twin import exact_sums
from vericlust.wording import counted
from vericlust_common.errors import UnfinishedError
from vericlust_common.meanshift.ckks import SavedSecret
from vericlust_common.protocol.payloads import Array, Blob
from vericlust_common.protocol.records import Placement
from vericlust_common.study.blocks import PROFILE
from vericlust_common.study.privacy import EPSILONS, GAIN, Budget, deviation
from vericlust_common.study.questions import GRID, GROUP, SHARES, Question, half_side
from vericlust_common.study.terms import Terms
from vericlust_drills.drills.scenario import Batch, StudySpec
from vericlust_owner.api.questions import MAX_QUESTIONS

# The least noise that a study may have, so that a dropped or doubled block shows through it.
BUDGET = Budget(epsilon=EPSILONS[1])
_SHARE = SHARES // MAX_QUESTIONS
_BANDWIDTH = GRID // 4
_NOISE_DEVIATIONS = 7


@contextmanager
def open_study(
    name: str, batch: Batch, operator: Client, folder: Path, rng: np.random.Generator
) -> Iterator["DrillStudy"]:
    """Create a study with logins of its own, contribute to it, and remove it afterwards.

    Raises InputError or UnfinishedError.
    """
    assert isinstance(batch.spec, StudySpec)
    folder.mkdir()

    def add_login(role: str) -> Path:
        operator.add_submitter(f"{name}-{role}", path := folder / f"{role}.toml")
        return path

    login, ranges = add_login("analyst"), {f"x{at}": (0, 1) for at in range(batch.columns)}
    terms = studies.create(name, ranges, folder, deployment=login, epsilon=BUDGET.epsilon)
    sites = rng.random((batch.spec.sites, batch.rows, batch.columns))
    for number, rows in enumerate(sites, start=1):
        site = add_login(f"site-{number}")
        studies.contribute(terms, rows, deployment=site, max_epsilon=BUDGET.epsilon)
    secret = SavedSecret(PROFILE, Blob(read_keys(folder, terms).secret_key))
    points = (2 * np.concatenate(sites) - 1) * half_side(batch.columns)
    with Client(login, patience=1) as analyst:
        yield DrillStudy(analyst, terms, secret, points, batch.options.placement)
        with suppress(UnfinishedError):  # The scenario may have killed the owner for good.
            analyst.remove_study(terms)


@dataclass(repr=False)
class DrillStudy:
    """An analyst who also knows every site's rows. It asks one question at a time."""

    analyst: Client
    _terms: Terms
    _secret: SavedSecret
    _points: Array
    _placement: Placement
    _answered: int = 0

    def ask(self, question: Question) -> str:
        """The job that answers the next question. Raises InputError or UnfinishedError."""
        return self.analyst.ask(self._terms, self._answered, question, self._placement)

    def take_answer(self, question: Question, outcome: Outcome) -> str:
        """Move on to the next question, and say what is wrong with this answer or its charge.

        Raises UnfinishedError, and may then be called again.
        """
        assert outcome.result
        # An analyst who resumes a run asks again, and must get the same answer for nothing.
        again, spent = self.ask(question), round(self.analyst.study(self._terms).spent * SHARES)
        self._answered += 1
        if again != outcome.receipt.job:
            return "asking its question again made another job"
        if spent != self._answered * question.share:
            answers = counted(self._answered, "answer")
            return f"the study was charged for {spent / question.share:g} questions, with {answers}"
        sums = decrypt_answer(self._secret, question, outcome.result)
        return answer_flaw(question, self._points, sums)


def draw_question(columns: int, rng: np.random.Generator) -> Question:
    """The cheapest sort: one group of dusts. Its kernel is so wide that every row counts."""
    reach = int(half_side(columns) * GRID)
    dusts = rng.integers(-reach, reach, (GROUP, columns), endpoint=True)
    return Question(tuple(map(tuple, dusts.tolist())), _BANDWIDTH, _SHARE)


def answer_flaw(question: Question, points: Array, sums: Array) -> str:
    """What is wrong with decrypted sums, beyond their noise and the circuit's error."""
    exact = exact_sums(question, points)
    allowed = _NOISE_DEVIATIONS * deviation(question, BUDGET) + (GAIN - 1) * exact[:, -1:]
    wrong = np.count_nonzero(~(np.abs(sums - exact) <= allowed))
    return f"{wrong} of its {exact.size} sums are not those of the sites' rows" if wrong else ""
