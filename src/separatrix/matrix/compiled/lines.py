"""Vectors of one cache line of float64, so that reading a short row touches no memory beyond it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import datamodel
from numba.extending import register_model

from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.emit import address_of, call, intrinsic, repeated
from separatrix.matrix.types import Array

LINE = 8


class Line(simd.Vector):
    def __init__(self) -> None:
        super().__init__(types.float64)
        self.width, self.name = LINE, "Line"


register_model(Line)(type(datamodel.default_manager[simd.Vector(types.float64)]))


def widened(values: Array) -> Array:
    """A float64 copy whose rows are padded with zeros to whole, aligned vectors."""
    out = simd.aligned((*values.shape[:-1], simd.padded(values.shape[-1], np.float64)), np.float64, np.zeros)
    out[..., : values.shape[-1]] = values
    return out


@intrinsic
def load_line(_: Any, array: Any, position: Any, length: Any) -> Any:
    """Values of either precision from a flat position. Lanes from `length` on are 0, and not read."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), LINE)
        address = address_of(context, builder, array, args[0], args[1], stored)
        operands = [address, ir.IntType(32)(4), _first_lanes(builder, args[2]), stored(None)]
        values = call(builder, f"llvm.masked.load.v{LINE}f{array.dtype.bitwidth}.p0", stored, operands)
        return values if array.dtype == types.float64 else builder.fpext(values, Line().floats)

    return Line()(array, types.intp, types.intp), emit


@intrinsic
def store_line(_: Any, array: Any, position: Any, length: Any, line: Any) -> Any:
    """Into a float64 array. Lanes from `length` on are not written."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = address_of(context, builder, array, args[0], args[1], line.floats)
        operands = [args[3], address, ir.IntType(32)(4), _first_lanes(builder, args[2])]
        call(builder, f"llvm.masked.store.v{LINE}f64.p0", ir.VoidType(), operands)

    return types.void(array, types.intp, types.intp, line), emit


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", Line().integers(list(range(LINE))), repeated(builder, count, LINE))


@intrinsic
def line_of(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return Line()(types.float64), lambda _, builder, __, args: repeated(builder, args[0], LINE)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of a float64 vector of any width."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name, double = f"llvm.vector.reduce.fadd.v{vector.width}f64", ir.DoubleType()
        return call(builder, name, double, [double(-0.0), args[0]], fastmath=("reassoc",))

    return types.float64(vector), emit
