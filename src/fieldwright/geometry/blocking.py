"""Blockings: a coarse lattice whose sites stand for blocks of a fine one."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fieldwright.errors import FieldwrightError
from fieldwright.files import shape_text
from fieldwright.geometry.domains import Domain, Grid, Lattice
from fieldwright.geometry.order import encode
from fieldwright.geometry.site import Position, Site
from fieldwright.geometry.split import edges
from fieldwright.ir.checks import declare_range, safe_index
from fieldwright.ir.control import sum_over
from fieldwright.ir.graph import kernel_error, wrapping
from fieldwright.ir.values import Scalar


@dataclass(frozen=True)
class Blocking:
    """Cuts a lattice into equal blocks, each of which is a site of a coarse lattice.

    Pass it to a kernel. One over the coarse lattice can then read the sites of its block, and one
    over the fine lattice the site of its block. A block lies on one rank, so no message is sent.

    Args:
        fine: The lattice to cut.
        block: The extents of a block, x first.

    Example:
        >>> @fw.kernel
        ... def block_spin(X, coarse, phi, blocking):
        ...     coarse[X] = blocking.sum(X, lambda x: phi[x]) / blocking.size
    """

    fine: Lattice
    block: Sequence[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "block", tuple(map(operator.index, self.block)))
        if not isinstance(self.fine, Lattice) or isinstance(self.fine, Grid):
            raise FieldwrightError(f"a blocking cuts a whole lattice, not {self.fine}")
        choices = self.possible_extents(self.fine)
        if len(self.block) != len(choices):
            raise FieldwrightError(f"a block of {self.fine} has {len(choices)} extents")
        pairs = zip(self.block, choices, strict=True)
        nearest = tuple(min(possible, key=lambda n: abs(n - b)) for b, possible in pairs)
        if nearest != self.block:
            split = f" on {shape_text(self.fine.ranks)} ranks" if max(self.fine.ranks) > 1 else ""
            raise FieldwrightError(
                f"blocks of {shape_text(self.block)} do not fill {shape_text(self.fine.shape)}"
                f"{split}; {shape_text(nearest)} would"
            )

    @staticmethod
    def possible_extents(lattice: Lattice) -> list[list[int]]:
        """List the extents that blocks can have, given how the lattice is split over ranks.

        Args:
            lattice: The lattice to cut.

        Returns:
            A rising list for each axis.
        """

        def fits(axis: int, b: int) -> bool:
            fine, parts = lattice.shape[axis], lattice.ranks[axis]
            return [b * edge for edge in edges(fine // b, parts, axis)] == edges(fine, parts, axis)

        return [
            [b for b in range(1, n + 1) if n % b == 0 and fits(axis, b)]
            for axis, n in enumerate(lattice.shape)
        ]

    @cached_property
    def coarse(self) -> Lattice:
        """The lattice of the blocks. It has the fine one's ranks and boundaries."""
        shape = list(map(operator.floordiv, self.fine.shape, self.block))
        return Lattice(shape, self.fine.ranks, boundaries=self.fine.boundaries)

    @property
    def size(self) -> int:
        """How many sites a block has."""
        return math.prod(self.block)

    @wrapping
    def site(self, X: Site, k: Scalar, among: Domain | None = None) -> Site:
        """In a kernel over the coarse lattice, name one of the sites of a block.

        Args:
            X: The kernel's site.
            k: The number of the site in the block. If `size` is even, even sites come first.
            among: `fine.even` or `fine.odd` to count only those sites, of which a block has
                `size // 2`. Fields on that parity can then be read.

        Returns:
            A site of the fine lattice.
        """
        here, parity = self._position(X, self.coarse), (among or self.fine).parity
        if parity is not None and self.size % 2:
            raise kernel_error(
                f"blocks of {shape_text(self.block)} differ in how many sites are even"
            )
        k = safe_index(k, self._count(among), "a block's sites", from_end=False)
        offsets = []
        for extent in self._digits:
            k, offset = divmod(k, extent)
            offsets.append(offset)
        if self.size % 2 == 0:
            wanted, axis = k if parity is None else parity, self._paired_axis
            offsets[axis] *= 2
            corner = sum(c for c, b in zip(here.parities, self.block, strict=True) if b % 2)
            offsets[axis] += (wanted + corner + sum(offsets)) & 1

        def refined(coordinates: Sequence[Scalar]) -> tuple[Scalar, ...]:
            triples = zip(coordinates, self.block, offsets, strict=True)
            return tuple(c * b + offset for c, b, offset in triples)

        corner = tuple(map(operator.mul, here.corner, self.block))
        there = Position(
            self.fine._split, corner, refined(here.local), here.cuts, refined(here.place), parity
        )
        return _site_at(self.fine, there)

    def sum(self, X: Site, term: Callable[[Site], Any], among: Domain | None = None) -> Any:
        """In a kernel over the coarse lattice, add up a term for each site of the block.

        Args:
            X: The kernel's site.
            term: Gives a number, vector or matrix for a site of the fine lattice.
            among: `fine.even` or `fine.odd` to take only those sites.

        Returns:
            The sum.
        """
        return sum_over(self._count(among), lambda k: term(self.site(X, k, among)))

    @wrapping
    def block_of(self, x: Site) -> Site:
        """In a kernel over the fine lattice, name the site of the coarse one that holds it.

        Args:
            x: The kernel's site.

        Returns:
            A site of the coarse lattice.
        """
        here = self._position(x, self.fine)
        corner, local, place = (
            tuple(map(operator.floordiv, coordinates, self.block))
            for coordinates in (here.corner, here.local, here.place)
        )
        return _site_at(self.coarse, Position(self.coarse._split, corner, local, here.cuts, place))

    @wrapping
    def number(self, x: Site) -> Scalar:
        """In a kernel over the fine lattice, give the k for which `site(block_of(x), k)` is x.

        Args:
            x: The kernel's site.

        Returns:
            Its number in its block.
        """
        here = self._position(x, self.fine)
        digits = list(map(operator.mod, here.place, self.block))
        if self.size % 2:
            return declare_range(encode(digits, self.block), 0, self.size)
        digits[self._paired_axis] //= 2
        parity = sum(here.parities) & 1 if here.parity is None else here.parity
        number = encode([*digits, parity], [*self._digits, 2])
        return declare_range(number, 0, self.size // 2 if here.parity == 0 else self.size)

    def _count(self, among: Domain | None) -> int:
        return self.size if (among or self.fine).parity is None else self.size // 2

    @property
    def _paired_axis(self) -> int:
        """The axis along which the sites of a block pair up, an even with an odd one."""
        return next(axis for axis, extent in enumerate(self.block) if extent % 2 == 0)

    @property
    def _digits(self) -> list[int]:
        """How many sites of one parity, or else how many sites, a block has along each axis."""
        digits = list(self.block)
        if self.size % 2 == 0:
            digits[self._paired_axis] //= 2
        return digits

    def _position(self, site: Site, lattice: Lattice) -> Position:
        """That of a site of one of the two lattices, in sub-lattices that hold whole blocks."""
        position = site._position
        if position is None or site._steps or position.split is not lattice._split:
            raise kernel_error(f"this needs the own site of a kernel over {lattice}")
        triples = zip(self.coarse._split.extents, self.block, position.cuts, strict=True)
        if any(cut > 1 and (n % cut or n // cut * b % 2) for n, b, cut in triples):
            return position._replace(cuts=(1,) * len(self.block), place=position.local)
        return position


def _site_at(lattice: Lattice, position: Position) -> Site:
    origin = tuple(map(operator.add, position.corner, position.local))
    return Site(lattice.shape, origin, _open_axes=lattice._open_axes, _position=position)
