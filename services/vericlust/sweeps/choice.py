"""Picks a k from a sweep's scores, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass

_LEAST_DEPTH = 0.25
_DEEP = 0.5
"""Columns with many zeros leave shallower gaps, which some k of a long sweep meets by luck."""
_LEAST_SIGNIFICANCE = 3.3
"""k-means cuts noise where it happens to be thin, which alone seldom makes a gap of more than 3."""
_NEARLY_AS_HIGH = 0.02
_LEAST_STABILITY = 0.5
"""Below it, starts find unrelated divisions, such as one for each column of yes and no."""
_STEADY = 0.7
_TAIL = 5

NOT_COVERED = (
    "The receipt covers the released job alone. Every start was a checked job, but the scores "
    "and the choice of k are the client's own, and nobody signed them."
)


@dataclass(frozen=True)
class Score:
    """How good the best start was for one k."""

    k: int
    inertia: float
    silhouette: float | None
    """From -1 to 1; None for a single cluster."""
    stability: float | None
    """The other starts' mean adjusted Rand index with the best; None with only one start."""
    gap: float
    """How much the rows thin out between neighboring clusters, from 0 to 1."""
    separated: bool
    """Whether that gap, over all neighbors, is deep and more than chance."""
    all_separated: bool
    """Whether it is more than chance for each pair of neighbors by itself."""
    starts: int
    seed: int
    """With one start, this seed gives the best start's result again."""


@dataclass(frozen=True)
class Choice:
    """The k that a sweep chose, and its grounds. No receipt covers it."""

    k: int
    stands_out: bool
    """If not, `k` merely has the highest silhouette."""
    reason: str
    scores: list[Score]
    scored_rows: int
    """All the rows, or the size of the sample that stood for them."""


def separation(depth: float, significance: float, weakest: float) -> tuple[bool, bool]:
    """A score's `separated` and `all_separated`, for a gap."""
    separated = depth >= _LEAST_DEPTH and significance >= _LEAST_SIGNIFICANCE
    return separated, separated and weakest >= _LEAST_SIGNIFICANCE


def choose(scores: Sequence[Score], scored_rows: int) -> Choice:
    """Choose among scores in ascending order of k."""
    best, highest = _best(scores)
    stands_out = best in _qualified(scores)
    sentences = _praise(best, highest, scores) if stands_out else _no_groups(best, scores)
    if best.stability is not None and best.stability < _STEADY:
        sentences.append(
            f"The other starts agree poorly with the best (stability {best.stability:.2f}), so "
            "the data allows quite different clusters too."
        )
    return Choice(best.k, stands_out, " ".join(sentences), list(scores), scored_rows)


def larger_k_is_promising(scores: Sequence[Score]) -> bool:
    """Whether the last scores are the best so far, or are of separate clusters and rising."""
    last, before = scores[-_TAIL:], scores[-2 * _TAIL : -_TAIL]
    if not before or not any(each.separated for each in last):
        return False
    return _best(scores)[0] in last or max(map(_silhouette, last)) > max(map(_silhouette, before))


def _best(scores: Sequence[Score]) -> tuple[Score, Score]:
    """The chosen score, and the one that the silhouette alone prefers among its like."""
    qualified = _qualified(scores)
    highest = max(qualified or scores, key=_silhouette)
    # The silhouette favors a few far groups over the clusters that they are made of.
    finer = [each for each in qualified if each.k > highest.k and each.all_separated]
    return (finer[-1] if finer else highest), highest


def _praise(best: Score, highest: Score, scores: Sequence[Score]) -> list[str]:
    others = [each for each in scores if each is not best]
    if best is not highest:
        sentences = [
            f"k = {best.k:,} stands out: it is the largest k with a clear gap between each "
            f"cluster and its nearest. k = {highest.k:,} has a higher silhouette "
            f"({highest.silhouette:.2f} against {best.silhouette:.2f}), but joins separate groups."
        ]
    else:
        beaten = any(_silhouette(each) > _silhouette(best) for each in others)
        among = " among those that qualify" if beaten else ""
        sentences = [
            f"k = {best.k:,} stands out: it has the highest silhouette ({best.silhouette:.2f})"
            f"{among}, and rows are {best.gap:.0%} scarcer between its clusters than at their "
            "centers."
        ]
        rivals = (each for each in _qualified(scores) if each is not best)
        second = max(rivals, key=_silhouette, default=None)
        if second and _silhouette(best) - _silhouette(second) < _NEARLY_AS_HIGH:
            sentences.append(f"k = {second.k:,} is nearly as good ({second.silhouette:.2f}).")
    if best is scores[-1]:
        sentences.append("It is the largest that was tried, so a larger k may be better.")
    elif best is scores[0] and best.k > 2:
        sentences.append("It is the smallest that was tried, so a smaller k may be better.")
    return sentences


def _no_groups(best: Score, scores: Sequence[Score]) -> list[str]:
    cause = "at no value that was tried do the rows thin out clearly between clusters"
    if any(each.separated and _repeats(each) for each in scores):
        cause = "the rows thin out only a little between clusters, and not at the best silhouette"
    elif any(each.separated for each in scores):
        cause = "where the rows thin out between clusters, other starts find quite different ones"
    return [
        f"No k stands out: {cause}. k = {best.k:,} has the highest silhouette "
        f"({best.silhouette or 0:.2f}) and is released, but its clusters are one way to divide "
        "the rows, and no evidence of natural groups."
    ]


def _qualified(scores: Sequence[Score]) -> list[Score]:
    """Those that may stand out. Only a deep gap makes up for a lower silhouette."""
    high = max(map(_silhouette, scores)) - _NEARLY_AS_HIGH
    return [
        each
        for each in scores
        if each.separated and _repeats(each) and (each.gap >= _DEEP or _silhouette(each) >= high)
    ]


def _repeats(score: Score) -> bool:
    return score.stability is None or score.stability >= _LEAST_STABILITY


def _silhouette(score: Score) -> float:
    return -1.0 if score.silhouette is None else score.silhouette
