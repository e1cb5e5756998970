"""Restriction, prolongation and the motion of boxes.

A transfer is three passes, one along each axis, over all variables. Where the boxes lie is in
buffers on the device, so a step needs nothing from the host.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import fieldwright as fw
from fieldwright.relativity.equations.tensors import AXES
from fieldwright.relativity.equations.variables import copy, write, write_enforced
from fieldwright.relativity.mesh.boxes import Frame, Triple, cell_of
from fieldwright.relativity.mesh.stencils import around, ghosts, weights

_Values = Callable[[int], fw.Scalar]


def _along(source: Any, place: Sequence[Any], axis: int, stencil: dict[int, Any]) -> _Values:
    site = source.domain.site(*place)
    return lambda slot: sum(
        weight * source[slot, site + k * site.directions[axis]] for k, weight in stencil.items()
    )


def _write_all(target: Any, x: fw.Site, value: _Values) -> None:
    write(target, x, {slot: value(slot) for slot in range(target.indices[0])})


def _owners(cell: Sequence[fw.Scalar], corners: Any, frame: Frame) -> list[tuple[Any, list[Any]]]:
    """For each box: whether the cell lies deepest in its interior, and its place in the array."""
    places = [[cell[a] - corners[box, a] for a in AXES] for box in range(corners.indices[0])]
    depths = list(map(frame.depth, places))

    def owns(box: int) -> fw.Scalar:
        beats = (
            depths[box] >= depth + (other < box)
            for other, depth in enumerate(depths)
            if other != box
        )
        return reduce(operator.and_, beats, depths[box] >= 0)

    return [(owns(box), place) for box, place in enumerate(places)]


@fw.kernel(static=("axis", "order"))
def restrict_along(x: fw.Site, target: Any, fine: Any, frame: Frame, axis: int, order: int) -> None:
    place = list(x.coordinates)
    place[axis] = frame.first[axis] + 2 * place[axis]
    _write_all(target, x, _along(fine, place, axis, weights(around(order), 0.5)))


@fw.kernel(static="order", checked=False)
def restrict(
    x: fw.Site,
    coarse: Any,
    coarse_corners: Any,
    boxes: tuple[Any, ...],
    corners: Any,
    frame: Frame,
    order: int,
) -> None:
    """The last pass, along x, into the coarse cells that the boxes cover."""
    owners = _owners([2 * n for n in cell_of(x, coarse_corners)], corners, frame)
    for box, (owns, (i, j, k)) in zip(boxes, owners, strict=True):
        place = i, (j - frame.first[1]) // 2, (k - frame.first[2]) // 2
        value = _along(box, place, 0, weights(around(order), 0.5))
        fw.when(owns, partial(write_enforced, coarse, x, value))


def _coarse_start(x: fw.Site, corners: Any, axis: int, order: int) -> fw.Scalar:
    """The number of the first coarse cell that a box's prolongation reads."""
    return (corners[x.member("box"), axis] + 1) // 2 - ghosts(order)


def _prolonged(
    x: fw.Site,
    source: Any,
    starts: Sequence[Any],
    place: list[Any],
    corners: Any,
    axis: int,
    order: int,
) -> _Values:
    """A fine cell lies a quarter or three quarters of the way between two coarse ones."""
    cell = cell_of(x, corners)[axis]
    place[axis] = (cell - 1) // 2
    odd, even = weights(around(order), 0.25), weights(around(order), 0.75)
    stencil = {k: fw.where(cell % 2 == 1, odd[k], even[k]) for k in odd}
    return _along(source, list(map(operator.sub, place, starts)), axis, stencil)


@fw.kernel(static="order", checked=False)
def prolong_x(
    x: fw.Site, target: Any, coarse: Any, coarse_corners: Any, corners: Any, order: int
) -> None:
    """Behind a mirror the first rows lie beyond the coarse grid. No fine cell is made of them."""
    box = x.member("box") if coarse.batch else 0
    place = [x.coordinates[axis] + _coarse_start(x, corners, axis, order) for axis in AXES]
    starts = [coarse_corners[box, axis] for axis in AXES]
    _write_all(target, x, _prolonged(x, coarse, starts, place, corners, 0, order))


def _prolonged_again(x: fw.Site, source: Any, corners: Any, axis: int, order: int) -> _Values:
    starts = [_coarse_start(x, corners, a, order) if a == axis else 0 for a in AXES]
    return _prolonged(x, source, starts, list(x.coordinates), corners, axis, order)


@fw.kernel(static="order", checked=False)
def prolong_y(x: fw.Site, target: Any, source: Any, corners: Any, order: int) -> None:
    _write_all(target, x, _prolonged_again(x, source, corners, 1, order))


@fw.kernel(static="order", checked=False)
def prolong_and_move(
    x: fw.Site,
    state: Any,
    corners: Any,
    evolved: Any,
    old_corners: Any,
    source: Any,
    frame: Frame,
    order: int,
) -> None:
    """A cell comes from the box that held it deepest, or else from the last pass, along z."""
    owners = _owners(cell_of(x, corners), old_corners, frame)
    for box, (owns, place) in enumerate(owners):
        fw.when(owns, partial(copy, [state], x, evolved, evolved.domain.site(*place).at(box=box)))
    is_new = ~reduce(operator.or_, (owns for owns, _ in owners))
    fw.when(
        is_new, partial(write_enforced, state, x, _prolonged_again(x, source, corners, 2, order))
    )


@fw.kernel(checked=False)
def follow_punctures(
    x: fw.Site, corners: Any, old_corners: Any, positions: Any, frame: Frame, lower: Triple, h: Any
) -> None:
    """Boxes jump by whole coarse cells. One box for several punctures follows their mean."""
    boxes, count = corners.indices[0], positions.domain.shape[0]
    for box in range(boxes):
        followed = [box] if boxes > 1 else range(count)
        for axis in (axis for axis in AXES if not frame.mirrored[axis]):
            target = sum(positions[axis, positions.domain.site(n)] for n in followed) / len(
                followed
            )
            corner, cells = corners[box, axis], frame.cells[axis]
            behind = (target - lower[axis]) / h - (corner + frame.first[axis] + cells / 2)
            jumps = fw.where(abs(behind) < cells, behind + fw.where(behind > 0, 0.5, -0.5), 0) / 2
            old_corners[box, axis], corners[box, axis] = corner, corner + 2 * fw.integer(jumps)
