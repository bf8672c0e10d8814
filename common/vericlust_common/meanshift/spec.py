"""What a user asks of an encrypted mean-shift job, and what a finished one reports."""

import math
from typing import Annotated, Literal

import msgspec

from vericlust_common.errors import Advice, InputError
from vericlust_common.parameters import Help, Seed

KernelName = Literal["chebyshev", "paper"]
Labelling = Literal["owner", "worker"]
Mode = Literal["one-shot", "assisted"]


class MeanShiftSpec(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag="meanshift",
):
    """The params of a request, whose one blob is `rows`."""

    bandwidth: Annotated[
        float | None, Help("The kernel's width. The plan finds one by default.", metavar="H")
    ] = None
    """In the rows' units."""
    assisted: Annotated[
        bool, Help("Have the owner encrypt again between rounds; suits large data.")
    ] = False
    kernel: Annotated[KernelName, Help("The polynomial that weighs rows.")] = "chebyshev"
    labelling: Annotated[Labelling, Help("Who labels the rows.")] = "owner"
    components: Annotated[int | None, Help("Project onto so many principal components.")] = None
    clusters: Annotated[int | None, Help("Look for a bandwidth that gives so many.")] = None
    """Unused if a bandwidth is given."""
    seed: Seed = 0

    def validate(self) -> None:
        """Check each parameter on its own. Raises InputError."""
        if self.bandwidth is not None and not 0 < self.bandwidth < math.inf:
            raise _invalid("bandwidth", f"must be a positive number, not {self.bandwidth}")
        if self.kernel not in ("chebyshev", "paper"):
            raise _invalid("kernel", f"must be chebyshev or paper, not {self.kernel!r}")
        if self.labelling not in ("owner", "worker"):
            raise _invalid("labelling", f"must be owner or worker, not {self.labelling!r}")
        for name, value in ("components", self.components), ("clusters", self.clusters):
            if value is not None and value < 1:
                raise _invalid(name, f"must be at least 1, not {value}")
        if self.seed < 0:
            raise _invalid("seed", f"must not be negative, and is {self.seed}")


def _invalid(parameter: str, problem: str) -> InputError:
    return InputError(Advice(parameter), f" {problem}")


class MeanShiftSummary(msgspec.Struct, frozen=True, kw_only=True):
    """The params of a result, whose blobs are `labels`, `centers` and `outliers` (row numbers)."""

    rows: int
    columns: int
    clusters: int
    outliers: int
    """Far rows that were not encrypted. The owner labelled them."""
    bandwidth: float
    mode: Mode
    kernel: KernelName
    labelling: Labelling
    components: int | None
    rounds: int
    exchanges: int
    profile: str
    settled: bool
    """False if further mean-shift steps would change the clusters."""
    warnings: list[str] = []
    """The plan's caveats, as sentences: for example, that the clusters may be arbitrary."""
