"""SIMD vectors for numba kernels, in portable LLVM.

A vector holds a constant number of lanes; LLVM spreads one that is wider than a register over
several. Vectors take `+ - * /` and round as scalars do. Nothing here checks an index.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import codegen
from .codegen import Vector

SINGLES = codegen.register_bits() // 32
"""float32 lanes in a register."""
DOUBLES = SINGLES // 2
"""float64 lanes in a register."""
AHEAD = 512
"""How many values ahead to prefetch when reading an array in order."""


@codegen.operation
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    """`scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return codegen.broadcast(builder, values[0], lanes.literal_value)

    return Vector(scalar, lanes.literal_value)(scalar, lanes), generate


@codegen.operation
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` values from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(
            codegen.address(context, builder, signature.args, values, vector), align=4
        )

    return Vector(array.dtype, lanes.literal_value)(array, index, lanes), generate


@codegen.operation
def load_row(_: Any, array: Any, index: Any, lanes: Any, fill: Any) -> Any:
    """Like `load` at a (row, column), with `fill` in the lanes past the row's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        pointer = codegen.address(context, builder, signature.args, values, vector)
        inside = codegen.inside_row(context, builder, signature.args, values, vector.count)
        others = codegen.broadcast(builder, values[3], vector.count)
        alignment = codegen.INT(min(array.dtype.bitwidth // 8, 4))
        name = f"llvm.masked.load.{codegen.suffix(vector)}.p0"
        return codegen.call(builder, name, vector, [pointer, alignment, inside, others])

    return Vector(array.dtype, lanes.literal_value)(array, index, lanes, array.dtype), generate


@codegen.operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = codegen.address(context, builder, signature.args, values, values[2].type)
        builder.store(values[2], pointer, align=4)

    return (types.none(array, index, vector), generate) if vector.dtype == array.dtype else None


@codegen.operation
def store_row(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Like `store` at a (row, column), leaving out the lanes past the row's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = codegen.address(context, builder, signature.args, values, values[2].type)
        inside = codegen.inside_row(context, builder, signature.args, values, vector.lanes)
        name = f"llvm.masked.store.{codegen.suffix(values[2].type)}.p0"
        codegen.call(builder, name, ir.VoidType(), [values[2], pointer, codegen.INT(4), inside])

    return (types.none(array, index, vector), generate) if vector.dtype == array.dtype else None


@codegen.operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = codegen.address(context, builder, signature.args, values, ir.IntType(8))
        codegen.call(
            builder,
            "llvm.prefetch.p0",
            ir.VoidType(),
            [pointer, codegen.INT(0), codegen.INT(3), codegen.INT(1)],
        )

    return types.none(array, index), generate


@codegen.operation
def transpose(_: Any, target: Any, corner: Any, source: Any, picks: Any, first: Any) -> Any:
    """Copy a square of SINGLES floats: `target[r + i, c + j] = source[picks[first + j], r + i]`.

    `corner` is (r, c). The block is read and written whole, even past a row's end.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), SINGLES)

        def at(position: int, pointee: Any, *index: Any) -> Any:
            kinds = signature.args[position], types.UniTuple(types.intp, len(index))
            packed = values[position], cgutils.pack_array(builder, index)
            return codegen.address(context, builder, kinds, packed, pointee)

        def plus(value: Any, step: int) -> Any:
            return builder.add(value, value.type(step))

        top, left = cgutils.unpack_tuple(builder, values[1])
        block = []
        for step in range(SINGLES):
            pick = builder.zext(builder.load(at(3, codegen.INT, plus(values[4], step))), top.type)
            block.append(builder.load(at(2, vector, pick, top), align=4))
        half = SINGLES // 2
        zipped = [lane + side for lane in range(half) for side in (0, SINGLES)]
        for _round in range(SINGLES.bit_length() - 1):
            block = [
                builder.shuffle_vector(one, other, codegen.indices(lane + shift for lane in zipped))
                for one, other in zip(block[:half], block[half:], strict=True)
                for shift in (0, half)
            ]
        for step, line in enumerate(block):
            builder.store(line, at(0, vector, plus(top, step), left), align=4)

    return types.none(target, types.UniTuple(types.intp, 2), source, picks, types.intp), generate


as_double = codegen.conversion(types.float64, "fpext")
as_single = codegen.conversion(types.float32, "fptrunc")
from_integers = codegen.conversion(types.float32, "sitofp")


@codegen.operation
def as_values_of(_: Any, array: Any, doubles: Any) -> Any:
    """float64 values, rounded to the type that `array` holds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptrunc(values[1], context.get_value_type(signature.return_type))

    return Vector(array.dtype, doubles.lanes)(array, doubles), generate


@codegen.operation
def from_half_bits(_: Any, bits: Any) -> Any:
    """The float32 values of float16's bits. Not every processor has an instruction for this."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words, floats = (ir.VectorType(each, bits.lanes) for each in (codegen.INT, ir.FloatType()))

        def each(value: int) -> Any:
            return words([value] * bits.lanes)

        given = builder.zext(values[0], words)
        magnitude = builder.and_(given, each(0x7FFF))
        # In float32's places the exponent is 112 too low, and an infinity's 112 lower still.
        moved = builder.shl(magnitude, each(13))
        special = builder.icmp_unsigned(">=", magnitude, each(0x7C00))
        normal = builder.add(moved, builder.select(special, each(224 << 23), each(112 << 23)))
        small = builder.fmul(builder.sitofp(magnitude, floats), floats([2.0**-24] * bits.lanes))
        subnormal = builder.icmp_unsigned("<", magnitude, each(0x400))
        unsigned = builder.select(subnormal, builder.bitcast(small, words), normal)
        sign = builder.shl(builder.xor(given, magnitude), each(16))
        return builder.bitcast(builder.or_(unsigned, sign), floats)

    return Vector(types.float32, bits.lanes)(bits), generate


for _operator, _emit in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    codegen.lanewise(_operator, _emit, lambda same: same)

minimum = codegen.function(codegen.pick("<"))
maximum = codegen.function(codegen.pick(">"))
sqrt = codegen.function(codegen.builtin("sqrt"))
rint = codegen.function(codegen.builtin("rint"))
fused = codegen.function(codegen.builtin("fma"))
"""`first * second + third`, rounded once."""
multiply_add = codegen.function(codegen.builtin("fmuladd"))
"""`first * second + third`, rounded once or twice as suits the processor."""
total = codegen.function(codegen.fold(ir.IRBuilder.fadd), lambda vector: vector.dtype)
least = codegen.function(codegen.fold(codegen.pick("<")), lambda vector: vector.dtype)
less_bits = codegen.function(codegen.less_bits, lambda _: types.int64)
"""An integer with a bit set for each lane in which `first < second`."""


@codegen.operation
def replace_where_less(_: Any, kept: Any, scalar: Any, one: Any, other: Any) -> Any:
    """`kept`, with `scalar` in the lanes where `one < other`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        less = builder.fcmp_ordered("<", values[2], values[3])
        return builder.select(less, codegen.broadcast(builder, values[1], kept.lanes), values[0])

    return kept(kept, kept.dtype, one, other), generate


@codegen.operation
def lane(_: Any, vector: Any, position: Any) -> Any:
    """The value in one lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.intp), generate


lowest_bit = codegen.on_bits(lambda builder, bits: builder.cttz(bits, cgutils.true_bit))
"""The position of the lowest bit that is set."""
count_bits = codegen.on_bits(ir.IRBuilder.ctpop)
