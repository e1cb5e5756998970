"""Taking composite values apart into scalars, so that loops and functions can carry them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from fieldwright.ir.graph import kernel_error
from fieldwright.ir.values import Scalar, Value


@dataclass(frozen=True)
class Packing:
    """How one kind of value maps to scalars. This base class is for real numbers, which are one.

    A value of another class names its packing in the attribute `_own_packing`.
    """

    @property
    def size(self) -> int:
        """The number of scalars."""
        return 1

    def split(self, value: Any) -> list[Scalar]:
        """The scalars of a value. One of a narrower kind is promoted, and any other refused."""
        if packing_of(value) is not ONE_SCALAR:
            raise kernel_error(f"expected a real number, got {type(value).__name__}")
        return [value]

    def assemble(self, parts: Sequence[Scalar]) -> Any:
        """The inverse of `split`."""
        return parts[0]

    def join(self, other: Any) -> Packing | None:
        """The smallest packing that holds both kinds, if this one knows of any."""
        return self if other in (self, ONE_SCALAR) else None

    def gradient(self, adjoints: Sequence[Scalar]) -> Any:
        """The value G for which Re tr(G^H dX) is the sum of adjoint times d(part)."""
        return self.assemble(adjoints)

    def adjoints(self, gradient: Any) -> list[Scalar]:
        """The inverse of `gradient`, which projects a matrix onto its structure."""
        return self.split(gradient)


@dataclass(frozen=True)
class _TuplePacking(Packing):
    items: tuple[Packing, ...]

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)

    def split(self, value: Any) -> list[Scalar]:
        return [part for item, x in zip(self.items, value, strict=True) for part in item.split(x)]

    def assemble(self, parts: Sequence[Scalar]) -> Any:
        rest = iter(parts)
        return tuple(item.assemble(list(islice(rest, item.size))) for item in self.items)

    def gradient(self, adjoints: Sequence[Scalar]) -> Any:
        rest = iter(adjoints)
        return tuple(item.gradient(list(islice(rest, item.size))) for item in self.items)

    def adjoints(self, gradient: Any) -> list[Scalar]:
        return [x for item, g in zip(self.items, gradient, strict=True) for x in item.adjoints(g)]

    def join(self, other: Any) -> Packing | None:
        if not isinstance(other, _TuplePacking) or len(other.items) != len(self.items):
            return None
        return _TuplePacking(tuple(map(join, self.items, other.items)))


ONE_SCALAR = Packing()


def packing_of(value: Any) -> Packing:
    """The packing of a number, vector or matrix, or of a tuple or list of them."""
    if isinstance(value, (Value, int, float, np.integer, np.floating, np.bool_, np.ndarray)):
        return ONE_SCALAR
    if isinstance(value, (tuple, list)):
        return _TuplePacking(tuple(map(packing_of, value)))
    if isinstance(value, (complex, np.complexfloating)):
        value = Value.as_complex(value.real, value.imag)
    if hasattr(value, "_own_packing"):
        return value._own_packing  # type: ignore[no-any-return]
    raise kernel_error(
        f"expected numbers, vectors, matrices or tuples of them, got {type(value).__name__}"
    )


def join(a: Packing, b: Packing) -> Packing:
    """The smallest packing that holds both kinds of value, which must have the same shape."""
    joined = a.join(b) or b.join(a)
    if joined is None:
        raise kernel_error("these values must have the same shape, but they do not")
    return joined
