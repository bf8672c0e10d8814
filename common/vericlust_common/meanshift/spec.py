"""What a user asks of an encrypted mean-shift job."""

from typing import Literal

import msgspec


class MeanShiftSpec(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag="meanshift",
):
    """The terms of a request, whose one blob is `rows`."""

    bandwidth: float | None = None
    """In the rows' units. The plan chooses one if this is None."""
    assisted: bool = False
    kernel: Literal["chebyshev", "paper"] = "chebyshev"
    labelling: Literal["owner", "worker"] = "owner"
    components: int | None = None
    clusters: int | None = None
    seed: int = 0
