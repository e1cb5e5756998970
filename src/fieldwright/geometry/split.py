"""How a lattice is dealt out to ranks: a block for each, on a periodic grid."""

from __future__ import annotations

import itertools
import math
import operator
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.files import shape_text
from fieldwright.geometry.order import site_order

#: A number for each axis: of sites, or of ranks.
Extents = tuple[int, ...]
#: The automatic grid leaves room for a halo this deep if it can.
_USUAL_DEPTH = 3
_MOST_LANES = 16


def edges(extent: int, parts: int, axis: int) -> list[int]:
    """Where the blocks start and end. Along x, an even and an odd site stay together."""
    unit = 2 if axis == 0 and extent % 2 == 0 and extent >= 2 * parts else 1
    return [unit * (extent // unit * k // parts) for k in range(parts + 1)]


def _thicknesses(shape: Extents, grid: Extents) -> list[list[int]]:
    return [np.diff(edges(n, grid[axis], axis)).tolist() for axis, n in enumerate(shape)]


def _thinnest(shape: Extents, grid: Extents) -> list[int]:
    return list(map(min, _thicknesses(shape, grid)))


class Split:
    """This rank's block of a lattice. With a grid of ones, that is the whole lattice."""

    def __init__(self, shape: Extents, grid: Extents) -> None:
        self.shape, self.grid, self.thinnest = shape, grid, _thinnest(shape, grid)
        #: The axes along which the lattice goes on in other ranks.
        self.axes = tuple(axis for axis, parts in enumerate(grid) if parts > 1)
        self._position = np.unravel_index(world.rank if self.axes else 0, grid)
        ends = [edges(shape[a], grid[a], a)[k : k + 2] for a, k in enumerate(self._position)]
        self.origin = tuple(start for start, _ in ends)
        self.extents = tuple(stop - start for start, stop in ends)

    def rank_at(self, offset: Sequence[int]) -> int:
        return int(np.ravel_multi_index(tuple(np.add(self._position, offset)), self.grid, "wrap"))

    def runs(self) -> Iterator[tuple[int, int]]:
        """The ranges of site numbers, x fastest, that make up the block."""
        first = self.axes[0] if self.axes else len(self.shape) - 1
        strides = [math.prod(self.shape[:axis]) for axis in range(len(self.shape))]
        corner = sum(map(operator.mul, self.origin, strides))
        for rest in itertools.product(*map(range, self.extents[:first:-1])):
            start = corner + sum(map(operator.mul, rest, strides[::-1]))
            yield start, start + strides[first] * self.extents[first]

    def too_thin(self, depths: Sequence[float]) -> str | None:
        """Why halos of these depths do not fit, and what to do."""
        for axis in (a for a in self.axes if depths[a] > self.thinnest[a]):
            reach = (
                f"{depths[axis]:.0f} sites" if depths[axis] < math.inf else "an unknown distance"
            )
            return (
                f"reads {reach} away along axis {axis}, but {shape_text(self.shape)} split over "
                f"{shape_text(self.grid)} ranks leaves blocks {self.thinnest[axis]} thick; "
                + advice(self.shape, tuple(depths))
            )
        return None


split_of = cache(Split)


def _grids(count: int, shape: Extents) -> Iterator[Extents]:
    if not shape:
        if count == 1:
            yield ()
        return
    for parts in (n for n in range(1, min(count, shape[0]) + 1) if count % n == 0):
        yield from ((parts, *rest) for rest in _grids(count // parts, shape[1:]))


@cache
def best_grid(shape: Extents, count: int, depths: tuple[float, ...] = ()) -> Extents | None:
    """The best grid of `count` ranks among those with room for halos of these depths."""

    def fits(grid: Extents) -> bool:
        room = zip(grid, _thinnest(shape, grid), depths, strict=False)
        return all(parts == 1 or thickness >= depth for parts, thickness, depth in room)

    def drawbacks(grid: Extents) -> tuple[float, ...]:
        thin = [n for n, parts in zip(_thinnest(shape, grid), grid, strict=True) if parts > 1]
        largest = math.prod(map(max, _thicknesses(shape, grid)))
        # Neighbours come as whole SIMD vectors only if the lanes fit along the other axes.
        whole = tuple(n if parts == 1 else 1 for n, parts in zip(shape, grid, strict=True))
        penalty = 1 if site_order(whole, _MOST_LANES, True).lanes > 1 else 2
        surface = round(penalty * sum(1 / n for n in thin), 9)
        return -min([*thin, _USUAL_DEPTH]), largest, surface, len(thin), *grid

    return min(filter(fits, _grids(count, shape)), key=drawbacks, default=None)


def advice(shape: Extents, depths: tuple[float, ...] = ()) -> str:
    count = next(n for n in range(world.size, 0, -1) if best_grid(shape, n, depths))
    fewer = "" if count == world.size else f"no split over {world.size} ranks does, but "
    return f"{fewer}--ranks {shape_text(best_grid(shape, count, depths) or ())} would work"


def ranks_for(shape: Extents, given: Sequence[int] | int | None) -> Extents:
    """The grid that is given, or else that of FIELDWRIGHT_RANKS, or else the best."""
    whole = (1,) * len(shape)
    if given is None and (text := os.environ.get("FIELDWRIGHT_RANKS")):
        if not re.fullmatch(r"\d{1,7}(x\d{1,7}){0,7}", text):
            raise FieldwrightError(f"a grid of ranks is spelt like 1x1x2x4, not {text!r:.80}")
        grid = tuple(map(int, text.split("x")))
        if math.prod(grid) != world.size:
            raise FieldwrightError(
                f"the grid {text} is not for {world.size} ranks; {advice(shape)}"
            )
        given = grid if len(grid) == len(shape) else None
    if given is None:
        if found := whole if world.size == 1 else best_grid(shape, world.size):
            return found
        raise FieldwrightError(
            f"a lattice of {shape_text(shape)} is too small to split; {advice(shape)}"
        )
    grid = (given,) * len(shape) if isinstance(given, int) else tuple(map(operator.index, given))
    if grid != whole and not (
        len(grid) == len(shape)
        and all(1 <= parts <= n for parts, n in zip(grid, shape, strict=True))
        and math.prod(grid) == world.size
    ):
        raise FieldwrightError(
            f"{shape_text(grid)} does not split {shape_text(shape)} over {world.size} ranks; "
            f"{advice(shape)}"
        )
    return grid
