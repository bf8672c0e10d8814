"""What sets each cluster apart from the data as a whole."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vericlust.results.result import Result
from vericlust.wording import listed
from vericlust_common.protocol.payloads import Array

MAX_DESCRIBED = 100
"""Nobody names more clusters than this, so more get no descriptions."""
_MAX_NUMBERED_COLUMNS = 32
_NOTABLE, _STRONG = 0.25, 1.5
"""In standard deviations of a column."""
_TRAITS, _TRAITS_IF_ALIKE = 3, 6


@dataclass(frozen=True)
class Profiles:
    """Each center against the whole, which is the center that a single cluster would have."""

    columns: Sequence[str]
    sizes: Sequence[int]
    centers: Array
    whole: Array
    """Like the centers, in the input's units."""
    deviations: Array
    """Of each center from the whole, in standard deviations of each column as it was clustered."""

    @classmethod
    def of(cls, result: Result) -> Profiles | None:
        """None if there is nothing to say: for embeddings, too many clusters, or no clusters.

        It takes only the job's sample, so that a result is described alike wherever it is fetched.
        """
        origin, sizes = result.origin, result.sizes
        columns = origin.description.columns
        if result.centers is None or is_embedding(columns) or len(sizes) > MAX_DESCRIBED:
            return None
        if result.measure.metric == "cosine":  # Its centers are directions, and have no units.
            return None
        centers, sample = result.centers, origin.sample
        whole = np.average(centers, axis=0, weights=sizes)
        # A sample may miss a small cluster that lies far out, and the centers do not.
        spread = np.sqrt(np.average(np.square(centers - whole), axis=0, weights=sizes))
        if sample is not None:
            if result.outliers is not None and origin.sampled is not None:
                sample = sample[~np.isin(origin.sampled, result.outliers)]
            sample = sample.astype(np.float64)
            spread = np.maximum(spread, sample.std(axis=0))
            if result.measure.algorithm == "kmedians":
                whole = np.median(sample, axis=0)
            elif not _are_means(result):
                whole = sample.mean(axis=0)
        varies = spread > 1e-12 * np.abs(whole)
        deviations = (centers - whole) / np.where(varies, spread, np.inf)
        return cls(
            columns, sizes, origin.in_input_units(centers), origin.in_input_units(whole), deviations
        )

    def ranked_columns(self, cluster: int) -> list[int]:
        """The columns in which a cluster stands out most come first."""
        return list(np.argsort(-np.abs(self.deviations[cluster]), kind="stable").tolist())

    @cached_property
    def descriptions(self) -> list[str]:
        """Such as "high BALANCE and CASH_ADVANCE; low PURCHASES". Those alike say more."""
        counts = [_TRAITS] * len(self.sizes)
        while True:
            texts = list(map(self._describe, range(len(counts)), counts))
            uses = Counter(texts)
            more = [
                min(count + (uses[text] > 1), _TRAITS_IF_ALIKE)
                for count, text in zip(counts, texts, strict=True)
            ]
            if more == counts:
                return texts
            counts = more

    def _telling_columns(self, cluster: int, count: int) -> list[int]:
        """Related columns rise together, so the last place goes to one that points the other way,
        if it is at least half as strong as the first."""
        ranked, deviations = self.ranked_columns(cluster), self.deviations[cluster]
        first = deviations[ranked[0]]
        contrast = next((at for at in ranked if deviations[at] * first <= -(first**2) / 2), None)
        if contrast is None or contrast in ranked[:count]:
            return ranked[:count]
        return [*ranked[: count - 1], contrast]

    def _describe(self, cluster: int, count: int) -> str:
        if not self.sizes[cluster]:
            return "empty"
        groups: dict[str, list[str]] = {}
        for column in self._telling_columns(cluster, count):
            if abs(deviation := self.deviations[cluster, column]) >= _NOTABLE:
                level = "very " * bool(abs(deviation) >= _STRONG)
                level += "high" if deviation > 0 else "low"
                groups.setdefault(level, []).append(self.columns[column])
        text = "; ".join(f"{level} {listed(names)}" for level, names in groups.items())
        return text or "near the whole in every column"


def is_embedding(columns: Sequence[str]) -> bool:
    """Whether there are many columns, nearly all named by a number, so none means much alone."""
    if len(columns) <= _MAX_NUMBERED_COLUMNS:
        return False
    stems = Counter(re.sub(r"\d+", "#", name) for name in columns)
    return max(stems.values()) >= 0.9 * len(columns)


def _are_means(result: Result) -> bool:
    """Whether the mean of all rows follows from the centers and the sizes."""
    return result.measure.algorithm == "kmeans" and "weights" not in result.receipt.inputs
