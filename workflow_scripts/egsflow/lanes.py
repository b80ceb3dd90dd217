"""A Numba type of 16 floats, whose operations LLVM maps to whatever vectors the machine has.

Indexes are flat, and nothing checks them. Numba's cache misses a change here: delete it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import float32, float64, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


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


@intrinsic
def load_bytes(_: Any, array: Any, index: Any) -> Any:
    def build(*call: Any) -> Any:
        builder, kind = call[1], ir.VectorType(ir.IntType(8), LANES)
        codes = builder.load(builder.bitcast(_pointer(*call), kind.as_pointer()), align=1)
        return builder.uitofp(codes, _VECTOR)

    return _lanes(array, types.intp), build


@intrinsic
def if_at_most(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", *values[:2]), *values[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), build


@intrinsic
def add_in_double(_: Any, base: Any, value: Any, factor: Any, mark: Any, other: Any) -> Any:
    """base + value * factor, or * other where `mark` is positive, as C computes it in double."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        doubles = ir.VectorType(ir.DoubleType(), LANES)
        base, value = (builder.fpext(each, doubles) for each in values[:2])
        factor, other = (_repeated(builder, values[at], doubles) for at in (2, 4))
        factor = builder.select(builder.fcmp_ordered(">", values[3], _VECTOR(None)), other, factor)
        return builder.fptrunc(builder.fadd(base, builder.fmul(value, factor)), _VECTOR)

    return _lanes(_lanes, _lanes, float64, _lanes, float64), build
