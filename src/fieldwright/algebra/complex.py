"""Complex numbers as pairs of real scalars."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fieldwright.ir.functions import sqrt
from fieldwright.ir.graph import kernel_error, primitive
from fieldwright.ir.packing import Packing
from fieldwright.ir.values import Scalar, Value, integer_power, refuse_assignment


class _ComplexPacking(Packing):
    size = 2

    def split(self, value: Any) -> list[Scalar]:
        if not is_number(value):
            raise kernel_error(f"expected a complex number, got {type(value).__name__}")
        return [value.real, value.imag]

    def assemble(self, parts: Sequence[Scalar]) -> Complex:
        return Complex(*parts)


COMPLEX_PACKING = _ComplexPacking()


class Complex:
    """A complex number whose parts may be traced, ordinary or NumPy arrays.

    It has Python's arithmetic, with constant integer powers, and mixes with real scalars and with
    Python's complex numbers. In a formula, `a + 1j * b` makes one too.

    Args:
        real: The real part.
        imag: The imaginary part.

    Attributes:
        real: The real part, which cannot be assigned to.
        imag: The imaginary part, which cannot be assigned to.
    """

    __slots__ = ("_imag", "_real")
    __array_ufunc__ = None  # NumPy scalars defer to our operators.
    _own_packing = COMPLEX_PACKING

    def __init__(self, real: Scalar, imag: Scalar = 0.0) -> None:
        self._real, self._imag = real, imag

    real: Scalar = property(operator.attrgetter("_real"), refuse_assignment)
    imag: Scalar = property(operator.attrgetter("_imag"), refuse_assignment)

    def conjugate(self) -> Complex:
        """The complex conjugate."""
        return Complex(self.real, -self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __add__(self, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        return dot([self], [other]) if is_number(other) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        if is_complex(other):
            return self * other.conjugate() / norm2(other)
        return Complex(self.real / other, self.imag / other)

    def __rtruediv__(self, other: Any) -> Any:
        return other * self.conjugate() / norm2(self)

    def __pow__(self, exponent: int) -> Any:
        if not isinstance(exponent, int):
            raise kernel_error("a complex number takes only constant integer powers")
        return integer_power(self, exponent)

    def __abs__(self) -> Scalar:
        return sqrt(norm2(self))

    def __eq__(self, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        return (self.real == other.real) & (self.imag == other.imag)

    def __ne__(self, other: Any) -> Any:
        return (self == other) ^ True

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __complex__(self) -> complex:
        return complex(self.real, self.imag)

    def __repr__(self) -> str:
        return f"Complex({self.real!r}, {self.imag!r})"


Value.as_complex = Complex


def is_number(x: Any) -> bool:
    """Whether `x` is one real or complex number, traced or not."""
    return isinstance(x, (Complex, Value, int, float, complex, np.number))


def is_complex(x: Any) -> bool:
    """Whether `x` is a number of a complex type, whatever its imaginary part is."""
    return isinstance(x, (Complex, complex, np.complexfloating))


def is_exact_zero(x: Any) -> bool:
    """Whether `x` is a zero that is known while tracing, and so costs nothing."""
    return isinstance(x, (int, float)) and x == 0


@primitive
def dot(left: Iterable[Any], right: Iterable[Any]) -> Any:
    """The sum of products, term by real term, so that it compiles to chains of multiply-adds."""
    real: Scalar = 0
    imag: Scalar = 0
    any_complex = False
    for a, b in zip(left, right, strict=True):
        any_complex = any_complex or is_complex(a) or is_complex(b)
        real = real + a.real * b.real - a.imag * b.imag
        imag = imag + a.real * b.imag + a.imag * b.real
    return Complex(real, imag) if any_complex else real


def norm2(x: Any) -> Scalar:
    """The squared norm of a number, vector or matrix.

    Args:
        x: A real or complex number, a `Vector` or a `Matrix`.

    Returns:
        The sum of |entry|^2, which is tr(X^H X) for a matrix.
    """
    return x.real * x.real + x.imag * x.imag if is_number(x) else x.inner(x).real
