"""Lattices, and the parts of them that kernels run over and fields live on."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.directions import Directions
from fieldwright.geometry.site import Site, extent
from fieldwright.geometry.split import Split, advice, grid_for, split_of
from fieldwright.geometry.window import Window
from fieldwright.ir.checks import narrowed
from fieldwright.ir.graph import kernel_error, wrapping
from fieldwright.ir.values import Scalar, cast, dtype_of

MAX_DIMENSIONS = 8
#: Sites are numbered in 32 bits, with room for padding. Addresses have 64 bits.
MAX_SITES = 2**31 - 2**16


@dataclass(frozen=True, eq=False)
class Domain:
    """The sites of a lattice, of one parity or of a box, or the links that start from them."""

    shape: tuple[int, ...]
    parity: int | None = None
    _box: Window | None = None
    _has_links: bool = False
    #: Over how many ranks each axis is split.
    ranks: tuple[int, ...] = ()
    _times: int = 0
    _has_edges: bool = False

    @property
    def lattice(self) -> Lattice:
        return (Grid if self._has_edges else Lattice)(self.shape, self.ranks)

    @property
    def volume(self) -> int:
        """The number of sites."""
        return math.prod(self._box[1] if self._box else self.shape) >> (self.parity is not None)

    @property
    def _split(self) -> Split:
        """The part that this rank stores, which for a grid is all."""
        return split_of(self.shape, (1,) * len(self.shape) if self._has_edges else self.ranks)

    @property
    def _slabs(self) -> list[range]:
        """The planes that each rank computes, if this is a grid that is split."""
        if not self._has_edges or (count := self.ranks[-1]) == 1:
            return []
        planes = self.shape[-1]
        return [range(planes * k // count, planes * (k + 1) // count) for k in range(count)]

    @property
    def _sites_per_rank(self) -> int:
        return -(-self.volume // math.prod(self.ranks))

    @property
    def directions(self) -> Directions:
        return Directions(len(self.shape))

    @property
    def links(self) -> Domain:
        """Every direction at each site. A kernel over links starts with the arguments `x, mu`."""
        return replace(self.sites, _has_links=True)

    def times(self, count: int) -> Domain:
        """Each site `count` times. A kernel over it starts with `x, k`, and writes `f[k, x]`."""
        if operator.index(count) < 1:
            raise FieldwrightError(f"a site is taken at least once, not {count} times")
        return replace(self.sites, _times=int(count))

    @property
    def _points_per_site(self) -> int:
        """0 if the formula has no second argument."""
        return len(self.shape) if self._has_links else self._times

    @property
    def sites(self) -> Domain:
        """The same sites, without their links."""
        return Domain(self.shape, self.parity, self._box, False, self.ranks, 0, self._has_edges)

    def _identity(self) -> tuple:  # type: ignore[type-arg]
        rest = self._has_links, self.ranks, self._times, self._has_edges
        return self.shape, self.parity, self._box, *rest

    def _signature(self) -> Hashable:
        """What tracing depends on, which on a lattice is not where a box lies."""
        if self._has_edges:
            return self._identity()
        return self.shape, self.parity, self._box and self._box[1], *self._identity()[3:]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Domain) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        part = "" if self.parity is None else (".even", ".odd")[self.parity]
        if self._box:
            part = f".box({self._box[0]}, {tuple(map(operator.add, *self._box))})"
        part += f".times({self._times})" if self._times else ".links" * self._has_links
        return f"{'Grid' if self._has_edges else 'Lattice'}({self.shape}){part}"


class Lattice(Domain):
    """A periodic lattice with the given extents, x first. In one dimension, a list of events.

    In an MPI job it is split over a grid of `ranks`, by default the best. With `ranks=1` each rank
    has a whole lattice of its own.
    """

    def __init__(self, shape: Sequence[int], ranks: Sequence[int] | int | None = None) -> None:
        extents = tuple(map(operator.index, shape))
        if not 1 <= len(extents) <= MAX_DIMENSIONS or min(extents) < 1:
            raise FieldwrightError(
                f"a lattice has 1 to {MAX_DIMENSIONS} extents of at least 1, not {extents}"
            )
        if math.prod(extents) > MAX_SITES:
            raise FieldwrightError(f"a lattice has at most {MAX_SITES:,} sites; {extents} has more")
        super().__init__(extents, ranks=grid_for(extents, ranks))

    def pieces(self, most: int) -> Iterator[tuple[int, int]]:
        """The sites that this rank holds, numbered with x fastest, in ranges of at most `most`."""
        for start, stop in split_of(self.shape, self.ranks).runs():
            yield from ((first, min(first + most, stop)) for first in range(start, stop, most))

    @property
    def even(self) -> Domain:
        """The sites whose coordinates have an even sum."""
        return self._half(0)

    @property
    def odd(self) -> Domain:
        return self._half(1)

    def _half(self, parity: int) -> Domain:
        if self._has_edges:
            raise FieldwrightError("even and odd sites are for a lattice, and not for a grid")
        if any(n % 2 for n in self.shape):
            raise FieldwrightError(f"even and odd sites need even extents, not {self.shape}")
        if self._split.thinnest[0] == 1:
            raise FieldwrightError(
                "even and odd sites need blocks at least two sites long in x; "
                + advice(self.shape, (2,))
            )
        return Domain(self.shape, parity, ranks=self.ranks)

    def box(self, start: Sequence[int], stop: Sequence[int]) -> Domain:
        """The sites with start <= coordinates < stop."""
        start, stop = (tuple(map(operator.index, corner)) for corner in (start, stop))
        corners = list(zip(start, stop, self.shape, strict=False))
        if not len(start) == len(stop) == len(self.shape) or not all(
            0 <= a < b <= n for a, b, n in corners
        ):
            raise FieldwrightError(f"the box from {start} to {stop} is not within {self.shape}")
        box = Window(tuple(start), tuple(b - a for a, b, _ in corners))
        return Domain(self.shape, _box=box, ranks=self.ranks, _has_edges=self._has_edges)

    @wrapping
    def site(self, *coordinates: Scalar) -> Site:
        """In a kernel, the site at any coordinates, to be read. On a lattice they wrap around."""
        if len(coordinates) != len(self.shape):
            raise kernel_error(f"a site of {self} has {len(self.shape)} coordinates")
        if self._has_edges:
            place = tuple(narrowed(c, "a coordinate") for c in coordinates)
            return Site(self.shape, place, _has_edges=True)
        wrapped = []
        for axis, c in enumerate(coordinates):
            c = cast(c, "i64") if dtype_of(c) == "i64" else narrowed(c, "a coordinate")
            wrapped.append(cast(c % extent(self.shape, axis), "i32"))
        return Site(self.shape, tuple(wrapped))


class Grid(Lattice):
    """A lattice of up to three dimensions that ends at its edges, for wide stencils.

    It is an error to use a value read beyond an edge. In an MPI job each rank computes a slab of
    the planes along the last axis, or with `ranks=1` all of them.
    """

    def __init__(self, shape: Sequence[int], ranks: Sequence[int] | int | None = None) -> None:
        if not 1 <= len(shape) <= 3:
            raise FieldwrightError(f"a grid has 1 to 3 extents, not {tuple(shape)}")
        thick_enough = len(shape) > 1 and shape[-1] >= world.size
        slabs = (*[1] * (len(shape) - 1), world.size if thick_enough else 1)
        super().__init__(shape, slabs if ranks is None else ranks)
        if max(self.ranks) > 1 and self.ranks != slabs:
            raise FieldwrightError(f"a grid is split along its last axis, and not as {self.ranks}")
        object.__setattr__(self, "_has_edges", True)


#: The domain of a kernel that runs once, or once for each batch member, and may write buffers.
ONCE = Lattice((1,), ranks=1)
