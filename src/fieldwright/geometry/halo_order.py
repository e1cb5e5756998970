"""Where a halo keeps the sites of other ranks.

There is a region for each neighbour, diagonal ones included, and each is one message. Regions
that stick out along the same axes have the same size, and lie together.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fieldwright.geometry.layouts import PADDING
from fieldwright.geometry.order import SiteOrder, encode, site_order
from fieldwright.geometry.split import Split
from fieldwright.geometry.window import Window
from fieldwright.ir.graph import Node
from fieldwright.ir.values import Scalar, parameter, select


class Reach(NamedTuple):
    """How deep a halo is along each axis, and along how many axes at once."""

    depths: tuple[int, ...]
    corners: int


class HaloRegion(NamedTuple):
    #: Towards the rank that it comes from: -1, 0 or 1 along each axis.
    side: tuple[int, ...]
    #: The range of its sites in the halo.
    start: int
    stop: int
    #: The sites that this rank owes to the one on the opposite side.
    source: Window


def _subsets(axes: Sequence[int], most: int) -> Iterator[tuple[int, ...]]:
    for count in range(1, most + 1):
        yield from itertools.combinations(axes, count)


class HaloOrder:
    """The numbering of one field's halo. Its reach is given only when a kernel is bound."""

    def __init__(self, split: Split, lanes: int, one_parity: bool, name: str = "") -> None:
        self._split, self._one_parity, self._name = split, one_parity, name
        # Lanes lie along the axes that are not split, so they are the same on all ranks.
        whole = tuple(1 if a in split.axes else n for a, n in enumerate(split.extents))
        self.order = SiteOrder(split.extents, site_order(whole, lanes, one_parity).cuts)
        #: The parameters that `first` has used, each with its key in `parameter_values`.
        self.parameters: dict[Node, str] = {}

    def _parameter(self, what: str, *axes: int) -> Scalar:
        key = _key(what, axes)
        node = parameter(f"{self._name}_{key}", "i32", 0, owner=self)
        self.parameters[node] = key
        return node

    def _padded(self, extents: Sequence[Scalar]) -> Scalar:
        return (
            (math.prod(extents) >> self._one_parity) * self.order.lanes + PADDING - 1
        ) & -PADDING

    def first(
        self, place: Sequence[Scalar], axes: Sequence[int], most: int
    ) -> tuple[Scalar, Scalar]:
        """Whether a place of the sub-lattice is in the halo, and its first lane's number there.

        It may lie outside along `most` of the given axes.
        """
        within, extents = list(place), [size.value for size in self.order.sub_extents()]
        outside, side, sides = 0, 0, 1
        for axis in axes:
            depth, c = self._parameter("depth", axis), place[axis]
            below, above = c < 0, c >= extents[axis]
            within[axis] = select(below, c + depth, select(above, c - extents[axis], c))
            extents[axis] = select(below | above, depth, extents[axis])
            outside += select(below | above, 1 << axis, 0)
            side, sides = side + select(above, sides, 0), select(below | above, 2 * sides, sides)
        start = 0
        for subset in _subsets(axes, most):
            here = len(axes) == 1 or outside == sum(1 << axis for axis in subset)
            start = select(here, self._parameter("start", *subset), start)
        number = (encode(within, extents) >> self._one_parity) * self.order.lanes
        return outside != 0, start + side * self._padded(extents) + number

    def regions(self, reach: Reach) -> list[HaloRegion]:
        regions, stop, block = [], 0, self._split.extents
        deep = [axis for axis in self._split.axes if reach.depths[axis]]
        for subset in _subsets(deep, reach.corners):
            sizes = [reach.depths[a] if a in subset else n for a, n in enumerate(block)]
            count = self._padded([n // cut for n, cut in zip(sizes, self.order.cuts, strict=True)])
            for signs in itertools.product((-1, 1), repeat=len(subset)):
                towards = dict(zip(reversed(subset), signs, strict=True))
                side = tuple(towards.get(axis, 0) for axis in range(len(block)))
                corner = tuple((block[a] - sizes[a]) * (s < 0) for a, s in enumerate(side))
                regions.append(HaloRegion(side, stop, stop + count, Window(corner, tuple(sizes))))
                stop += count
        return regions

    def parameter_values(self, reach: Reach) -> dict[str, int]:
        values = {_key("depth", [axis]): depth for axis, depth in enumerate(reach.depths)}
        for region in reversed(self.regions(reach)):
            axes = [axis for axis, sign in enumerate(region.side) if sign]
            values[_key("start", axes)] = region.start
        return values


def _key(what: str, axes: Sequence[int]) -> str:
    return what + "".join(map(str, axes))
