"""The params of a study's job, which answers one question. Its receipt repeats them."""

import msgspec

from vericlust_common.study.privacy import Budget
from vericlust_common.study.questions import Question, blocks_asked


class QuestionRequest(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="study"):
    """One question about all the rows of a study.

    Blobs: `public`, `relinearize`, `rotate-STEP`, and the blocks by the names that `blocks` gives.
    The result has a blob `answer-GROUP` for each group of dusts.
    """

    study: str
    """The hash of its terms."""
    budget: Budget
    number: int
    """How many questions came before."""
    question: Question
    spent: int
    """The shares of the budget that this question and those before it have taken."""
    sites: dict[str, list[int]]
    """The capacity of each block, by the login that contributed it."""

    @property
    def blocks(self) -> dict[str, int]:
        """The capacity of each block that the question covers. Its name does not tell its site."""
        asked, first = {}, 0
        for capacities in self.sites.values():
            for number in range(blocks_asked(len(capacities), self.question.stride)):
                asked[block_name(first + number)] = capacities[number]
            first += len(capacities)
        return asked


def block_name(number: int) -> str:
    return f"block-{number}"
