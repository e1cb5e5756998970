"""The order in which sites are numbered in memory.

On a SIMD machine the lattice is cut into one sub-lattice for each lane, and the same place in all
of them is stored together. The neighbours of such a vector of sites are again a vector, with its
lanes rotated where it leaves the sub-lattice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from fieldwright.ir.graph import is_tracing
from fieldwright.ir.values import Scalar, cast, parameter


def _inverse(divisor: int) -> tuple[int, int]:
    shift = 31 + (divisor - 1).bit_length()  # Exact for every dividend below 2^31.
    return -(-(1 << shift) // divisor), shift


class Divisor:
    """A size that is a launch parameter. Dividing by it takes a multiplication and a shift."""

    def __init__(self, name: str, value: int, owner: Any = None) -> None:
        self._name, self._owner = name, owner
        self.set(value)

    def set(self, value: int) -> None:
        self.value: Scalar = value
        if is_tracing():
            name, owner, (multiplier, shift) = self._name, self._owner, _inverse(value)
            self.value = parameter(name, "i32", value, owner)
            self._multiplier = parameter(f"{name}_inverse", "u32", multiplier, owner)
            self._shift = parameter(f"{name}_shift", "i32", shift, owner)

    def values(self, value: int) -> dict[Any, int]:
        """Its parameters, for a launch in which it is another size."""
        nodes = self.value, self._multiplier, self._shift
        return dict(zip(nodes, (value, *_inverse(value)), strict=True))

    def divmod(self, n: Scalar) -> Any:
        if isinstance(self.value, int):
            return divmod(n, self.value)
        product = cast(cast(n, "u32"), "i64") * self._multiplier
        quotient = cast(product >> self._shift, "i32")
        return quotient, n - quotient * self.value


def decode(number: Scalar, sizes: Sequence[Divisor]) -> list[Scalar]:
    """The digits of a number in a mixed base, fastest first."""
    digits = []
    for size in sizes[:-1]:
        number, digit = size.divmod(number)
        digits.append(digit)
    return [*digits, number]


def encode(digits: Sequence[Scalar], sizes: Sequence[Scalar]) -> Scalar:
    number = 0
    for digit, size in zip(reversed(digits), reversed(sizes), strict=True):
        number = number * size + digit
    return number


@dataclass(frozen=True)
class SiteOrder:
    """Lanes run fastest, then x, y, ... within a sub-lattice. Axis d is cut in `cuts[d]`."""

    shape: tuple[int, ...]
    cuts: tuple[int, ...]

    @property
    def lanes(self) -> int:
        return math.prod(self.cuts)

    @property
    def lane_strides(self) -> list[int]:
        return [math.prod(self.cuts[:axis]) for axis in range(len(self.cuts))]

    def sub_extents(self) -> list[Divisor]:
        pairs = enumerate(zip(self.shape, self.cuts, strict=True))
        return [Divisor(f"sub_extent{axis}", n // cut, self) for axis, (n, cut) in pairs]

    def place_and_lane(self, coordinates: Sequence[Scalar]) -> tuple[list[Scalar], Scalar]:
        """A site's coordinates within its sub-lattice, and which sub-lattice that is."""
        triples = zip(coordinates, self.sub_extents(), self.cuts, strict=True)
        pairs = [size.divmod(c) if cut > 1 else (0, c) for c, size, cut in triples]
        return [place for _, place in pairs], encode([piece for piece, _ in pairs], self.cuts)

    def first(self, place: Sequence[Scalar], one_parity: bool) -> Scalar:
        """The number of the first lane at a place of the sub-lattice."""
        within = encode(place, [size.value for size in self.sub_extents()])
        return (within >> int(one_parity)) * self.lanes

    def number(self, coordinates: Sequence[Scalar], one_parity: bool) -> Scalar:
        """Where a site is stored, in a field on the whole block or on one parity."""
        place, lane = self.place_and_lane(coordinates)
        return self.first(place, one_parity) + lane


@cache
def site_order(
    shape: tuple[int, ...], lanes: int, one_parity: bool, spared: tuple[int, ...] = ()
) -> SiteOrder:
    """Cut the longest axes, and the `spared` ones last. If that fails, keep the plain order."""
    # Sub-lattices with even extents give all lanes the same parity, so they are tried first.
    for multiple in (4,) if one_parity else (4, 2):
        cuts = [1] * len(shape)
        while math.prod(cuts) < lanes and len(shape) > 1:
            extents = [n // cut for n, cut in zip(shape, cuts, strict=True)]
            possible = [axis for axis, n in enumerate(extents) if n % multiple == 0]
            if not possible:
                break
            cuts[max(possible, key=lambda axis: (axis not in spared, extents[axis]))] *= 2
        if math.prod(cuts) == lanes:
            return SiteOrder(shape, tuple(cuts))
    return SiteOrder(shape, (1,) * len(shape))
