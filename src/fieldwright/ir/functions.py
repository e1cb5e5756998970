"""Real functions that work alike on traced values and on ordinary numbers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fieldwright.ir.graph import FLOATS, DType, current_graph, kernel_error
from fieldwright.ir.values import Scalar, Value, cast, common_type, emit, float_type, select

#: The `math` operations, by their names in C, and what each one means.
MATH: dict[str, Callable[..., Any]] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "floor": np.floor,
    "atan2": np.arctan2,
    "pow": np.power,
}


def _math(name: str) -> Callable[..., Scalar]:
    def apply(*arguments: Scalar) -> Scalar:
        if any(hasattr(x, "packing") for x in arguments):
            raise kernel_error(f"fw.{name} takes real numbers")
        if not any(isinstance(x, Value) for x in arguments):
            return MATH[name](*arguments)
        dtype = float_type(common_type(arguments[0], arguments[-1]))
        return emit("math", dtype, tuple(cast(x, dtype) for x in arguments), name)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"The real function `{name}`, of traced values or ordinary numbers."
    return apply


sqrt, exp, expm1, log, log1p = map(_math, ("sqrt", "exp", "expm1", "log", "log1p"))
sin, cos, tan, asin, acos, atan = map(_math, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, floor, atan2 = map(_math, ("sinh", "cosh", "tanh", "floor", "atan2"))


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """The smaller number, or NaN if either is NaN."""
    return select((a < b) | _is_nan(a), a, b)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    """The larger number, or NaN if either is NaN."""
    return select((a > b) | _is_nan(a), a, b)


def _is_nan(x: Scalar) -> Scalar:
    return False if isinstance(x, Value) and x.dtype not in FLOATS else x != x


def integer(x: Scalar) -> Scalar:
    """`x` rounded towards zero, as Python's `int` does."""
    if not isinstance(x, Value):
        return int(x)
    if x.dtype in FLOATS and (exact := current_graph().integers):
        return exact.truncated(x)
    return x if x.dtype == "i64" else cast(x, "i32")


def widen(x: Scalar) -> Scalar:
    """An integer in 64 bits, for products that may pass 2^31."""
    return cast(x, "i64") if isinstance(x, Value) else x


def reinterpret(x: Value, dtype: DType) -> Value:
    """The same bits as another type of the same size."""
    return emit("bitcast", dtype, (x,))


#: The operations of the graph that are plain Python operators, on numbers or arrays.
ELEMENTARY: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
}
