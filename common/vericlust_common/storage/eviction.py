"""Which blobs a full cache gives up."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def eviction_order(last_used: Mapping[T, int], newcomer_last_used: int | None) -> list[T]:
    """The entries, least recently used first, unless the newcomer is part of a long cycle.

    A blob that comes back after every entry has been used is being scanned in a cycle longer than
    the cache. The oldest entry is then the next one needed, so the newest goes first.
    """
    order = sorted(last_used, key=last_used.__getitem__)
    cyclic = order and newcomer_last_used is not None and newcomer_last_used < last_used[order[0]]
    return order[::-1] if cyclic else order
