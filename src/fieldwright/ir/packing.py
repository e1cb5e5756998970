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
    """How one kind of value maps to `size` scalars. A composite value names its own `packing`."""

    @property
    def size(self) -> int: ...

    def split(self, value: Any) -> list[Scalar]: ...

    def assemble(self, parts: Sequence[Scalar]) -> Any: ...

    def join(self, other: Any) -> Packing | None:
        """The smallest packing that holds both kinds, if there is one."""

    def gradient(self, slopes: Sequence[Scalar]) -> Any:
        """The value G for which Re tr(G^H dX) is the sum of slope times d(part)."""

    def slopes(self, gradient: Any) -> list[Scalar]:
        """The inverse of `gradient`. It projects a matrix onto the structure."""


@dataclass(frozen=True)
class _One:
    size = 1

    def split(self, value: Any) -> list[Scalar]:
        if packing_of(value) != self:
            raise kernel_error(f"expected a real number, got {type(value).__name__}")
        return [value]

    def assemble(self, parts: Sequence[Scalar]) -> Any:
        return parts[0]

    def join(self, other: Any) -> Packing | None:
        return self if other == self else None

    gradient, slopes = assemble, split


@dataclass(frozen=True)
class _Several:
    items: tuple[Packing, ...]

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)

    def split(self, value: Any) -> list[Scalar]:
        return [part for item, x in zip(self.items, value, strict=True) for part in item.split(x)]

    def assemble(self, parts: Sequence[Scalar]) -> Any:
        return tuple(item.assemble(own) for item, own in self._shares(parts))

    def gradient(self, slopes: Sequence[Scalar]) -> Any:
        return tuple(item.gradient(own) for item, own in self._shares(slopes))

    def slopes(self, gradient: Any) -> list[Scalar]:
        return [x for item, g in zip(self.items, gradient, strict=True) for x in item.slopes(g)]

    def _shares(self, parts: Sequence[Scalar]) -> list[tuple[Packing, list[Scalar]]]:
        remaining = iter(parts)
        return [(item, list(islice(remaining, item.size))) for item in self.items]

    def join(self, other: Any) -> Packing | None:
        if not isinstance(other, _Several) or len(other.items) != len(self.items):
            return None
        return _Several(tuple(map(join, self.items, other.items)))


ONE_SCALAR = _One()


def packing_of(value: Any) -> Packing:
    if isinstance(value, Value | int | float | np.integer | np.floating | np.bool_ | np.ndarray):
        return ONE_SCALAR
    if isinstance(value, tuple | list):
        return _Several(tuple(map(packing_of, value)))
    if isinstance(value, complex | np.complexfloating):
        value = Value.as_complex(value.real, value.imag)
    if hasattr(value, "packing"):
        return value.packing  # type: ignore[no-any-return]
    raise kernel_error(
        f"expected numbers, vectors, matrices or tuples of them, got {type(value).__name__}"
    )


def join(a: Packing, b: Packing) -> Packing:
    joined = a.join(b) or b.join(a)
    if joined is None:
        raise kernel_error("these values must have the same shape, but they do not")
    return joined
