"""Real functions that work alike on traced values and on ordinary numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fieldwright.ir.graph import FLOATS, DType, current_graph, kernel_error
from fieldwright.ir.values import Scalar, Value, cast, emit, math_function, select

_NAMES = "sqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh floor atan2 pow"
#: The `math` operations, which have the same names in C and in NumPy.
MATH: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in _NAMES.split()}


def _apply(name: str, *arguments: Scalar) -> Scalar:
    if any(hasattr(x, "_own_packing") for x in arguments):
        raise kernel_error(f"fw.{name} takes real numbers")
    is_traced = any(isinstance(x, Value) for x in arguments)
    return math_function(name, *arguments) if is_traced else MATH[name](*arguments)


def _unary(name: str, meaning: str) -> Callable[[Scalar], Scalar]:
    def function(x: Scalar) -> Scalar:
        return _apply(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{meaning}, for a real `x` that is traced, ordinary or a NumPy array."
    return function


sqrt, floor = _unary("sqrt", "The square root"), _unary("floor", "The largest whole float up to x")
exp, expm1 = _unary("exp", "The exponential"), _unary("expm1", "An accurate exp(x) - 1")
log, log1p = _unary("log", "The natural logarithm"), _unary("log1p", "An accurate log(1 + x)")
sin, asin = _unary("sin", "The sine"), _unary("asin", "The inverse sine")
cos, acos = _unary("cos", "The cosine"), _unary("acos", "The inverse cosine")
tan, atan = _unary("tan", "The tangent"), _unary("atan", "The inverse tangent")
sinh, cosh = _unary("sinh", "The hyperbolic sine"), _unary("cosh", "The hyperbolic cosine")
tanh = _unary("tanh", "The hyperbolic tangent")


def atan2(y: Scalar, x: Scalar) -> Scalar:
    """The angle of the point (`x`, `y`) from the positive x axis, between -pi and pi."""
    return _apply("atan2", y, x)


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """The smaller of the real numbers `a` and `b`, or NaN if either is NaN."""
    return select((a < b) | _is_nan(a), a, b)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    """The larger of the real numbers `a` and `b`, or NaN if either is NaN."""
    return select((a > b) | _is_nan(a), a, b)


def _is_nan(x: Scalar) -> Scalar:
    return False if isinstance(x, Value) and x.dtype not in FLOATS else x != x


def integer(x: Scalar) -> Scalar:
    """Round a real number towards zero, as Python's `int` does.

    Args:
        x: A traced or ordinary number.

    Returns:
        An integer, which can serve as an index.

    Raises:
        KernelError: If `x` is NaN or beyond 64 bits, and the result is used.
    """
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
