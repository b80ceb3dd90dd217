"""A Numba type of 16 floats, whose operations LLVM maps to whatever vectors the machine has.

Indexes are flat, and nothing checks them. Numba's cached kernels outlive a change here.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, float64, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from egsflow.compute.compiled import kernel

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """To the vector that starts at a flat index of an array: the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


def _picked(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANES)(lanes))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _lanes(array, types.intp), lambda *call: call[1].load(_pointer(*call), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(*call: Any) -> None:
        call[1].store(call[3][2], _pointer(*call), align=4)

    return types.none(array, types.intp, _lanes), build


def _repeated(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return _picked(builder, first, first, [0] * LANES)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    return _lanes(float32), lambda *call: _repeated(call[1], call[3][0], _VECTOR)


@intrinsic
def transpose(_: Any, array: Any, index: Any) -> Any:
    """The square of LANES vectors at `index`, in place."""

    def build(*call: Any) -> None:
        builder, first, half = call[1], _pointer(*call), LANES // 2
        places = [builder.gep(first, [ir.IntType(32)(row)]) for row in range(LANES)]
        rows = [builder.load(place, align=4) for place in places]
        zips = [[n // 2 + n % 2 * LANES + start for n in range(LANES)] for start in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [_picked(builder, a, b, own) for a, b in pairs for own in zips]
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place, align=4)

    return types.none(array, types.intp), build


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), lambda *call: getattr(call[1], instruction)(*call[3])

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def load_bytes(_: Any, array: Any, index: Any) -> Any:
    def build(*call: Any) -> Any:
        builder = call[1]
        codes = builder.load(builder.bitcast(_pointer(*call), _BYTES.as_pointer()), align=1)
        return builder.uitofp(codes, _VECTOR)

    return _lanes(array, types.intp), build


@intrinsic
def store_bytes(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(*call: Any) -> None:
        builder, whole = call[1], call[1].fptosi(call[3][2], ir.VectorType(ir.IntType(32), LANES))
        place = builder.bitcast(_pointer(*call), _BYTES.as_pointer())
        builder.store(builder.trunc(whole, _BYTES), place, align=1)

    return types.none(array, types.intp, _lanes), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """A hint only, so the index may lie past the end."""

    def build(*call: Any) -> None:
        builder, number = call[1], ir.IntType(32)
        place = builder.bitcast(_pointer(*call), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, number(0), number(3), number(1)])

    return types.none(array, types.intp), build


@intrinsic
def floor(_: Any, value: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.floor.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _lanes(_lanes), build


@intrinsic
def if_below(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), build


@intrinsic
def add_in_double(_: Any, base: Any, value: Any, factor: Any) -> Any:
    """base + value * factor, as C computes it in double."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        doubles = ir.VectorType(ir.DoubleType(), LANES)
        base, factor = (_repeated(builder, each, doubles) for each in values[::2])
        product = builder.fmul(builder.fpext(values[1], doubles), factor)
        return builder.fptrunc(builder.fadd(base, product), _VECTOR)

    return _lanes(float64, _lanes, float64), build


@kernel
def vectors(count: int) -> Any:
    """Room for that many, each in a cache line of its own."""
    room = np.empty((count + 1) * LANES, np.float32)
    return room[-np.intp(room.ctypes.data) % 64 // 4 :][: count * LANES]
