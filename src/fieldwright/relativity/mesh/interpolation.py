"""The variables, with two derivatives, at points between the cells."""

from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.relativity.equations.tensors import AXES, PAIRS
from fieldwright.relativity.equations.variables import Variables, parities, slots
from fieldwright.relativity.mesh.boxes import LevelPlan, Triple
from fieldwright.relativity.mesh.stencils import around, weights

#: The axes of each derivative that a point keeps.
JET = ((), *((axis,) for axis in AXES), *PAIRS)


@fw.kernel(checked=False)
def interpolate(
    x: fw.Site, slot: fw.Scalar, jets: Any, variables: Any, cells: Any, stencils: Any, signs: Any
) -> None:
    width = stencils.indices[-1]

    def plane(k: fw.Scalar) -> fw.Vector:
        def row(j: fw.Scalar) -> fw.Vector:
            site = variables.domain.site(cells[0, x], cells[1, x] + j, cells[2, x] + k)
            values = [variables[slot, site + i * site.directions[0]] for i in range(width)]
            along_x = [
                sum(stencils[0, n, i, x] * f for i, f in enumerate(values)) for n in range(3)
            ]
            return fw.Vector(along_x[d.count(0)] * stencils[1, d.count(1), j, x] for d in JET)

        rows = fw.sum_over(width, row)
        return fw.Vector(f * stencils[2, d.count(2), k, x] for f, d in zip(rows, JET, strict=True))

    sign = signs[cells[3, x], slot]
    for n, value in enumerate(fw.sum_over(width, plane)):
        jets[slot, n, x] = sign * value


@fw.kernel(static="order", checked=False)
def stencils_of_points(
    x: fw.Site, cells: Any, stencils: Any, places: Any, h: fw.Scalar, order: int
) -> None:
    nodes, flips = around(order), 0
    for axis in AXES:
        at, is_flipped = (places[x.coordinates[0], n, axis] for n in range(2))
        cells[axis, x] = fw.integer(at) + nodes[0]
        flips += fw.integer(is_flipped) << axis
        for n in range(3):
            for i, weight in enumerate(weights(nodes, at - fw.integer(at), n).values()):
                stencils[axis, n, i, x] = weight * ((1 - 2 * is_flipped) / h) ** n
    cells[3, x] = flips


class Probe:
    """A list of points, with the weights that they give the cells around them."""

    def __init__(self, points: int, count: int, order: int) -> None:
        self.points, self._order = fw.Lattice([points], ranks=1), order
        #: For each point and axis: its place in cells, and whether it was mirrored.
        self._places = fw.Buffer((points, 2, 3))
        self.jets = fw.Field(self.points, indices=(count, len(JET)))
        #: The place of a point's first cell, and in which planes the point was mirrored.
        self._cells = fw.Field(self.points, fw.INTEGER, indices=4)
        self._stencils = fw.Field(self.points, indices=(3, 3, len(around(order))))
        each = np.array([parities(axis, count) for axis in AXES])
        signs = [each[[bool(flips >> a & 1) for a in AXES]].prod(0) for flips in range(8)]
        self._signs = fw.Buffer((8, count)).assign(signs)

    def place(self, points: np.ndarray, plan: LevelPlan, corner: np.ndarray) -> None:
        flipped = (points < 0) & plan.frame.mirrored
        self._places.assign(np.stack([plan.in_cells(points) - corner, flipped], 1))
        stencils_of_points(
            self.points, self._cells, self._stencils, self._places, plan.spacing, self._order
        )

    def read(self, variables: fw.Field) -> None:
        """Fill `jets` from the box for which the points were placed."""
        domain = self.points.times(self.jets.indices[0])
        interpolate(domain, self.jets, variables, self._cells, self._stencils, self._signs)


def at_point(jets: Any, x: fw.Site) -> Variables:
    return Variables(lambda slot, *axes: jets[slot, JET.index(axes), x], jets.indices[0])


@fw.kernel(static="order", checked=False)
def move_punctures(
    x: fw.Site,
    positions: Any,
    chosen: Any,
    variables: Any,
    corners: Any,
    geometry: tuple[Triple, Any, tuple[bool, ...]],
    dt: fw.Scalar,
    order: int,
) -> None:
    """One step of Euler's method for dx/dt = -beta, for the punctures whose bits are `chosen`."""
    (lower, h, mirrored), (number,), nodes = geometry, x.coordinates, around(order)
    box, position = fw.minimum(number, corners.indices[0] - 1), [positions[a, x] for a in AXES]
    cells, stencils = [], []
    for axis, at in enumerate(position):
        at = ((abs(at) if mirrored[axis] else at) - lower[axis]) / h - 0.5
        cells.append(fw.integer(at + 1) - 1 - corners[box, axis])
        stencils.append(weights(nodes, at - (fw.integer(at + 1) - 1)))
    along_y, along_z = (fw.Local(list(stencil.values())) for stencil in stencils[1:])

    def row(j: fw.Scalar, k: fw.Scalar) -> Any:
        site = variables.domain.site(cells[0], cells[1] + nodes[0] + j, cells[2] + nodes[0] + k)
        sites = {i: site.at(box=box) + i * site.directions[0] for i in nodes}
        beta = (sum(stencils[0][i] * variables[n, sites[i]] for i in nodes) for n in slots("beta"))
        return along_y[j] * along_z[k] * fw.Vector(beta)

    shift = fw.sum_over(len(nodes), lambda k: fw.sum_over(len(nodes), lambda j: row(j, k)))
    for axis, (at, beta) in enumerate(zip(position, shift, strict=True)):
        if mirrored[axis]:
            beta = fw.where(at > 0, beta, fw.where(at < 0, -beta, 0))
        positions[axis, x] = fw.where((chosen >> number) & 1 == 1, at - dt * beta, at)
