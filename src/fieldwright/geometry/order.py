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

from fieldwright.ir.graph import DType, is_tracing
from fieldwright.ir.values import Scalar, cast, parameter

#: On a GPU the first site after the ghosts of a row lies at a multiple of this.
ROW_ALIGNMENT = 16
_DIVISOR_TYPES: tuple[DType, ...] = "i32", "u32", "i32"


def divisor_parameters(name: str, value: int) -> dict[str, int]:
    """A size, with the multiplier and the shift that divide by it.

    See Granlund and Montgomery, "Division by invariant integers using multiplication", PLDI 1994.
    """
    shift = 31 + (value - 1).bit_length()  # Exact for every dividend below 2^31.
    return {name: value, f"{name}_inverse": -(-(1 << shift) // value), f"{name}_shift": shift}


class Divisor:
    """A size that is a launch parameter. Dividing by it takes a multiplication and a shift."""

    def __init__(self, name: str, value: int, owner: Any = None) -> None:
        self._name, self._owner = name, owner
        self.set(value)

    def set(self, value: int) -> None:
        self.value: Scalar = value
        if is_tracing():
            named = zip(divisor_parameters(self._name, value).items(), _DIVISOR_TYPES, strict=True)
            self.value, self._multiplier, self._shift = (
                parameter(name, dtype, number, self._owner) for (name, number), dtype in named
            )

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


@dataclass(frozen=True)
class RowOrder:
    """A grid is stored row by row: one number of all the sites of a row, then the next number.

    A neighbour is then at a constant distance from a site, and a plane is one piece of memory.
    Rows start `pitch` sites apart. A spare one at each end catches lanes that overshoot.
    """

    shape: tuple[int, ...]
    pitch: int
    #: How many sites after a multiple of the alignment each row starts.
    lead: int = 0

    @staticmethod
    def of(shape: tuple[int, ...], lanes: int, ghosts: int) -> RowOrder:
        """On a CPU, rows of an odd number of vectors spread over all sets of the caches."""
        if lanes == 1:
            return RowOrder(
                shape, -(-shape[0] // ROW_ALIGNMENT) * ROW_ALIGNMENT, -ghosts % ROW_ALIGNMENT
            )
        return RowOrder(shape, (-(-shape[0] // lanes) | 1) * lanes)

    @property
    def padded(self) -> int:
        return self.pitch * (math.prod(self.shape[1:]) + 2)

    def number(self, coordinates: Sequence[Scalar], one_parity: bool = False) -> Scalar:
        return coordinates[0] + self.pitch * (1 + encode(coordinates[1:], self.shape[1:]))
