"""Lattices, and the parts of them that kernels run over and fields live on."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fieldwright.errors import FieldwrightError
from fieldwright.ir.graph import kernel_error
from fieldwright.ir.values import Scalar, cast
from fieldwright.layout.directions import Directions
from fieldwright.layout.site import Site, extent

MAX_DIMENSIONS = 8
#: Sites are numbered in 32 bits, with room for padding. Addresses have 64 bits.
MAX_SITES = 2**31 - 2**16


@dataclass(frozen=True, eq=False)
class Domain:
    """The sites of a lattice, of one parity or of a box, or the links that start from them."""

    shape: tuple[int, ...]
    parity: int | None = None
    #: The first corner and the extents of a box.
    _box: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    _has_links: bool = False

    @property
    def lattice(self) -> Lattice:
        return Lattice(self.shape)

    @property
    def volume(self) -> int:
        """The number of sites."""
        return math.prod(self._box[1] if self._box else self.shape) >> (self.parity is not None)

    @property
    def directions(self) -> Directions:
        return Directions(len(self.shape))

    @property
    def links(self) -> Domain:
        """Every direction at each site. A kernel over links starts with the arguments `x, mu`."""
        return replace(Domain(*self._identity()), _has_links=True)

    @property
    def sites(self) -> Domain:
        """The same sites, without their links."""
        return Domain(self.shape, self.parity, self._box)

    def _identity(self) -> tuple:  # type: ignore[type-arg]
        return self.shape, self.parity, self._box, self._has_links

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Domain) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        part = "" if self.parity is None else (".even", ".odd")[self.parity]
        if self._box:
            part = f".box({self._box[0]}, {tuple(map(operator.add, *self._box))})"
        return f"Lattice({self.shape}){part}{'.links' * self._has_links}"


class Lattice(Domain):
    """A periodic lattice with the given extents, x first. In one dimension, a list of events."""

    def __init__(self, shape: Sequence[int]) -> None:
        extents = tuple(map(operator.index, shape))
        if not 1 <= len(extents) <= MAX_DIMENSIONS or min(extents) < 1:
            raise FieldwrightError(
                f"a lattice has 1 to {MAX_DIMENSIONS} extents of at least 1, not {extents}"
            )
        if math.prod(extents) > MAX_SITES:
            raise FieldwrightError(f"a lattice has at most {MAX_SITES:,} sites; {extents} has more")
        super().__init__(extents)

    @property
    def even(self) -> Domain:
        """The sites whose coordinates have an even sum."""
        return self._half(0)

    @property
    def odd(self) -> Domain:
        return self._half(1)

    def _half(self, parity: int) -> Domain:
        if any(n % 2 for n in self.shape):
            raise FieldwrightError(f"even and odd sites need even extents, not {self.shape}")
        return Domain(self.shape, parity)

    def box(self, start: Sequence[int], stop: Sequence[int]) -> Domain:
        """The sites with start <= coordinates < stop."""
        corners = list(zip(start, stop, self.shape, strict=False))
        if not len(start) == len(stop) == len(self.shape) or not all(
            0 <= a < b <= n for a, b, n in corners
        ):
            raise FieldwrightError(f"the box from {start} to {stop} is not within {self.shape}")
        return Domain(self.shape, _box=(tuple(start), tuple(b - a for a, b, _ in corners)))

    def site(self, *coordinates: Scalar) -> Site:
        """In a kernel, the site at any coordinates, which wrap around. It can only be read."""
        if len(coordinates) != len(self.shape):
            raise kernel_error(f"a site of {self} has {len(self.shape)} coordinates")
        wrapped = (cast(c, "i32") % extent(self.shape, axis) for axis, c in enumerate(coordinates))
        return Site(self.shape, tuple(wrapped))


#: The domain of a kernel that runs once, or once for each batch member, and may write buffers.
ONCE = Lattice((1,))
