"""Where the boxes and cells of a refinement level lie.

A cell has three kinds of coordinates. Its position is in space. Its number counts cells of its
level from the lowest corner of level 0. Its place counts from the start of its box's array, so it
is the number less the corner of that box.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.relativity.equations.tensors import AXES
from fieldwright.relativity.mesh.stencils import ghosts

#: For each symmetry, whether the planes x = 0, y = 0 and z = 0 are mirrors.
MIRRORS = {
    "none": (False, False, False),
    "equatorial": (False, False, True),
    "octant": (True, True, True),
}
#: The boxes of a moving level can be this many of its cells off the centre of those within them.
_JUMP_CELLS = 4
Triple = tuple[Any, ...]


class BoxZones(NamedTuple):
    """The array of a box: its interior, buffers around that which are evolved too, and ghosts.

    At a plane of symmetry there are only ghosts.
    """

    #: The extents of the interior.
    cells: Triple
    buffers: Any
    ghosts: Any
    mirrored: tuple[bool, ...]

    @property
    def first(self) -> Triple:
        """The place in the array where the interior starts."""
        return tuple(self.ghosts + (0 if mirror else self.buffers) for mirror in self.mirrored)

    @property
    def shape(self) -> Triple:
        """The extents of the whole array."""
        return tuple(
            a + n + self.buffers + self.ghosts for a, n in zip(self.first, self.cells, strict=True)
        )

    def depth(self, place: Sequence[fw.Scalar]) -> fw.Scalar:
        """Count the cells between a place and the nearest buffer, negatively outside."""
        distances = []
        for at, first, n, mirror in zip(place, self.first, self.cells, self.mirrored, strict=True):
            distances.append(first + n - 1 - at)
            if not mirror:
                distances.append(at - first)
        return reduce(fw.minimum, distances)

    @property
    def interior(self) -> fw.Domain:
        return self._with_layers(0)

    @property
    def with_buffers(self) -> fw.Domain:
        """The cells on which the equations are evolved."""
        return self._with_layers(self.buffers)

    @property
    def with_ghosts(self) -> fw.Domain:
        """All cells but the mirror images."""
        return self._with_layers(self.buffers + self.ghosts)

    def _with_layers(self, layers: int) -> fw.Domain:
        start = np.where(self.mirrored, self.first, np.subtract(self.first, layers))
        stop = np.add(self.first, self.cells) + layers
        return fw.Grid(self.shape).box(start.tolist(), stop.tolist())


@dataclass(frozen=True)
class LevelPlan:
    """What stays fixed about a refinement level. Level 0 is the coarsest."""

    number: int
    zones: BoxZones
    spacing: float
    #: Where the cell with the number 0 begins.
    lower: Triple
    #: Whether it has a box around each puncture, and not one around the origin.
    moves: bool
    dt: float

    @property
    def radii(self) -> np.ndarray:
        """Half the widths of a box, with its mirror images."""
        with_images = np.where(self.zones.mirrored, 2, 1) * self.zones.cells
        return np.asarray(with_images * self.spacing / 2)

    def in_cells(self, points: Any) -> np.ndarray:
        """Turn positions into numbers of cells, after mirroring. A centre has a whole number."""
        points = np.where(self.zones.mirrored, np.abs(points), points)
        return (points - self.lower) / self.spacing - 0.5  # type: ignore[no-any-return]

    def corner_around(self, centre: Any) -> np.ndarray:
        """Return the corner of a box around `centre`, whose interior is whole coarser cells."""
        start = self.in_cells(centre) + 0.5 - np.divide(self.zones.cells, 2)
        start = np.where(self.zones.mirrored, 0, 2 * np.round(start / 2))
        return start.astype(int) - self.zones.first  # type: ignore[no-any-return]

    def room(self, corner: Any, points: Any) -> float:
        """Return how many cells deep all the points lie in the interior of a box."""
        return float(np.min(self.zones.depth((self.in_cells(points) - corner).T))) + 0.5


def default_buffers(order: int) -> int:
    """Return how many buffers keep out the error of the frozen ghosts.

    That error moves in by a stencil in each stage, and does not converge. With this many buffers
    it reaches the interior only in the last stage, through the smallest weights.
    """
    return 2 * ghosts(order) + 1


def plan_levels(
    radii: Sequence[Sequence[float]],
    cells: int,
    symmetry: str,
    moving: int,
    order: int,
    buffers: int,
    courant: float,
    subcycle_after: int,
) -> list[LevelPlan]:
    """Lay out the levels of a mesh.

    Args:
        radii: For each level, three half-widths. They are rounded up to whole coarser cells.
        cells: The number across level 0 along x, with mirror images.
        symmetry: A key of `MIRRORS`.
        moving: How many of the finest levels follow the punctures.
        order: That of the finite differences.
        buffers: The number of evolved layers around a refined box.
        courant: The time step over the spacing, on the levels from `subcycle_after` on.
        subcycle_after: Coarser levels take the time step of this one.
    """
    mirrored = MIRRORS[symmetry]
    coarsest = 2 * radii[0][0] / cells
    plans: list[LevelPlan] = []
    for number, widths in enumerate(radii):
        h = coarsest / 2**number
        moves = number >= len(radii) - moving
        counts, lower = [], []
        for radius, mirror in zip(widths, mirrored, strict=True):
            # If a refined box is fixed at the origin, each of its halves is whole coarser cells.
            unit = 2 if number > 0 and (mirror or not moves) else 1
            half = unit * math.ceil(radius / (unit * h) - 1e-6)
            counts.append(half if mirror else 2 * half)
            lower.append(0.0 if mirror else -h * half)
        zones = BoxZones(tuple(counts), buffers if number > 0 else 0, ghosts(order), mirrored)
        dt = courant * coarsest / 2 ** max(number, subcycle_after)
        origin = plans[0].lower if plans else tuple(lower)
        plans.append(LevelPlan(number, zones, h, origin, moves, dt))
    return plans


def starting_corners(plans: Sequence[LevelPlan], punctures: Any) -> list[Any]:
    """Return the corner of each box of each level, given the positions of the punctures."""
    return [
        [plan.corner_around(centre) for centre in (punctures if plan.moves else [(0, 0, 0)])]
        for plan in plans
    ]


def _overhang(fine: LevelPlan, corner: Any, coarse: LevelPlan, coarse_corner: Any) -> float:
    """Return how many cells a box's prolongation reads beyond what the coarser one evolves."""
    zones, reach = coarse.zones, coarse.zones.ghosts
    low = (np.asarray(corner) + 1) // 2 - reach - coarse_corner
    high = (np.add(corner, fine.zones.shape)) // 2 + reach - 1 - coarse_corner
    return float(-min(zones.depth(low), zones.depth(high)) - zones.buffers)


def nesting_fault(
    plans: Sequence[LevelPlan], corners: Sequence[Any], at_start: bool = False
) -> str | None:
    """Describe the first level whose boxes do not fit in the level before, if there is one.

    At the start, a box within a moving one must also have room for the jumps of both.
    """
    for coarse, fine in pairwise(plans):
        outer = corners[coarse.number]
        for box, corner in enumerate(corners[fine.number]):
            cells = _overhang(fine, corner, coarse, outer[min(box, len(outer) - 1)])
            if at_start and coarse.moves:
                centred = [plan.corner_around([0, 0, 0]) for plan in (fine, coarse)]
                cells = max(cells, _overhang(fine, centred[0], coarse, centred[1]) + _JUMP_CELLS)
            if cells > 0:
                return (
                    f"level {fine.number} does not nest in level {coarse.number}: with its buffers "
                    f"it needs that radius larger by {cells * coarse.spacing:.4g}, or more cells"
                )
    return None


def cell_of(x: fw.Site, corners: Any) -> list[fw.Scalar]:
    """Return the number of a kernel's cell along each axis."""
    return [corners[x.member("box"), axis] + x.coordinates[axis] for axis in AXES]


def position_of(x: fw.Site, corners: Any, lower: Triple, h: fw.Scalar) -> list[fw.Scalar]:
    """Return the position of the centre of a kernel's cell."""
    return [start + (n + 0.5) * h for start, n in zip(lower, cell_of(x, corners), strict=True)]
