"""Fixed-length vectors and raw pointers for Numba, which cannot keep a short array in registers.

LLVM splits a vector of any length over the registers that the processor has. Vectors support + - *, among
themselves and with scalars. Offsets count elements and are not checked; `lanes` is a compile-time constant.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """Numba's type for `lanes` numbers of one `dtype`, held in registers."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _instruction(result_type: Callable[..., types.Type]) -> Callable[[Callable], Any]:
    """Make `emit(builder, result's LLVM type, *LLVM values)` callable from compiled code."""

    def decorate(emit: Callable) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            result = context.get_value_type(signature.return_type)
            value = emit(builder, result, *cgutils.unpack_tuple(builder, packed[0]))
            return context.get_dummy_value() if signature.return_type == types.void else value

        def declare(typing_context: Any, *arguments: types.Type) -> tuple:
            return result_type(*arguments)(types.StarArgTuple.from_types(arguments)), generate

        declare.__name__ = emit.__name__
        return intrinsic(prefer_literal=True)(declare)

    return decorate


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    mask = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(mask))(mask))


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
    return _shuffle(builder, single, single, [0] * lanes)


def _define_operator(operation: Callable, name: str) -> None:
    @type_callable(operation)
    def declare(context: Any) -> Callable:
        return lambda left, right: next((side for side in (left, right) if isinstance(side, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = signature.return_type
        left, right = (
            value
            if kind == vector
            else _broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        if isinstance(vector.dtype, types.Integer):
            return getattr(builder, name)(left, right)
        return getattr(builder, f"f{name}")(left, right, flags=["contract"])  # Allows fused multiply-add.

    for sides in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *sides)(generate)


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")


@_instruction(lambda address, scalar_class: types.CPointer(scalar_class.dtype))
def pointer(builder: Any, result: Any, address: Any, scalar_class: Any) -> Any:
    """`pointer(address, np.float32)`: a typed pointer from an integer address."""
    return builder.inttoptr(address, result)


@_instruction(lambda scalar_class, count: types.CPointer(scalar_class.dtype))
def stack_array(builder: Any, result: Any, scalar_class: Any, count: Any) -> Any:
    """Memory that lasts until the calling function returns."""
    memory = builder.alloca(result.pointee, count)
    memory.align = 64
    return memory


@_instruction(lambda base, offset: base)
def advance(builder: Any, result: Any, base: Any, offset: Any) -> Any:
    """`advance(base, offset)`: the pointer that lies `offset` elements further on."""
    return builder.gep(base, [offset])


@_instruction(lambda base, offset: base.dtype)
def fetch_and_increment(builder: Any, result: Any, base: Any, offset: Any) -> Any:
    """Atomically add 1 to `base[offset]`, and return its earlier value."""
    return builder.atomic_rmw("add", builder.gep(base, [offset]), result(1), "monotonic")


@_instruction(lambda base, offset, lanes: Vector(base.dtype, lanes.literal_value))
def load(builder: Any, result: Any, base: Any, offset: Any, lanes: Any) -> Any:
    """`load(base, offset, lanes)`: a vector of the `lanes` elements from `base[offset]` on."""
    return builder.load(builder.bitcast(builder.gep(base, [offset]), result.as_pointer()), align=1)


@_instruction(lambda base, offset, vector: types.void)
def store(builder: Any, result: Any, base: Any, offset: Any, vector: Any) -> None:
    """`store(base, offset, vector)`: write the vector's lanes from `base[offset]` on."""
    builder.store(vector, builder.bitcast(builder.gep(base, [offset]), vector.type.as_pointer()), align=1)


@_instruction(lambda base, offset, count: types.void)
def prefetch(builder: Any, result: Any, base: Any, offset: Any, count: Any) -> None:
    """Start to bring `count` elements into the cache. The address need not be valid."""
    start = builder.bitcast(builder.gep(base, [offset]), cgutils.voidptr_t)
    size = builder.mul(count, count.type(8 if base.type.pointee == ir.DoubleType() else 4))
    signature = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    with cgutils.for_range_slice(builder, size.type(0), size, size.type(64)) as (line, _):
        builder.call(function, [builder.gep(start, [line]), _INT32(0), _INT32(3), _INT32(1)])


@_instruction(lambda scalar_class, lanes: Vector(scalar_class.dtype, lanes.literal_value))
def zeros(builder: Any, result: Any, scalar_class: Any, lanes: Any) -> Any:
    """`zeros(np.float32, lanes)`: a vector of zeros."""
    return result(None)


@_instruction(lambda vector: Vector(types.int32, vector.lanes))
def to_int(builder: Any, result: Any, vector: Any) -> Any:
    """Each lane as int32, rounded towards zero."""
    return builder.fptosi(vector, result)


@_instruction(lambda vector: vector)
def floor(builder: Any, result: Any, vector: Any) -> Any:
    """Each lane rounded down."""
    name = f"llvm.floor.v{result.count}{result.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [result]), name)
    return builder.call(function, [vector])


@_instruction(lambda vector, low, high: vector)
def clamp(builder: Any, result: Any, vector: Any, low: Any, high: Any) -> Any:
    """Limit each lane to the range from `low` to `high`. NaN becomes `low`."""
    vector = builder.select(builder.fcmp_ordered(">", vector, low), vector, low)
    return builder.select(builder.fcmp_ordered("<", vector, high), vector, high)


@_instruction(lambda left, right: left)
def equal(builder: Any, result: Any, left: Any, right: Any) -> Any:
    """1.0 in each lane where the vectors are equal, and 0.0 in the others."""
    return builder.select(builder.fcmp_ordered("==", left, right), result([1.0] * result.count), result(None))


@_instruction(lambda vector: types.UniTuple(Vector(vector.dtype, vector.lanes // 2), 2))
def deinterleave(builder: Any, result: Any, vector: Any) -> Any:
    """The even lanes and the odd lanes."""
    halves = [_shuffle(builder, vector, vector, range(start, vector.type.count, 2)) for start in (0, 1)]
    return cgutils.pack_array(builder, halves)


@_instruction(lambda even, odd: Vector(even.dtype, 2 * even.lanes))
def interleave(builder: Any, result: Any, even: Any, odd: Any) -> Any:
    """One vector that takes its lanes from `even` and `odd` in turn."""
    return _shuffle(builder, even, odd, (i // 2 + i % 2 * even.type.count for i in range(result.count)))


@_instruction(lambda *vectors: Vector(vectors[0].dtype, 4))
def four_sums(builder: Any, result: Any, *vectors: Any) -> Any:
    """The sums of four vectors' lanes. Together they take far fewer shuffles than one by one."""

    def add_lanes(first: Any, second: Any, lanes: list[int], distance: int) -> Any:
        partners = [lane + distance for lane in lanes]
        return builder.fadd(*(_shuffle(builder, first, second, side) for side in (lanes, partners)))

    def fold_to_eight(vector: Any) -> Any:
        lanes = vector.type.count
        total, *rest = (
            _shuffle(builder, vector, vector.type(None), (min(i, lanes) for i in range(start, start + 8)))
            for start in range(0, lanes, 8)
        )
        for chunk in rest:
            total = builder.fadd(total, chunk, flags=["contract"])
        return total

    a, b, c, d = map(fold_to_eight, vectors)
    pairs = [0, 2, 8, 10, 4, 6, 12, 14]  # Stays within 128-bit halves, where shuffles are cheapest.
    halves = add_lanes(add_lanes(a, b, pairs, 1), add_lanes(c, d, pairs, 1), pairs, 1)
    return add_lanes(halves, halves, [0, 1, 2, 3], 4)
