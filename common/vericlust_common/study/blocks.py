"""How a site's rows lie in ciphertexts.

A block holds a ciphertext for each coordinate p, one for the weight 1, and one for |p|^2. Padding
is zero in all of them. A small site repeats each row, so that it faces several dusts at once.
"""

from vericlust_common.meanshift.layout import SlotLayout
from vericlust_common.meanshift.profile import Profile, round_levels
from vericlust_common.study.questions import DEPTH, GROUP

PROFILE = Profile(degree=16384, scale_bits=36, levels=round_levels(DEPTH), extra_bits=16)
CAPACITIES = (2048, 4096, 8192)
"""The rows that a block can have room for. Only the largest comes several to a site."""
MAX_BLOCKS = 128
"""Of all sites together."""
PEAK = 2.0**-7
"""The kernel's value at distance 0 inside the circuit. With it, the sums over MAX_BLOCKS take a
quarter of the room in the first prime, and leave the rest to the noise."""

ANSWER_LAYOUT = SlotLayout(PROFILE.slots, GROUP, copies=GROUP, height=PROFILE.slots // GROUP)
"""Folding by it adds up all the slots of each dust."""


def block_layout(capacity: int) -> SlotLayout:
    return SlotLayout(PROFILE.slots, GROUP, PROFILE.slots // capacity, capacity)


def capacities_for(rows: int) -> list[int]:
    """The blocks that hold so many rows, as the capacity of each."""
    capacity = next((each for each in CAPACITIES if rows <= each), CAPACITIES[-1])
    return [capacity] * max(1, -(-rows // capacity))


def rotation_steps() -> list[int]:
    """Those for which the analyst makes keys: the pools' first, then the owner's."""
    turning = [block_layout(each).copies for each in CAPACITIES]
    return turning + [step for step, _ in ANSWER_LAYOUT.fold]
