"""Sources for quark propagators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.linalg.vectors import complex_pairs


@fw.kernel
def fill_source(x: fw.Site, out: Any, values: Any) -> None:
    out[x] = values[...]


@fw.kernel
def fill_noise(x: fw.Site, out: Any, random: Any) -> None:
    parts = [fw.where(u < 0.5, -(0.5**0.5), 0.5**0.5) for u in random.uniform(out.element.size)]
    out[x] = fw.Vector(complex_pairs(parts))


@fw.kernel
def dilute_spin(x: fw.Site, out: Any, noise: Any) -> None:
    spin = x.member("rhs")
    out[x] = fw.Matrix(fw.where(spin == row, noise[x], 0) for row in range(4))


def _slice(D: Dirac, time: int | None) -> fw.Domain:
    *space, extent = D.domain.shape
    if time is None:
        return D.domain
    if not 0 <= time < extent:
        raise fw.FieldwrightError(f"the source's time {time} is not from 0 to {extent - 1}")
    return D.domain.lattice.box((0, 0, 0, time), (*space, time + 1))


def _unit_vectors(D: Dirac, where: fw.Domain, colour: int | None) -> fw.Field:
    shape = D.element.shape
    units = np.eye(D.element.size // 2).reshape(-1, *shape)
    if colour is not None:
        if not 0 <= colour < shape[-1]:
            raise fw.FieldwrightError(f"the colour {colour} is not from 0 to {shape[-1] - 1}")
        units = units[colour :: shape[-1]]
    source = D._quark_field(len(units))
    values = fw.Buffer((), D.element, batch=source.batch, backend=D.backend).assign(units)
    fill_source(where, source, values)
    return source


def point_source(
    D: Dirac, position: Sequence[int] = (0, 0, 0, 0), colour: int | None = None
) -> fw.Field:
    """Make a source that is 1 on one site, for each spin and colour.

    Args:
        D: The operator that it is for.
        position: The site's x, y, z and t.
        colour: The only colour to make, or None for all.

    Returns:
        A field with a member of the axis "rhs" for each spin and colour, colour fastest.
    """
    shape = D.domain.shape
    if len(position) != 4 or not all(0 <= c < n for c, n in zip(position, shape, strict=True)):
        raise fw.FieldwrightError(f"the source at {list(position)} is not within {list(shape)}")
    return _unit_vectors(D, D.domain.lattice.box(position, [c + 1 for c in position]), colour)


def wall_source(D: Dirac, time: int = 0, colour: int | None = None) -> fw.Field:
    """Make a source that is 1 on every site of a time slice. The gauge is not fixed.

    Args:
        D: The operator that it is for.
        time: The slice.
        colour: The only colour to make, or None for all.

    Returns:
        A field with a member of the axis "rhs" for each spin and colour, colour fastest.
    """
    return _unit_vectors(D, _slice(D, time), colour)


def random_source(D: Dirac, random: fw.Random, time: int | None = 0) -> fw.Field:
    """Make a source of noise (+-1 +- i) / sqrt(2) for each site and colour.

    Args:
        D: The operator that it is for.
        random: The stream to draw from.
        time: The slice that gets noise, or None for all.

    Returns:
        A field with a member of the axis "rhs" for each spin, all with the same noise.
    """
    where = _slice(D, time)
    colours = fw.Element(D.element.shape[-1:])
    if colours == D.element:
        source = D._quark_field(1)
        fill_noise(where, source, random)
        return source
    noise, source = fw.Field(D.domain, colours, backend=D.backend), D._quark_field(4)
    fill_noise(where, noise, random)
    dilute_spin(where, source, noise)
    return source
