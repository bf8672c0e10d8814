"""A study's plaintext twin: the same search, blocks and noise, on rows that anyone may see.

It shows what a budget and ranges would find in public or made-up rows. It protects nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from vericlust.studies.search import Modes, Search
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.blocks import capacities_for
from vericlust_common.study.privacy import Budget, deviation
from vericlust_common.study.questions import Question, blocks_asked


class Twin:
    """Answers questions as a deployment would. Each site's rows lie in the ball."""

    def __init__(self, sites: Sequence[Array], budget: Budget, seed: int) -> None:
        self._budget, self._rng = budget, np.random.default_rng(seed)
        self.blocks = [capacities_for(len(rows)) for rows in sites]
        self._sites = []
        for rows, capacities in zip(sites, self.blocks, strict=True):
            block_of = self._rng.permutation(sum(capacities))[: len(rows)] // capacities[0]
            self._sites.append([rows[block_of == block] for block in range(len(capacities))])
        self.work = 0
        """The dusts times slots asked so far."""

    def answer(self, question: Question) -> Array:
        """The question's sums, with fresh noise."""
        question.check(self._sites[0][0].shape[1])
        asked = []
        for blocks, capacities in zip(self._sites, self.blocks, strict=True):
            count = blocks_asked(len(blocks), question.stride)
            asked += blocks[:count]
            self.work += len(question.dusts) * sum(capacities[:count])
        sums = exact_sums(question, np.concatenate(asked))
        return sums + self._rng.normal(0, deviation(question, self._budget), sums.shape)


def rehearse(sites: Sequence[Array], budget: Budget, seed: int = 0) -> Modes:
    """What a study would find in these sites' rows, which lie in the ball."""
    twin = Twin(sites, budget, seed)
    search = Search(sites[0].shape[1], budget, twin.blocks, seed)
    while question := search.ask():
        search.tell(question, twin.answer(question))
    return search.finish()


def exact_sums(question: Question, rows: Array) -> Array:
    """The answer without noise."""
    dusts, kernel = question.points, question.kernel
    sums = np.zeros((len(dusts), dusts.shape[1] + 1))
    for start in range(0, len(rows), 512):  # So that the kernel's squarings stay in the cache.
        chunk = rows[start : start + 512]
        weights = kernel(cdist(dusts, chunk, "sqeuclidean"))
        sums[:, :-1] += weights @ chunk
        sums[:, -1] += weights.sum(axis=1)
    sums[:, :-1] = (sums[:, :-1] - sums[:, -1:] * dusts) / kernel.bandwidth
    return sums
