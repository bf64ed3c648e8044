"""Vectors for kernels: several float64 *lanes* that one instruction works on. Importing this module imports Numba.

Numba leaves short loops scalar, so these name LLVM's vector types outright. LLVM splits a vector that is wider than
the processor's, so a kernel runs anywhere. A vector is a value, like a float, and exists only inside a kernel:

    total = broadcast(0.0, LANES)
    for row in range(rows):
        total += 2.0 * load(values, row * LANES, LANES)
    store(sums, 0, total)

`+ - * /` work lane by lane, on two vectors of one width or on a vector and a number. `< <= > >=` give a mask, for
`where` and `any_lane`. The width must be a constant. Arrays must be contiguous, and `at` counts their cells as if
they were flat. Nothing checks bounds.

`matching_bytes` compares a vector of bytes, `set_bits` counts the matches, and `trailing_zeros` finds them.
`loops_are_short` is a hint to the compiler.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bnem.arrays import Floats
from bnem.runtime import interpreter

WINDOW = 64  # bytes that `matching_bytes` looks at

_FLOAT_BYTES = 8
_CACHE_LINE = 64  # bytes
_FUSED = ("contract",)  # a * b + c may be one instruction, with one rounding

Vector = Any  # for annotations


def aligned_zeros(*shape: int) -> Floats:
    """For callers: an array that starts on a cache line. A vector that straddles two lines costs two loads."""
    cells = math.prod(shape)
    room = np.zeros(cells + _CACHE_LINE // _FLOAT_BYTES)
    first = -room.ctypes.data % _CACHE_LINE // _FLOAT_BYTES
    return room[first : first + cells].reshape(shape)


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


class _MaskType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Mask{lanes}")


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _floats(kind.lanes)))
register_model(_MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _integers(kind.lanes, 1)))


def _floats(lanes: int) -> Any:
    return ir.VectorType(ir.DoubleType(), lanes)


def _integers(lanes: int, bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """A pointer to a vector, from the first two arguments: an array and a position in it."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    at = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [at], inbounds=True), vector.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(kind, _VectorType):
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_floats(lanes)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _integers(lanes, 32)(None))


def _call(builder: Any, name: str, result: Any, arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    """Call one of LLVM's own functions, whose name ends with the width of its last argument."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{arguments[-1].type.count}f64")
    return builder.call(function, arguments, fastmath=flags)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """The vector array[at : at + lanes]."""
    if not _is_floats(array) or not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, _floats(lanes.literal_value))
        return builder.load(address, align=_FLOAT_BYTES)

    return _VectorType(lanes.literal_value)(array, at, lanes), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Set array[at : at + lanes] to a vector."""
    if not _is_floats(array):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, _floats(vector.lanes))
        builder.store(arguments[2], address, align=_FLOAT_BYTES)

    return types.void(array, at, vector), emit


@intrinsic(prefer_literal=True)
def broadcast(_: Any, number: Any, lanes: Any) -> Any:
    """A vector with a number in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], number, lanes.literal_value)

    return _VectorType(lanes.literal_value)(number, lanes), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen` where the mask holds. Each of the two is a vector or a number."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = _spread(context, builder, arguments[1], chosen, mask.lanes)
        second = _spread(context, builder, arguments[2], otherwise, mask.lanes)
        return builder.select(arguments[0], first, second)

    return _VectorType(mask.lanes)(mask, chosen, otherwise), emit


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a mask holds in any lane."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bits = ir.IntType(mask.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(arguments[0], bits), bits(0))

    return types.boolean(mask), emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = ir.DoubleType()(-0.0)
        return _call(builder, "vector.reduce.fadd", ir.DoubleType(), [start, arguments[0]], ("reassoc",))

    return types.float64(vector), emit


@intrinsic
def lane_max(_: Any, vector: Any) -> Any:
    """The largest of a vector's lanes, none of which may be NaN."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", ir.DoubleType(), arguments, ("nnan",))

    return types.float64(vector), emit


@intrinsic
def trailing_zeros(_: Any, integer: Any) -> Any:
    """How many zero bits lie below an integer's lowest one. All of them, for 0."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        zero_is_undefined = context.get_constant(types.boolean, False)
        return builder.cttz(arguments[0], zero_is_undefined)

    return integer(integer), emit


@intrinsic
def set_bits(_: Any, integer: Any) -> Any:
    """How many of an integer's bits are 1."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return integer(integer), emit


@intrinsic
def matching_bytes(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """An integer whose bit i says whether data[at + i] is `byte`, for a WINDOW of bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = _integers(WINDOW, 8)
        first = context.make_array(data)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(first, [arguments[1]]), window.as_pointer())
        one = builder.insert_element(window(None), arguments[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(one, one, _integers(WINDOW, 32)(None))
        return builder.bitcast(builder.icmp_unsigned("==", builder.load(address, align=1), wanted), ir.IntType(WINDOW))

    return types.int64(data, types.int64, types.uint8), emit


@intrinsic
def loops_are_short(_: Any) -> Any:
    """Keep LLVM from unrolling or vectorising the caller's loops, which costs more than a few turns of them."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), emit


def _trailing_zeros(integer: int) -> int:
    lowest_bit = integer & -integer
    return lowest_bit.bit_length() - 1 if lowest_bit else 64


interpreter.stand_in(trailing_zeros, _trailing_zeros)
interpreter.stand_in(loops_are_short, lambda: None)


def _define(operation: Callable[..., Any], result: Callable[[int], Any], instruction: Callable[..., Any]) -> None:
    """Give an operator its meaning for vectors. `numba.extending.overload` would compile a function for each."""

    def type_of(left: Any, right: Any) -> Any:
        widths = {operand.lanes for operand in (left, right) if isinstance(operand, _VectorType)}
        return result(widths.pop()) if len(widths) == 1 else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = signature.return_type.lanes
        left, right = (_spread(context, builder, *operand, lanes) for operand in zip(arguments, signature.args))
        return instruction(builder, left, right)

    type_callable(operation)(lambda _: type_of)
    for operands in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(operation, *operands)(emit)


def _define_arithmetic(operation: Callable[..., Any], in_place: Callable[..., Any], method: Any) -> None:
    _define(operation, _VectorType, lambda builder, left, right: method(builder, left, right, flags=_FUSED))
    _define(in_place, _VectorType, lambda builder, left, right: method(builder, left, right, flags=_FUSED))


def _define_comparison(operation: Callable[..., Any], symbol: str) -> None:
    _define(operation, _MaskType, lambda builder, left, right: builder.fcmp_ordered(symbol, left, right))


_define_arithmetic(operator.add, operator.iadd, ir.IRBuilder.fadd)
_define_arithmetic(operator.sub, operator.isub, ir.IRBuilder.fsub)
_define_arithmetic(operator.mul, operator.imul, ir.IRBuilder.fmul)
_define_arithmetic(operator.truediv, operator.itruediv, ir.IRBuilder.fdiv)
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
