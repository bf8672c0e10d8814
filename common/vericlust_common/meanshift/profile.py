"""CKKS parameters. SEAL cannot bootstrap, so a whole task must fit one chain of primes."""

from __future__ import annotations

import math

import msgspec

MODULUS_BITS = {16384: 438, 32768: 881}
"""The longest chain at 128-bit security for each ring degree, by the HomomorphicEncryption.org
standard as SEAL tabulates it."""

_FIRST_EXTRA_BITS = 6
_SPECIAL_EXTRA_BITS = 6
"""Over the first prime. They divide away the noise of a rotation."""
_LEAST_SCALE_BITS = 30

VALUE_LIMIT = 2 ** (_FIRST_EXTRA_BITS - 2)
"""The mean magnitude that a result's slots may have. At twice this, CKKS overflows silently."""


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A set of CKKS parameters: the ring degree, the scale and the number of levels."""

    degree: int
    scale_bits: int
    levels: int
    """How many times a fresh ciphertext can be rescaled."""
    extra_bits: int = _FIRST_EXTRA_BITS
    """Those of the first prime beyond the scale, which hold the whole part of a result."""

    @classmethod
    def fitting(cls, depth: int, rounds: int) -> Profile | None:
        """The cheapest profile for so many rounds with a kernel of this depth, if there is one."""
        levels = rounds * round_levels(depth)
        # Deep kernels magnify noise. Otherwise stop at 32 bits, which travel as four bytes.
        wanted, least = (32, _LEAST_SCALE_BITS) if depth <= 6 else (36, 34)
        for degree, limit in MODULUS_BITS.items():
            available = (limit - 2 * _FIRST_EXTRA_BITS - _SPECIAL_EXTRA_BITS) // (levels + 2)
            if available >= least:
                return cls(degree, min(wanted, available), levels)
        return None

    @property
    def slots(self) -> int:
        return self.degree // 2

    @property
    def scale(self) -> float:
        return 2.0**self.scale_bits

    @property
    def prime_bits(self) -> list[int]:
        first = self.scale_bits + self.extra_bits
        return [first, *[self.scale_bits] * self.levels, first + _SPECIAL_EXTRA_BITS]

    @property
    def most_key_bytes(self) -> int:
        """More than any key takes: two polynomials over all primes, for each prime."""
        return 2 * len(self.prime_bits) ** 2 * self.degree * 8

    @property
    def noise(self) -> float:
        """The standard deviation of the rounding that encrypting or rescaling adds to a slot."""
        return self.degree / math.sqrt(72) / self.scale

    def __str__(self) -> str:
        return (
            f"CKKS at 128-bit security: N={self.degree}, {self.levels} levels, "
            f"{sum(self.prime_bits)}-bit modulus"
        )


def round_levels(depth: int) -> int:
    """The levels that a round uses: one for distances, `depth` for the kernel, one for weights."""
    return depth + 2
