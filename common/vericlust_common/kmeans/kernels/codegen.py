"""The vector type behind `simd`, and the pieces of LLVM code that its operations are made of."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

INT = ir.IntType(32)


def processor_flags() -> list[str]:
    """The features that kernels are compiled for, such as "+avx2"."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return str(features).split(",")


def register_bits() -> int:
    flags = processor_flags()
    return 512 if "+avx512f" in flags else 256 if "+avx" in flags else 128


class Vector(types.Type):  # type: ignore[misc]
    """numba's type for a SIMD vector of so many lanes."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(_VectorModel)


def operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic: `definition` maps argument types to a signature and a code generator."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(INT, len(values)), values)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, INT(0))
    return builder.shuffle_vector(first, blank, indices([0] * lanes))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors like the first, so that any later one may be a scalar."""
    like = kinds[0]
    return [
        value
        if isinstance(kind, Vector)
        else broadcast(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def call(builder: Any, name: str, returns: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def address(context: Any, builder: Any, kinds: Any, values: Any, vector: Any) -> Any:
    """A pointer to `vector` at `array[index]`, from the first two arguments."""
    if isinstance(kinds[1], types.BaseTuple):
        parts = zip(kinds[1], cgutils.unpack_tuple(builder, values[1]), strict=True)
    else:
        parts = zip(kinds[1:2], values[1:2], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for kind, value in parts]
    array = context.make_array(kinds[0])(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(pointer, vector.as_pointer())


def inside_row(context: Any, builder: Any, kinds: Any, values: Any, lanes: int) -> Any:
    """A mask of the lanes from `array[row, column]` on that lie within the row."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    column = context.cast(builder, builder.extract_value(values[1], 1), kinds[1][1], types.intp)
    left = builder.trunc(builder.sub(builder.extract_value(array.shape, 1), column), INT)
    return builder.icmp_signed("<", indices(range(lanes)), broadcast(builder, left, lanes))


def conversion(dtype: Any, instruction: str) -> Callable[..., Any]:
    def convert(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            wanted = context.get_value_type(signature.return_type)
            return getattr(builder, instruction)(values[0], wanted)

        return Vector(dtype, vector.lanes)(vector), generate

    return operation(convert)


def lanewise(name: Any, emit: Callable[..., Any], returns: Callable[..., Any]) -> Any:
    """Define `name` on a vector and further vectors or scalars, as `emit(builder, *vectors)`."""

    def typer(first: Any, second: Any = None, third: Any = None) -> Any:
        return returns(first) if isinstance(first, Vector) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    type_callable(name)(lambda _: typer)
    lower_builtin(name, Vector, types.VarArg(types.Any))(generate)
    return name


def function(emit: Callable[..., Any], returns: Callable[..., Any] = lambda same: same) -> Any:
    def only_in_kernels(*arguments: Any) -> Any:
        raise NotImplementedError("vectors exist only in compiled code")

    return lanewise(only_in_kernels, emit, returns)


def builtin(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        return call(builder, f"llvm.{name}.{suffix(kind)}", kind, list(vectors))

    return emit


def pick(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, one: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, one, other), one, other)

    return emit


def fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            sides = (indices(range(first, first + half)) for first in (0, half))
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, s) for s in sides))
        return builder.extract_element(vector, INT(0))

    return emit


def less_bits(builder: Any, one: Any, other: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", one, other), ir.IntType(one.type.count))
    return builder.zext(bits, ir.IntType(64))


def on_bits(emit: Callable[..., Any]) -> Callable[..., Any]:
    def define(_: Any, bits: Any) -> Any:
        return types.int64(types.int64), lambda _, builder, __, values: emit(builder, *values)

    return operation(define)
