"""Grids in memory: row by row, with x in the lanes.

A row holds one number of all its sites, then the next number, and so on. A neighbour is then at a
constant distance from a site, and a plane is one piece of memory.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.order import Divisor, decode, encode
from fieldwright.geometry.schedule import Schedule
from fieldwright.geometry.site import Site
from fieldwright.geometry.walk import Walk
from fieldwright.geometry.window import Window
from fieldwright.ir.checks import declare_range
from fieldwright.ir.graph import current_graph
from fieldwright.ir.values import Scalar, Value, parameter, select

#: On a GPU the first site after the ghosts of a row lies at a multiple of this.
_ALIGNMENT = 16
#: How many sites of a row a warp may take. Longer pieces touch fewer lines of the cache.
_WARP_ROWS = (32, 16, 4)
#: A GPU walks all planes of a strip this large, so that those of a stencil stay in its cache.
_STRIP_SITES = 2**12


@dataclass(frozen=True)
class RowOrder:
    """Rows start `pitch` sites apart. A spare one at each end catches lanes that overshoot."""

    shape: tuple[int, ...]
    pitch: int
    #: How many sites after a multiple of the alignment each row starts.
    lead: int = 0

    @staticmethod
    def of(shape: tuple[int, ...], lanes: int, ghosts: int) -> RowOrder:
        """On a CPU, rows of an odd number of vectors spread over all sets of the caches."""
        if lanes == 1:
            return RowOrder(shape, -(-shape[0] // _ALIGNMENT) * _ALIGNMENT, -ghosts % _ALIGNMENT)
        return RowOrder(shape, (-(-shape[0] // lanes) | 1) * lanes)

    @property
    def padded(self) -> int:
        return self.pitch * (math.prod(self.shape[1:]) + 2)

    def number(self, coordinates: Sequence[Scalar], one_parity: bool = False) -> Scalar:
        return coordinates[0] + self.pitch * (1 + encode(coordinates[1:], self.shape[1:]))


class Spread(NamedTuple):
    """An integer that does not fall from lane to lane."""

    first: Scalar
    #: At most how much larger it is in the last lane.
    span: int
    is_consecutive: bool = False


def _warp_row(sites: int) -> int:
    """The longest that leaves no more lanes idle than half a warp would."""
    whole, half, short = _WARP_ROWS
    return short if sites <= short else half if -sites % whole >= half else whole


class RowWalk(Walk):
    """Tasks are pieces of rows. Lanes outside the box store nothing."""

    def __init__(
        self, domain: Domain, width: int, simd: bool, batch: Mapping[str, int], schedule: Schedule
    ) -> None:
        self.box = domain._box or Window((0,) * len(domain.shape), domain.shape)
        in_warps = width > 1 and not simd and len(domain.shape) == 3
        row = _warp_row(self.box.extents[0]) if in_warps else width
        #: The extents of a task's sites, and how many tasks in a row lie side by side.
        self._brick = [row, width // row, 1]
        self._group = [1, 2, 2] if in_warps else [1, 1, 1]
        self._in_strips = in_warps
        #: That of the rows of its fields.
        self.lead = 0
        super().__init__(domain, width, simd, batch, schedule, windowed=True)
        self.site = Site(domain.shape, tuple(self._place), self.member, _has_edges=True)

    def _task(self) -> Scalar:
        """The members of a batch share nothing here, so each is finished before the next."""
        self._tasks_each, self._rounds = Divisor("tasks_each", 1), parameter("rounds", "i32")
        member, task = self._tasks_each.divmod(super()._task())
        return task * self._rounds + member

    def _locate_in_window(self) -> tuple[list[Scalar], Scalar]:
        axes = range(len(self.domain.shape))
        self._origin = parameter("row_origin", "i32")
        self._starts = [parameter(f"box_start{axis}", "i32") for axis in axes]
        self._stops = [parameter(f"box_stop{axis}", "i32") for axis in axes]
        self._groups = [Divisor(f"groups{axis}", 1) for axis in range(len(axes) + self._in_strips)]
        task, place = self._vector, []
        lane: Scalar = self._lane
        for axis in axes:
            task, in_group = divmod(task, self._group[axis])
            lane, in_brick = divmod(lane, self._brick[axis]) if self._brick[1] > 1 else (0, lane)
            place.append(in_group * self._brick[axis] + in_brick)
        active: Any = True
        groups = decode(task, self._groups)
        if self._in_strips:
            groups[1] += groups.pop() * self._groups[1].value
        for axis, group in enumerate(groups):
            size, start, stop = self._size(axis), self._starts[axis], self._stops[axis]
            at = (start if axis else self._origin) + group * size + place[axis]
            if size > 1:
                active &= (at < stop) & (axis > 0 or at >= start)
            if size > 1 and not self._simd:
                at = select(at < start, start, select(at < stop, at, stop - 1))
            first = self.box.corner[axis]
            place[axis] = declare_range(at, first, first + self.box.extents[axis])
        current_graph().active = active
        return place, 0

    def _size(self, axis: int) -> int:
        return self._brick[axis] * self._group[axis]

    def launch(self, window: Window | None = None) -> tuple[dict[Any, int], int]:
        corner, extents = window or self.box
        # Vectors must start at whole vectors. Warps do so if that takes no more of them.
        size = self._size(0)
        before = corner[0] % size if self._simd else (corner[0] + self.lead) % min(size, _ALIGNMENT)
        before *= self._simd or before <= -extents[0] % size
        values, tasks = {self._origin: corner[0] - before}, 1
        for axis, (start, extent) in enumerate(zip(corner, extents, strict=True)):
            groups = -(-(extent + before * (axis == 0)) // self._size(axis))
            values |= {self._starts[axis]: start, self._stops[axis]: start + extent}
            if self._in_strips and axis == 1:
                strips = -(-extents[0] * extent // _STRIP_SITES)
                groups, tasks = -(-groups // strips), tasks * strips
                values |= self._groups[-1].values(strips)
            values |= self._groups[axis].values(groups)
            tasks *= groups * self._group[axis]
        rounds = self.repeats // math.prod(self._copies.values())
        return values | self._tasks_each.values(tasks) | {self._rounds: rounds}, tasks * rounds

    def stays_inside(self, axis: int, distance: Scalar) -> bool:
        """Whether each site of the box has a neighbour at this distance."""
        if isinstance(distance, Value):
            return False
        first = self.box.corner[axis] + distance
        return bool(0 <= first <= self.domain.shape[axis] - self.box.extents[axis])


def spread(x: Scalar, lanes: int) -> Spread | None:
    """How a coordinate runs over the lanes, if it is a site's x moved, doubled or halved."""
    if not getattr(x, "varying", False):
        return Spread(x, 0)
    if x.op == "lane":
        return Spread(0, lanes - 1, is_consecutive=True)
    if x.op not in ("add", "sub", "mul", "shr"):
        return None
    a, b = x.args[::-1] if x.op in ("add", "mul") and x.args[1].varying else x.args
    if b.varying or not (inner := spread(a, lanes)):
        return None
    if x.op in ("add", "sub"):
        return inner._replace(first=inner.first + b if x.op == "add" else inner.first - b)
    if b.op != "const" or b.attr < 0:
        return None
    if x.op == "mul":
        return Spread(inner.first * b.attr, inner.span * b.attr)
    return Spread(inner.first >> b.attr, -(-inner.span >> b.attr))
