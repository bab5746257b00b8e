"""Vectors as single values, for kernels: eight float64 lanes, or 32 int32 ones.

numba vectorises plain sums, but not a comparison that yields a bit mask, nor a shift
between lanes. These few functions state such steps in LLVM's portable vector type,
which becomes AVX-512, AVX2 or NEON code as the machine allows. Only kernels can call
them. Arrays must be C-contiguous, and are addressed by flat position.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, register_model

from skoutlier._core.types import Array

LANES, INT_LANES = 8, 32

# Untyped, because callers leave out an intrinsic's first parameter.
intrinsic: Any = extending.intrinsic

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_BITS = ir.VectorType(_INT64, LANES)
_INT_VECTOR = ir.VectorType(_INT32, INT_LANES)


class _Lanes(types.Type):
    def __init__(self, name: str, vector: Any) -> None:
        super().__init__(name=name)
        self.vector = vector


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


_lanes, _ints = _Lanes("Lanes", _VECTOR), _Lanes("IntLanes", _INT_VECTOR)


def _operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn ``build(builder, *arguments)`` into a function that kernels can call."""

    def decorate(build: Callable[..., Any]) -> Any:
        def typed() -> Any:
            return signature, lambda _, builder, __, args: build(builder, *args)

        by_arity = {
            1: lambda context, a: typed(),
            2: lambda context, a, b: typed(),
            3: lambda context, a, b, c: typed(),
            4: lambda context, a, b, c, d: typed(),
        }
        return intrinsic(by_arity[len(signature.args)])

    return decorate


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(lanes))


def _fold(builder: Any, a: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for step in (4, 2, 1):
        a = combine(a, _shuffle(builder, a, a, [i ^ step for i in range(LANES)]))
    return builder.extract_element(a, _INT32(0))


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    """Point at a vector's items in an array, checking the range if numba checks bounds."""
    n_items = INT_LANES if array_type.dtype == types.int32 else LANES
    parts = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for end in (at, builder.add(at, _INT64(n_items - 1))):
            cgutils.do_boundscheck(context, builder, end, parts.nitems)
    vector = ir.VectorType(context.get_data_type(array_type.dtype), n_items)
    return builder.bitcast(builder.gep(parts.data, [at]), vector.as_pointer()), vector


def _load(typing_context: Any, array: Any, at: Any) -> Any:
    """Read eight items of a float32 or float64 array, or 32 of an int32 one."""
    lanes = _ints if array.dtype == types.int32 else _lanes

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _address(context, builder, array, *args)
        items = builder.load(pointer, align=4)
        return items if vector == lanes.vector else builder.fpext(items, _VECTOR)

    return (lanes(array, types.int64), build) if array.layout == "C" else None


def _store(typing_context: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write eight items of a float64 array, or 32 of an int32 one."""
    dtype = types.int32 if lanes == _ints else types.float64

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2])[0], align=4)
        return context.get_dummy_value()

    fits = array.mutable and array.layout == "C" and array.dtype == dtype
    return (types.none(array, types.int64, lanes), build) if fits else None


def _prefetch(typing_context: Any, array: Any, at: Any) -> Any:
    """Start to fetch an item into the cache. A position past the end does no harm."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_INT32] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [pointer, _INT32(0), _INT32(2), _INT32(1)])  # To level 2.
        return context.get_dummy_value()

    return types.none(array, types.int64), build


load, store, prefetch = intrinsic(_load), intrinsic(_store), intrinsic(_prefetch)


@_operation(_lanes(types.float64))
def splat(builder: Any, value: Any) -> Any:
    """``value`` in every lane."""
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, first, first, [0] * LANES)


@_operation(_lanes(_lanes, _lanes))
def add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


@_operation(_lanes(_lanes, _lanes))
def subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b)


@_operation(_lanes(_lanes, _lanes))
def multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


@_operation(_lanes(_lanes, _lanes))
def divide(builder: Any, a: Any, b: Any) -> Any:
    return builder.fdiv(a, b)


@_operation(_lanes(_lanes, _lanes, _lanes))
def add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """``total + a * b``."""
    return builder.fadd(
        total, builder.fmul(a, b, flags=["contract"]), flags=["contract"]
    )


@_operation(_lanes(_lanes, _lanes))
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(_lanes(_lanes, _lanes))
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(_lanes(_lanes, _lanes, _lanes, _lanes))
def if_below(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then if a < b else otherwise``, lane by lane."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation(types.int64(_lanes, _lanes))
def bits_below(builder: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i says whether ``a[i] < b[i]``."""
    mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
    return builder.zext(mask, _INT64)


@_operation(types.int64(types.int64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return builder.cttz(bits, ir.IntType(1)(0))


@_operation(types.int64(types.uint64))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(_lanes(_lanes))
def exponent_of(builder: Any, a: Any) -> Any:
    """The base 2 logarithm of positive values, rounded down."""
    biased = builder.lshr(builder.bitcast(a, _BITS), _BITS([52] * LANES))
    shifted = builder.or_(biased, _BITS([1075 << 52] * LANES))  # 2**52 + biased.
    offset = _VECTOR([2.0**52 + 1023] * LANES)
    return builder.fsub(builder.bitcast(shifted, _VECTOR), offset)


@_operation(_lanes(_lanes))
def power_of_two(builder: Any, a: Any) -> Any:
    """``2 ** a``, for whole numbers from -1022 to 1023."""
    shifted = builder.fadd(a, _VECTOR([2.0**52 + 1023] * LANES))
    bits = builder.shl(builder.bitcast(shifted, _BITS), _BITS([52] * LANES))
    return builder.bitcast(bits, _VECTOR)


@_operation(_lanes(_lanes, _lanes))
def shift_in(builder: Any, before: Any, a: Any) -> Any:
    """The last lane of ``before``, then all but the last lane of ``a``."""
    return _shuffle(builder, before, a, list(range(LANES - 1, 2 * LANES - 1)))


@_operation(types.float64(_lanes))
def lane_sum(builder: Any, a: Any) -> Any:
    return _fold(builder, a, builder.fadd)


@_operation(types.float64(_lanes))
def lane_min(builder: Any, a: Any) -> Any:
    return _fold(
        builder, a, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y)
    )


def _splat_int(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_INT_VECTOR(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, first, first, [0] * INT_LANES)


@_operation(_ints(_ints, _ints, types.int32))
def add_pair_products(builder: Any, total: Any, pairs: Any, pair: Any) -> Any:
    """Read each int32 as two int16, and add the dot product of each lane with ``pair``.

    x86 has one instruction for this, which does twice the work of a float32 one.
    """
    narrow, wide = (ir.VectorType(ir.IntType(n), 2 * INT_LANES) for n in (16, 32))
    a, b = (
        builder.sext(builder.bitcast(factor, narrow), wide)
        for factor in (pairs, _splat_int(builder, pair))
    )
    products = builder.mul(a, b)
    even, odd = (
        _shuffle(builder, products, products, list(range(first, 2 * INT_LANES, 2)))
        for first in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))


@_operation(types.int64(_ints, types.int32))
def bits_at_most(builder: Any, a: Any, limit: Any) -> Any:
    """An integer whose bit i says whether ``a[i] <= limit``."""
    mask = builder.icmp_signed("<=", a, _splat_int(builder, limit))
    return builder.zext(builder.bitcast(mask, ir.IntType(INT_LANES)), _INT64)


@njit(fastmath={"reassoc", "contract"}, forceinline=True)
def dot(a: Array, i: int, b: Array, j: int) -> float:
    """``a[i] @ b[j]`` in float32, summed in whatever order vectorises."""
    total = np.float32(0)
    for column in range(a.shape[1]):
        total += a[i, column] * b[j, column]
    return float(total)
