"""Where the cells of a level lie. A cell's number counts from the lowest corner of level 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.relativity.equations.tensors import AXES
from fieldwright.relativity.mesh.stencils import ghosts

MIRRORS = {"none": (False,) * 3, "equatorial": (False, False, True), "octant": (True,) * 3}
Triple = tuple[Any, ...]


class Frame(NamedTuple):
    """The array of a box: its interior, buffers around that which are evolved too, and ghosts.

    At a plane of symmetry there are only ghosts.
    """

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
        return tuple(
            a + n + self.buffers + self.ghosts for a, n in zip(self.first, self.cells, strict=True)
        )

    def depth(self, place: Sequence[fw.Scalar]) -> fw.Scalar:
        """How many cells lie between a place and the nearest buffer. It is negative outside."""
        distances = []
        for at, first, n, mirror in zip(place, self.first, self.cells, self.mirrored, strict=True):
            distances += [first + n - 1 - at] + [at - first] * (not mirror)
        return reduce(fw.minimum, distances)

    def part(self, beyond: int = 0) -> fw.Domain:
        """The interior with this many layers around it, but no mirror images."""
        start = [a - beyond * (not m) for a, m in zip(self.first, self.mirrored, strict=True)]
        return fw.Grid(self.shape).box(start, (np.add(self.first, self.cells) + beyond).tolist())


@dataclass(frozen=True)
class LevelPlan:
    number: int
    frame: Frame
    spacing: float
    #: Where the cell with the number 0 begins.
    lower: Triple
    moves: bool
    dt: float

    @property
    def radii(self) -> np.ndarray:
        """Half the widths of a box, with its mirror images."""
        return np.multiply(self.frame.cells, np.add(self.frame.mirrored, 1)) * self.spacing / 2

    def in_cells(self, points: Any) -> np.ndarray:
        """Points as numbers of cells, after mirroring. A cell's centre has a whole number."""
        points = np.where(self.frame.mirrored, np.abs(points), points)
        return (points - self.lower) / self.spacing - 0.5  # type: ignore[no-any-return]

    def corner_around(self, centre: Any) -> np.ndarray:
        """The number of the array's first cell. The interior is made of whole coarser cells."""
        start = self.in_cells(centre) + 0.5 - np.divide(self.frame.cells, 2)
        start = np.where(self.frame.mirrored, 0, 2 * np.round(start / 2))
        return start.astype(int) - self.frame.first  # type: ignore[no-any-return]

    def room(self, corner: Any, points: Any) -> float:
        """How many cells deep in a box's interior all the points lie."""
        return float(np.min(self.frame.depth((self.in_cells(points) - corner).T))) + 0.5


def default_buffers(order: int) -> int:
    """The error of the frozen ghosts moves in by a stencil in each stage, and does not converge.

    With these it reaches the interior only in the last stage, through the smallest weights.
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
    """From each level's half-widths, which are rounded up to whole cells of the one before."""
    mirrored, coarsest = MIRRORS[symmetry], 2 * radii[0][0] / cells
    plans: list[LevelPlan] = []
    for number, widths in enumerate(radii):
        h, moves = coarsest / 2**number, number >= len(radii) - moving
        units = [2 if number and (mirror or not moves) else 1 for mirror in mirrored]
        halves = [u * int(np.ceil(r / (u * h) - 1e-6)) for r, u in zip(widths, units, strict=True)]
        counts = tuple(n * (2 - mirror) for n, mirror in zip(halves, mirrored, strict=True))
        frame = Frame(counts, buffers * (number > 0), ghosts(order), mirrored)
        own = tuple(-h * n * (not mirror) for n, mirror in zip(halves, mirrored, strict=True))
        dt = courant * coarsest / 2 ** max(number, subcycle_after)
        plans.append(LevelPlan(number, frame, h, plans[0].lower if plans else own, moves, dt))
    return plans


def overhang(fine: LevelPlan, corner: Any, coarse: LevelPlan, coarse_corner: Any) -> float:
    """How many cells the interpolation for a box reaches beyond what the coarser one evolves."""
    frame, reach = coarse.frame, coarse.frame.ghosts
    low = (np.asarray(corner) + 1) // 2 - reach - coarse_corner
    high = (np.add(corner, fine.frame.shape)) // 2 + reach - 1 - coarse_corner
    return float(-min(frame.depth(low), frame.depth(high)) - frame.buffers)


def cell_of(x: fw.Site, corners: Any) -> list[fw.Scalar]:
    """In a kernel, the number of its cell."""
    return [corners[x.member("box"), axis] + x.coordinates[axis] for axis in AXES]


def position_of(x: fw.Site, corners: Any, lower: Triple, h: fw.Scalar) -> list[fw.Scalar]:
    return [start + (n + 0.5) * h for start, n in zip(lower, cell_of(x, corners), strict=True)]
