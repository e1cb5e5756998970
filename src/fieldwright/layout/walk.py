"""How a launch covers its domain, and where the neighbours of its sites are stored.

A launch is a number of tasks. Each task is `width` sites, one in each lane of a SIMD vector or a
warp, with one direction and one batch member. Tasks at the same sites are adjacent, so they share
their loads through the cache.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fieldwright.errors import FieldwrightError
from fieldwright.ir.control import pick
from fieldwright.ir.graph import LANE, TASK, current_graph, kernel_error
from fieldwright.ir.values import Scalar, emit, parameter, select
from fieldwright.layout.directions import Direction
from fieldwright.layout.lattice import MAX_SITES, Domain
from fieldwright.layout.order import Divisor, SiteOrder, decode, encode, site_order
from fieldwright.layout.schedule import Schedule, in_tiles
from fieldwright.layout.site import Site, wrap


@dataclass(frozen=True, eq=False)
class SiteNumbers:
    """The numbers of the sites in the lanes of a task."""

    each: Scalar
    #: If they are one stored vector: its first site, and (flag, lanes) if it may be rotated.
    first: Scalar | None = None
    turn: tuple[Any, ...] = ()


class Walk:
    """The index arithmetic of one kernel, recorded in the graph being traced."""

    def __init__(
        self, domain: Domain, width: int, simd: bool, batch: Mapping[str, int], schedule: Schedule
    ) -> None:
        self.domain, self.width, self.batch = domain, width, batch
        self._simd = simd
        #: How many members of each axis a task takes, and the leaf that tells them apart.
        self._copies = {axis: 1 if k else schedule.members for k, axis in enumerate(batch)}
        self.copy = emit("copy", "i32", depends=TASK)
        self._one_parity = domain.parity is not None
        lanes = width if simd and not domain._box else 1
        self._order = site_order(domain.shape, lanes, self._one_parity)
        self._extents = self._order.sub_extents()
        self._lane = emit("lane", "i32", depends=LANE)
        self._vector = emit("task", "i32", depends=TASK)

        self.direction: Direction | None = None
        if domain._has_links:
            ndim = len(domain.shape)
            split = divmod if ndim == 4 else lambda n, d: Divisor("directions", d).divmod(n)
            self._vector, index = split(self._vector, ndim)
            self.direction = Direction(index, ndim)
        # An axis has one member until the formula turns out to depend on it.
        self.used_batch: dict[str, int] = {}
        self._axes = {axis: Divisor(f"batch_{axis}", 1) for axis in batch}
        self._members = {}
        for axis, size in self._axes.items():
            self._vector, group = size.divmod(self._vector)
            copies = self._copies[axis]
            self._members[axis] = group if copies == 1 else group * copies + self.copy

        if not domain._box:
            extents = [n // cut for n, cut in zip(domain.shape, self._order.cuts, strict=True)]
            sites = width // self._order.lanes << self._one_parity
            self._vector = in_tiles(self._vector, extents, sites, schedule.tile)
        self._place, self._number = self._locate()
        pieces = zip(self._order.lane_strides, self._order.cuts, strict=True)
        origin = [
            place + (self._lane // stride % cut) * extent.value
            for place, extent, (stride, cut) in zip(self._place, self._extents, pieces, strict=True)
        ]
        self.site = Site(domain.shape, tuple(origin), self.member)

    def _locate(self) -> tuple[list[Scalar], Scalar]:
        """The coordinates within the sub-lattice, and their number in lexicographic order."""
        domain, number = self.domain, self._vector
        if self._order.lanes == 1:
            number = number * self.width + self._lane
            if domain.volume % self.width:
                # Lanes past the end repeat the last site and store nothing.
                volume = parameter("sites", "i32", domain.volume)
                current_graph().active = number < volume
                number = select(number < volume, number, volume - 1)
        if domain._box:
            corner, sizes = domain._box
            place = decode(number, [Divisor(f"box_extent{d}", n) for d, n in enumerate(sizes)])
            place = [c + parameter(f"box_start{d}", "i32", corner[d]) for d, c in enumerate(place)]
            return place, encode(place, [extent.value for extent in self._extents])
        if not self._one_parity:
            return decode(number, self._extents), number
        place = decode(2 * number, self._extents)
        second = (sum(place) + parameter("parity", "i32", domain.parity)) & 1
        return [place[0] + second, *place[1:]], 2 * number + second

    def member(self, axis: str) -> Scalar:
        if axis not in self.batch:
            raise kernel_error(f"no argument of this kernel has a batch axis named {axis!r}")
        self.used_batch[axis] = self.batch[axis]
        self._axes[axis].set(self.batch[axis] // self._copies[axis])
        return self._members[axis]

    def tasks_sharing(self, axes: Mapping[str, int]) -> int:
        """How many consecutive tasks read the same numbers of a field with these batch axes."""
        if axes or self.direction is not None:
            return 1
        return math.prod(self.batch.values()) // math.prod(self._copies.values())

    @property
    def repeats(self) -> int:
        """How many times the formula runs at each site."""
        directions = len(self.domain.shape) if self.domain._has_links else 1
        return directions * math.prod(self.used_batch.values())

    @property
    def tasks(self) -> int:
        tasks = (
            -(-self.domain.volume // self.width) * self.repeats // math.prod(self._copies.values())
        )
        if tasks > MAX_SITES:
            raise FieldwrightError(f"one launch has at most {MAX_SITES:,} vectors of sites")
        return tasks

    def numbers(self, site: Site, order: SiteOrder, one_parity: bool) -> SiteNumbers:
        """Where a field with the given order keeps `site`."""
        if order != self._order or site._own_member is None:
            return SiteNumbers(order.number(site.coordinates, one_parity))
        number, turn = self._neighbour(site)
        number >>= int(one_parity)
        if order.lanes > 1:
            lanes = self._rotated_lanes(turn)
            first = number * self.width
            return SiteNumbers(first + lanes, first, (turn, lanes) if site._steps else ())
        if self._simd and site._is_own and one_parity == self._one_parity and not self.domain._box:
            return SiteNumbers(number, self._vector * self.width)
        return SiteNumbers(number)

    def _neighbour(self, site: Site) -> tuple[Scalar, Scalar]:
        """Its number within the sub-lattice, and how far each axis's bits of the lane rotate."""
        extents = [extent.value for extent in self._extents]
        strides = [math.prod(extents[:axis]) for axis in range(len(extents))]
        lane_strides = self._order.lane_strides
        lane_bits = [s * (cut - 1) for s, cut in zip(lane_strides, self._order.cuts, strict=True)]
        number, turn = self._number, 0
        for axis, distance, bounds in site._separate_steps():
            here = pick(axis, self._place)
            there, laps = wrap(here + distance, pick(axis, extents), bounds)
            number += (there - here) * pick(axis, strides)
            turn |= (laps * pick(axis, lane_strides)) & pick(axis, lane_bits)
        return number, turn

    def _rotated_lanes(self, turn: Scalar) -> Scalar:
        """Add `turn` to the lane, with no carry from the bits of one axis to those of the next."""
        order = self._order
        tops = sum(s * (cut // 2) for s, cut in zip(order.lane_strides, order.cuts, strict=True))
        rest = order.lanes - 1 - tops
        return ((self._lane & rest) + (turn & rest)) ^ ((self._lane ^ turn) & tops)
