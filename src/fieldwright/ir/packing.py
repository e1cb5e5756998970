"""Taking composite values apart into scalars, so that loops and functions can carry them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np

from fieldwright.ir.graph import kernel_error
from fieldwright.ir.values import Scalar, Value


class Packing(Protocol):
    """How one kind of value maps to `size` scalars. A composite value has its `_own_packing`."""

    @property
    def size(self) -> int: ...

    def split(self, value: Any) -> list[Scalar]: ...

    def assemble(self, parts: Sequence[Scalar]) -> Any: ...

    def join(self, other: Any) -> Packing | None:
        """The smallest packing that holds both kinds, if there is one."""

    def gradient(self, adjoints: Sequence[Scalar]) -> Any:
        """The value G for which Re tr(G^H dX) is the sum of adjoint times d(part)."""

    def adjoints(self, gradient: Any) -> list[Scalar]:
        """The inverse of `gradient`, which projects a matrix onto its structure."""


@dataclass(frozen=True)
class _ScalarPacking:
    size = 1

    def split(self, value: Any) -> list[Scalar]:
        if packing_of(value) is not ONE_SCALAR:
            raise kernel_error(f"expected a real number, got {type(value).__name__}")
        return [value]

    def assemble(self, parts: Sequence[Scalar]) -> Any:
        return parts[0]

    def join(self, other: Any) -> Packing | None:
        return self if other == self else None

    gradient, adjoints = assemble, split


@dataclass(frozen=True)
class _TuplePacking:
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


ONE_SCALAR = _ScalarPacking()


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
