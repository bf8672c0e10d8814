"""Which values of k a sweep tries."""

import re
from collections.abc import Iterable
from itertools import chain, islice
from numbers import Integral

from vericlust_common.errors import InputError

MAX_CANDIDATES = 200
AUTO_FIRST, AUTO_STEP, AUTO_LAST = 20, 10, 100
"""`auto` tries every k up to the first, and then goes on in steps while that is promising."""
_AUTO_ROWS_PER_CLUSTER = 5
_ITEM = re.compile(r"\+?([0-9]{1,9})(?:(?:-|\N{EN DASH}|\.\.|:)([0-9]{1,9}))?")


def parse_k(text: str) -> int | list[int] | None:
    """One k for "8", the candidates for "2-10" or "4,8,16", and None for "auto".

    Raises InputError.
    """
    if text.strip().lower() == "auto":
        return None
    if re.fullmatch(r"\s*[0-9],[0-9]{3}\s*|.*,0[0-9]+.*", text):
        raise InputError(
            f"k is {text!r}, which could be one number or a list; write a number without commas, "
            "and a list with the larger number first"
        )
    items = [_ITEM.fullmatch("".join(each.split())) for each in text.strip(" ,").split(",")]
    if not all(items) or re.search(r"[0-9]\s+[0-9]", text):
        raise InputError(f"k must be a whole number, or like 2-10 or 4,8,16, or auto, not {text!r}")
    ends = [sorted([int(each[1]), int(each[2] or each[1])]) for each in filter(None, items)]
    if len({*chain(*ends)}) == 1:
        return ends[0][0]
    return checked_candidates(chain(*(range(low, high + 1) for low, high in ends)))


def candidates_of(k: str | Iterable[int]) -> list[int] | None:
    """The values of k in ascending order, or None for "auto". Raises InputError."""
    given = parse_k(k) if isinstance(k, str) else k
    if given is None:
        return None
    return checked_candidates(given if isinstance(given, Iterable) else [given])


def checked_candidates(values: Iterable[int]) -> list[int]:
    given = list(islice(values, MAX_CANDIDATES + 1))
    if len(given) > MAX_CANDIDATES:
        raise InputError(f"a sweep tries at most {MAX_CANDIDATES} values of k; list fewer")
    for k in given:
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"each k must be a whole number from 1, not {k!r}")
    if len(candidates := sorted(set(map(int, given)))) < 2:
        raise InputError("choosing k takes at least two values to choose from")
    return candidates


def auto_candidates(after: int, rows: int, distinct_rows: int) -> list[int]:
    """The values that `auto` tries next, if it has come as far as `after`. There may be none."""
    most = min(AUTO_LAST, distinct_rows, max(3, rows // _AUTO_ROWS_PER_CLUSTER))
    return list(range(after + 1, min(most, max(AUTO_FIRST, after + AUTO_STEP)) + 1))
