"""Explicit vectors for Numba loops, where LLVM's own vectoriser gives up.

A `Vector` is several machine registers wide, so that six of them fill most of the register file:
the shape of a matrix-product kernel. LLVM splits it into whatever instructions the CPU has.
Loads and stores take a flat position in a C-ordered array and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from separatrix.matrix.compiled.emit import address_of, intrinsic, repeated, shuffled
from separatrix.matrix.types import Array

_FEATURES = get_host_cpu_features() if vars(config)["CPU_FEATURES"] is None else vars(config)["CPU_FEATURES"]
VECTOR_BYTES = 256 if "+avx512f" in _FEATURES else 64
HAS_PAIR_PRODUCTS = "+avx2" in _FEATURES  # Whether `add_pair_products` is quick.
TAG_MASK = (1 << 13) - 1  # The largest position that `tagged` can carry.
_CACHE_LINE = 64
# For 2**x, within 1/2 of 0. The first has the least greatest relative error of its degree: 9e-8.
_SERIES32 = [1.0, 0.693146978, 0.24022242, 0.0555073377, 0.00967151753, 0.00132647352]
_SERIES64 = [math.log(2) ** k / math.factorial(k) for k in range(13)]


def padded(length: int, dtype: Any) -> int:
    """`length` rounded up to whole vectors."""
    width = VECTOR_BYTES // np.dtype(dtype).itemsize
    return -(-length // width) * width


def aligned(shape: tuple[int, ...], dtype: Any, make: Callable[..., Array] = np.empty) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % _CACHE_LINE)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.bits = dtype.bitwidth
        self.width = 8 * VECTOR_BYTES // self.bits
        super().__init__(name=f"Vector({dtype})")

    @property
    def floats(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType() if self.bits == 32 else ir.DoubleType(), self.width)

    @property
    def integers(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.bits), self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.floats)


def _constant(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [value] * kind.count)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    """b where a is NaN, as in one machine instruction."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's values make a vector, as a constant."""
    width = Vector(array.dtype).width
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, width)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = address_of(context, builder, array, args[0], args[1], vector.floats)
        return builder.load(address, align=4, typ=vector.floats)

    return vector(array, types.intp), emit


@intrinsic
def load_one(_: Any, array: Any, position: Any) -> Any:
    """One value of the array, in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = address_of(context, builder, array, args[0], args[1], vector.floats.element)
        return repeated(builder, builder.load(address, typ=vector.floats.element), vector.width)

    return vector(array, types.intp), emit


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, at the precision of the array or vector `like`."""
    vector = Vector(like.dtype)
    return vector(like, like.dtype), lambda _, builder, __, args: repeated(builder, args[1], vector.width)


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], address_of(context, builder, array, args[0], args[1], vector.floats), align=4)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def add_to(_: Any, sums: Any, position: Any, vector: Any) -> Any:
    """Add a vector of either precision to float64 sums."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), vector.width)
        address = address_of(context, builder, sums, args[0], args[1], wide)
        term = builder.fpext(args[2], wide) if vector.bits == 32 else args[2]
        builder.store(builder.fadd(builder.load(address, align=8, typ=wide), term), address, align=8)

    return (types.void(sums, types.intp, vector), emit) if sums.dtype == types.float64 else None


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda _, builder, __, args: _larger(builder, *args)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        value, width = args[0], vector.width
        while width := width // 2:
            halves = (shuffled(builder, value, range(start, start + width)) for start in (0, width))
            value = _larger(builder, *halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def tagged(_: Any, vector: Any, position: Any) -> Any:
    """Each lane's position written over its lowest bits, which turns a maximum into an argmax."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = vector.integers
        first = builder.trunc(args[1], kind.element) if vector.bits == 32 else args[1]
        places = builder.add(repeated(builder, first, kind.count), ir.Constant(kind, list(range(kind.count))))
        bits = builder.and_(builder.bitcast(args[0], kind), _constant(kind, ~TAG_MASK))
        return builder.bitcast(builder.or_(bits, places), vector.floats)

    return vector(vector, types.intp), emit


@intrinsic
def tag_of(_: Any, value: Any) -> Any:
    """The position that `tagged` wrote into a value."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = ir.IntType(value.bitwidth)
        tag = builder.and_(builder.bitcast(args[0], kind), kind(TAG_MASK))
        return builder.zext(tag, cgutils.intp_t) if value.bitwidth == 32 else tag

    return types.intp(value), emit


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2**x to about one unit of rounding, for x <= 60. It stops well short of the slow denormals."""
    mantissa, series, floor = (23, _SERIES32, -60.0) if vector.bits == 32 else (52, _SERIES64, -500.0)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        floats, integers = vector.floats, vector.integers
        x = _larger(builder, args[0], _constant(floats, floor))
        rounder = _constant(floats, 1.5 * 2.0**mantissa)  # Adding this leaves round(x) in the low bits.
        whole = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(whole, rounder))
        value, *terms = (_constant(floats, term) for term in reversed(series))
        for term in terms:
            value = builder.fadd(builder.fmul(value, fraction, flags=["contract"]), term, flags=["contract"])
        exponent = builder.shl(builder.bitcast(whole, integers), _constant(integers, mantissa))
        return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), floats)

    return vector(vector), emit


@intrinsic
def add_pair_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """For float32 lanes that hold integers: to each int32 of `sums`, the products of two pairs of int16."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        short, long = (ir.VectorType(ir.IntType(bits), 2 * a.width) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(each, short), long) for each in args[1:]))
        pairs = builder.add(*(shuffled(builder, products, range(odd, 2 * a.width, 2)) for odd in (0, 1)))
        return builder.bitcast(builder.add(builder.bitcast(args[0], a.integers), pairs), a.floats)

    return a(a, a, a), emit


@intrinsic
def from_integers(_: Any, vector: Any) -> Any:
    """The values of the integers that the lanes hold."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sitofp(builder.bitcast(args[0], vector.integers), vector.floats)

    return vector(vector), emit


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(operation, Vector, Vector)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
