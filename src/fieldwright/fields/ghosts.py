"""Filling the outer layers of a grid from its inside, which a user's kernel may not do."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fieldwright.errors import FieldwrightError
from fieldwright.fields.decorator import kernel
from fieldwright.fields.field import Field
from fieldwright.geometry.domains import Grid
from fieldwright.geometry.site import Site


@kernel(static=("axis", "depth", "signs"), checked=False)
def reflect_ghosts(x: Site, field: Any, axis: int, depth: int, signs: tuple[int, ...]) -> None:
    image = x + (2 * (depth - x.coordinates[axis]) - 1) * x.directions[axis]
    _copy(x, field, replace(image, _outside_within=2 * depth - 1), signs)


@kernel(static=("axis", "distance"), checked=False)
def wrap_ghosts(x: Site, field: Any, axis: int, distance: int) -> None:
    image = x + distance * x.directions[axis]
    _copy(x, field, replace(image, _outside_within=abs(distance)), [1])


def _copy(x: Site, field: Any, image: Site, signs: Sequence[int]) -> None:
    every = list(itertools.product(*map(range, field.indices)))
    values = [field[*indices, image] for indices in every]
    for indices, value, sign in zip(every, values, itertools.cycle(signs)):
        field[*indices, x] = sign * value


def _layers(field: Field, axis: int, start: int, stop: int, copies: int) -> Any:
    shape = field.domain.shape
    if not isinstance(field.lattice, Grid) or not 0 <= axis < len(shape):
        raise FieldwrightError(f"{field} is not on a grid with an axis {axis}")
    if copies * (stop - start) > shape[axis]:
        raise FieldwrightError(f"{field} is too thin for {stop - start} layers of ghosts")
    before, after = shape[:axis], shape[axis + 1 :]
    return field.lattice.box([0] * axis + [start] + [0] * len(after), [*before, stop, *after])


def reflect(field: Field, axis: int, depth: int, signs: Sequence[int] = (1,)) -> None:
    """Make the first layers of a grid along an axis the mirror image of the next.

    Args:
        field: A field on a grid.
        axis: The number of the axis.
        depth: How many layers to fill.
        signs: The parity under the reflection: one for all, or one for each of the field's indices.
    """
    reflect_ghosts(_layers(field, axis, 0, depth, 2), field, axis, depth, tuple(signs))


def wrap(field: Field, axis: int, depth: int) -> None:
    """Make the first and last layers of a grid along an axis continue the rest periodically.

    Args:
        field: A field on a grid.
        axis: The number of the axis.
        depth: How many layers to fill at each end.
    """
    first = _layers(field, axis, 0, depth, 3)
    period = field.domain.shape[axis] - 2 * depth
    wrap_ghosts(first, field, axis, period)
    wrap_ghosts(_layers(field, axis, period + depth, period + 2 * depth, 3), field, axis, -period)
