"""A vector type for numba, which vectorises neither short loops nor those over many arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core.cgutils import create_struct_proxy
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from asr_toolkit.kernels.compiling import FEATURES, inlined
from asr_toolkit.kernels.compiling import kernel as kernel

Vector = Any  # exists only in compiled code
Four = tuple[Vector, Vector, Vector, Vector]

# Numba's own annotations are of calls from Python, not of those from compiled code.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic

LANES = 16 if "+avx512f" in FEATURES else 8

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_LOG2_E = 1 / np.log(2)
_ROUNDER = 1.5 * 2**23  # added to a float32, it leaves no digits for a fraction
# Of 2^x on -0.5 to 0.5, right to 1e-7.
_POWER_SERIES = tuple(Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=Polynomial).coef)


def empty(*shape: int, dtype: torch.dtype = torch.float32) -> np.ndarray:
    """Unlike numpy's, torch's arrays start on a cache line."""
    return torch.empty(shape, dtype=dtype, device="cpu").numpy()


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A number stands for a vector that is full of it."""
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widened(context, builder, *pair) for pair in pairs))

    return generate


def _define(symbol: Any, instruction: str) -> None:
    generate = _lanewise(lambda b, x, y: getattr(b, instruction)(x, y, flags=["contract"]))
    type_callable(symbol)(lambda _: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)
    lower_builtin(symbol, _VectorType, types.Any)(generate)
    lower_builtin(symbol, types.Number, _VectorType)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@_intrinsic
def full(_: Any, number: Any) -> Any:
    return _VECTOR(number), _lanewise(lambda _, vector: vector)


@_intrinsic
def if_at_most(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """NaN takes `otherwise`."""
    emit = _lanewise(lambda b, x, y, yes, no: b.select(b.fcmp_ordered("<=", x, y), yes, no))
    return _VECTOR(value, limit, then, otherwise), emit


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        add_up = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
        return builder.call(add_up, [ir.FloatType()(0), lanes], fastmath=["reassoc"])

    return types.float32(vector), _lanewise(emit)


@_intrinsic
def _two_to_the(_: Any, whole: Any) -> Any:
    """For whole numbers of -126 to 127, by writing a float's exponent."""

    def emit(builder: Any, vector: Any) -> Any:
        exponent = builder.add(builder.fptosi(vector, _INTEGERS), _INTEGERS([127] * LANES))
        return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _FLOATS)

    return _VECTOR(whole), _lanewise(emit)


@inlined
def sigmoid(x: Vector) -> Vector:
    power = x * -_LOG2_E
    power = if_at_most(power, -60, -60, if_at_most(60, power, 60, power))
    whole = (power + _ROUNDER) - _ROUNDER
    rest, c = power - whole, _POWER_SERIES
    series = c[0] + rest * (c[1] + rest * (c[2] + rest * (c[3] + rest * (c[4] + rest * c[5]))))
    return 1 / (1 + series * _two_to_the(whole))


@inlined
def tanh(x: Vector) -> Vector:
    return 2 * sigmoid(2 * x) - 1


@_intrinsic
def borrowed(_: Any, array: Any) -> Any:
    """An `inlined` function's argument, with no count of references. Never return it.

    Numba drops its counting from straight code, but around loops and branches it can cost more
    than the arithmetic.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = create_struct_proxy(array)(context, builder, value=values[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()  # public in spite of its name, as numba's guide to extending shows

    return array(array), generate


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of the vector at an index, and the type of its elements. The last axis is contiguous."""
    kind = signature.args[0]
    array = create_struct_proxy(kind)(context, builder, value=values[0])
    *outer, last = (builder.extract_value(values[1], axis) for axis in range(kind.ndim))
    byte, row = ir.IntType(8), builder.bitcast(array.data, ir.IntType(8).as_pointer())
    for axis, position in enumerate(outer):
        step = builder.mul(position, builder.extract_value(array.strides, axis))
        row = builder.gep(row, [step], source_etype=byte)
    element = ir.FloatType() if kind.dtype == types.float32 else byte
    first = builder.gep(builder.bitcast(row, element.as_pointer()), [last], source_etype=element)
    return builder.bitcast(first, ir.VectorType(element, LANES).as_pointer()), element


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """From `index` on along the last axis, of float32 or bytes. Bounds aren't checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, element = _address(context, builder, signature, values)
        stored = builder.load(address, align=1, typ=ir.VectorType(element, LANES))
        return stored if array.dtype == types.float32 else builder.uitofp(stored, _FLOATS)

    return _VECTOR(array, index), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (address, element), value = _address(context, builder, signature, values), values[2]
        if array.dtype != types.float32:
            value = builder.fptoui(value, ir.VectorType(element, LANES))
        builder.store(value, address, align=1)

    return types.none(array, index, vector), generate


@inlined
def add(array: np.ndarray, index: tuple[int, ...], vector: Vector) -> None:
    store(array, index, load(array, index) + vector)


@inlined
def plus_times(sums: Four, x: Four, factor: Vector | float) -> Four:
    return (
        sums[0] + x[0] * factor,
        sums[1] + x[1] * factor,
        sums[2] + x[2] * factor,
        sums[3] + x[3] * factor,
    )
