"""The params of tasks, which a pool sees, and of claims, which travel sealed to the verifier."""

import msgspec

from vericlust_common.meanshift.kernel import Kernel
from vericlust_common.meanshift.layout import SlotLayout
from vericlust_common.meanshift.profile import Profile


class _Params(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag=True):
    pass


class ShiftTask(_Params, frozen=True, kw_only=True):
    """Let the dusts climb on the sample, then sum the kernel over some blocks of rows.

    Blobs: `relinearize`, `rotate-STEP` and `dusts`; `sample-BLOCK`, `climb-ROUND` (the kernel's
    constants) and `steps-ROUND-BLOCK` for the climbs; `rows-BLOCK`, `sweep` (constants again),
    `one` and, where rows count unequally or a block is short, `weights-BLOCK` for the sums.
    The result has the blobs `moved-ROUND`, `sums` and, if asked for, `distances-BLOCK`.
    """

    profile: Profile
    climbs: int
    sample: SlotLayout
    sample_blocks: int
    layout: SlotLayout
    blocks: list[int]
    distances: bool
    """Also return the squared distance from each row to each dust, a ciphertext for each turn."""


class LabelTask(_Params, frozen=True, kw_only=True):
    """Find the squared distance from each row of some blocks to each mode.

    Blobs: `relinearize`, `rows-BLOCK` and `modes-GROUP`. The result has `distances-BLOCK`.
    """

    profile: Profile
    groups: int
    blocks: list[int]


class ShiftClaim(_Params, frozen=True, kw_only=True):
    """What the results of one exchange of ShiftTasks decrypted to.

    Blobs: `dusts`, `points` and perhaps their `weights`; `sample`, `sample_weights` and `steps`
    (climbs x dusts) if there were climbs; and from the pool, one per task, `moved` (climbs x dusts
    x columns) and `sums` (dusts x columns + 1).
    """

    profile: Profile
    kernel: Kernel
    peak: float
    """The kernel's value at distance 0 inside the circuit."""
    shares: list[tuple[int, int]]
    """The range of points that each task covered."""
    layout: SlotLayout


class LabelClaim(_Params, frozen=True, kw_only=True):
    """What the distances in the results of one exchange decrypted to.

    Blobs: `points` and `modes`; the `dusts` that the pool measured to, which after LabelTasks are
    the modes; the `coefficients` (modes x dusts) that combine those distances; and the `labels`.
    """

    profile: Profile
    stretch: float
    roundings: int = 1
    """How often noise was added to a slot of the dusts: at encryption, and each climb and turn."""
    dust_tolerance: float = 0.0
    """How far, beyond that noise, one slot's copy of a dust may be from its place in `dusts`."""


Task = ShiftTask | LabelTask
Claim = ShiftClaim | LabelClaim
