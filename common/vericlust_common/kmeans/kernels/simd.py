"""SIMD vectors for numba kernels, in portable LLVM.

A vector holds a constant number of lanes; LLVM spreads one that is wider than a register over
several. Vectors take `+ - * /` and round as scalars do. Nothing here checks an index.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _register_bits() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    flags = features.split(",")
    return 512 if "+avx512f" in flags else 256 if "+avx" in flags else 128


SINGLES = _register_bits() // 32
"""float32 lanes in a register."""
DOUBLES = SINGLES // 2
"""float64 lanes in a register."""
AHEAD = 512
"""How many values ahead to prefetch when reading an array in order."""

_INT = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(_VectorModel)


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic: `definition` maps argument types to a signature and a code generator."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def _indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT(0))
    return builder.shuffle_vector(first, blank, _indices([0] * lanes))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors like the first, so that any later one may be a scalar."""
    like = kinds[0]
    return [
        value
        if isinstance(kind, Vector)
        else _broadcast(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _call(builder: Any, name: str, returns: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _address(context: Any, builder: Any, kinds: Any, values: Any, vector: Any) -> Any:
    """A pointer to `vector` at `array[index]`, from the first two arguments."""
    if isinstance(kinds[1], types.BaseTuple):
        parts = zip(kinds[1], cgutils.unpack_tuple(builder, values[1]), strict=True)
    else:
        parts = zip(kinds[1:2], values[1:2], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for kind, value in parts]
    array = context.make_array(kinds[0])(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(pointer, vector.as_pointer())


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    limit = _broadcast(builder, builder.trunc(count, _INT), lanes)
    return builder.icmp_signed("<", _indices(range(lanes)), limit)


@_operation
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    """`scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, values[0], lanes.literal_value)

    return Vector(scalar, lanes.literal_value)(scalar, lanes), generate


@_operation
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` values from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature.args, values, vector), align=4)

    return Vector(array.dtype, lanes.literal_value)(array, index, lanes), generate


@_operation
def load_row(_: Any, array: Any, index: Any, lanes: Any, fill: Any) -> Any:
    """Like `load` at a (row, column), with `fill` in the lanes past the row's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        pointer = _address(context, builder, signature.args, values, vector)
        inside = _inside_row(context, builder, signature.args, values, vector.count)
        others = _broadcast(builder, values[3], vector.count)
        name = f"llvm.masked.load.{_suffix(vector)}.p0"
        return _call(builder, name, vector, [pointer, _INT(4), inside, others])

    return Vector(array.dtype, lanes.literal_value)(array, index, lanes, array.dtype), generate


def _inside_row(context: Any, builder: Any, kinds: Any, values: Any, lanes: int) -> Any:
    width = builder.extract_value(
        context.make_array(kinds[0])(context, builder, values[0]).shape, 1
    )
    column = context.cast(builder, builder.extract_value(values[1], 1), kinds[1][1], types.intp)
    return _first_lanes(builder, builder.sub(width, column), lanes)


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(context, builder, signature.args, values, values[2].type)
        builder.store(values[2], pointer, align=4)

    return (types.none(array, index, vector), generate) if vector.dtype == array.dtype else None


@_operation
def store_row(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Like `store` at a (row, column), leaving out the lanes past the row's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(context, builder, signature.args, values, values[2].type)
        inside = _inside_row(context, builder, signature.args, values, vector.lanes)
        name = f"llvm.masked.store.{_suffix(values[2].type)}.p0"
        _call(builder, name, ir.VoidType(), [values[2], pointer, _INT(4), inside])

    return (types.none(array, index, vector), generate) if vector.dtype == array.dtype else None


@_operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(context, builder, signature.args, values, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _INT(0), _INT(3), _INT(1)])

    return types.none(array, index), generate


@_operation
def transpose(_: Any, target: Any, corner: Any, source: Any, picks: Any, first: Any) -> Any:
    """Copy a square of SINGLES floats: `target[r + i, c + j] = source[picks[first + j], r + i]`.

    `corner` is (r, c). The block is read and written whole, even past a row's end.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), SINGLES)

        def at(position: int, pointee: Any, *index: Any) -> Any:
            kinds = signature.args[position], types.UniTuple(types.intp, len(index))
            packed = values[position], cgutils.pack_array(builder, index)
            return _address(context, builder, kinds, packed, pointee)

        def plus(value: Any, step: int) -> Any:
            return builder.add(value, value.type(step))

        top, left = cgutils.unpack_tuple(builder, values[1])
        block = []
        for step in range(SINGLES):
            pick = builder.zext(builder.load(at(3, _INT, plus(values[4], step))), top.type)
            block.append(builder.load(at(2, vector, pick, top), align=4))
        half = SINGLES // 2
        zipped = [lane + side for lane in range(half) for side in (0, SINGLES)]
        for _round in range(SINGLES.bit_length() - 1):
            block = [
                builder.shuffle_vector(one, other, _indices(lane + shift for lane in zipped))
                for one, other in zip(block[:half], block[half:], strict=True)
                for shift in (0, half)
            ]
        for step, line in enumerate(block):
            builder.store(line, at(0, vector, plus(top, step), left), align=4)

    return types.none(target, types.UniTuple(types.intp, 2), source, picks, types.intp), generate


def _conversion(dtype: Any, instruction: str) -> Callable[..., Any]:
    def convert(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            wanted = context.get_value_type(signature.return_type)
            return getattr(builder, instruction)(values[0], wanted)

        return Vector(dtype, vector.lanes)(vector), generate

    return _operation(convert)


as_double = _conversion(types.float64, "fpext")
as_single = _conversion(types.float32, "fptrunc")


def _lanewise(name: Any, emit: Callable[..., Any], returns: Callable[..., Any]) -> Any:
    """Define `name` on a vector and further vectors or scalars, as `emit(builder, *vectors)`."""

    def typer(first: Any, second: Any = None, third: Any = None) -> Any:
        return returns(first) if isinstance(first, Vector) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    type_callable(name)(lambda _: typer)
    lower_builtin(name, Vector, types.VarArg(types.Any))(generate)
    return name


def _function(emit: Callable[..., Any], returns: Callable[..., Any] = lambda same: same) -> Any:
    def only_in_kernels(*arguments: Any) -> Any:
        raise NotImplementedError("vectors exist only in compiled code")

    return _lanewise(only_in_kernels, emit, returns)


def _builtin(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        return _call(builder, f"llvm.{name}.{_suffix(kind)}", kind, list(vectors))

    return emit


def _pick(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, one: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, one, other), one, other)

    return emit


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            sides = (_indices(range(first, first + half)) for first in (0, half))
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, s) for s in sides))
        return builder.extract_element(vector, _INT(0))

    return emit


def _less_bits(builder: Any, one: Any, other: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", one, other), ir.IntType(one.type.count))
    return builder.zext(bits, ir.IntType(64))


for _operator, _emit in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    _lanewise(_operator, _emit, lambda same: same)

minimum = _function(_pick("<"))
maximum = _function(_pick(">"))
sqrt = _function(_builtin("sqrt"))
fused = _function(_builtin("fma"))
"""`first * second + third`, rounded once."""
multiply_add = _function(_builtin("fmuladd"))
"""`first * second + third`, rounded once or twice as suits the processor."""
total = _function(_fold(ir.IRBuilder.fadd), lambda vector: vector.dtype)
least = _function(_fold(_pick("<")), lambda vector: vector.dtype)
less_bits = _function(_less_bits, lambda _: types.int64)
"""An integer with a bit set for each lane in which `first < second`."""


@_operation
def replace_where_less(_: Any, kept: Any, scalar: Any, one: Any, other: Any) -> Any:
    """`kept`, with `scalar` in the lanes where `one < other`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        less = builder.fcmp_ordered("<", values[2], values[3])
        return builder.select(less, _broadcast(builder, values[1], kept.lanes), values[0])

    return kept(kept, kept.dtype, one, other), generate


@_operation
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@_operation
def lane(_: Any, vector: Any, position: Any) -> Any:
    """The value in one lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.intp), generate


@_operation
def count_bits(_: Any, bits: Any) -> Any:
    """How many bits are set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), generate
