"""Dot products of 8-bit integers, in whichever instructions this processor has.

A word is four bytes. `multiply_add` adds the four products of two words to a 32-bit sum, exactly.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from . import codegen
from .codegen import INT, Vector
from .simd import SINGLES

_BYTES = ir.VectorType(ir.IntType(8), 4 * SINGLES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * SINGLES)
_WORDS = ir.VectorType(INT, SINGLES)


class _Instructions(NamedTuple):
    """How to multiply one register of rows' words, and which values their bytes may hold."""

    emit: Callable[[Any, Any, Any, Any], Any]
    levels: int
    """The largest magnitude."""
    zero: int
    """The byte that stands for 0. x86 wants one side unsigned."""


def _vnni(builder: Any, sums: Any, rows: Any, center: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * SINGLES}"
    return codegen.call(builder, name, _WORDS, [sums, rows, center])


def _in_pairs(builder: Any, sums: Any, rows: Any, center: Any) -> Any:
    """The pairs' sums saturate at 16 bits, so rows get only seven."""
    pair, join = {
        8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
        16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    }[SINGLES]
    sides = [builder.bitcast(each, _BYTES) for each in (rows, center)]
    pairs = codegen.call(builder, f"llvm.x86.{pair}", _SHORTS, sides)
    ones = _SHORTS([1] * _SHORTS.count)
    return builder.add(sums, codegen.call(builder, f"llvm.x86.{join}", _WORDS, [pairs, ones]))


def _arm(builder: Any, sums: Any, rows: Any, center: Any) -> Any:
    sides = [builder.bitcast(each, _BYTES) for each in (rows, center)]
    return codegen.call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", _WORDS, [sums, *sides])


def _portable(builder: Any, sums: Any, rows: Any, center: Any) -> Any:
    """Right on any processor, and slower than float32."""
    for byte in range(4):
        left, right = _WORDS([24 - 8 * byte] * SINGLES), _WORDS([24] * SINGLES)
        sides = (builder.ashr(builder.shl(each, left), right) for each in (rows, center))
        sums = builder.add(sums, builder.mul(*sides))
    return sums


def _choose() -> _Instructions:
    flags = codegen.processor_flags()
    if ("+avx512vnni" if SINGLES == 16 else "+avxvnni") in flags:
        return _Instructions(_vnni, 127, 128)
    if ("+avx512bw" if SINGLES == 16 else "+avx2") in flags:
        return _Instructions(_in_pairs, 63, 64)
    return _Instructions(_arm if "+dotprod" in flags else _portable, 127, 0)


_emit, ROW_LEVELS, ROW_ZERO = _choose()
CENTER_LEVELS = 127
SPEED = 0 if _emit is _portable else 2 if _emit is _in_pairs else 4
"""About how many times as fast as float32 these products are."""


@codegen.operation
def multiply_add(_: Any, rows: Any, center: Any, sums: Any) -> Any:
    """`sums`, plus in each lane the dot product of that lane's word with the word `center`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words, word = builder.bitcast(values[0], values[2].type), values[1]
        word = codegen.broadcast(builder, word, SINGLES)

        def register(vector: Any, first: int) -> Any:
            lanes = codegen.indices(range(first, first + SINGLES))
            return builder.shuffle_vector(vector, vector, lanes)

        parts = [
            _emit(builder, register(values[2], first), register(words, first), word)
            for first in range(0, sums.lanes, SINGLES)
        ]
        while parts[1:]:
            lanes = codegen.indices(range(2 * parts[0].type.count))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(one, other, lanes) for one, other in pairs]
        return parts[0]

    return sums(rows, types.int32, sums), generate


@codegen.operation
def pack(_: Any, whole_numbers: Any) -> Any:
    """Words whose bytes are the lowest eight bits of these floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = whole_numbers.lanes
        integers = builder.fptosi(values[0], ir.VectorType(INT, lanes))
        packed = builder.trunc(integers, ir.VectorType(ir.IntType(8), lanes))
        return builder.bitcast(packed, ir.VectorType(INT, lanes // 4))

    return Vector(types.int32, whole_numbers.lanes // 4)(whole_numbers), generate
