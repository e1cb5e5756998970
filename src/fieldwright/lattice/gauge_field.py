"""A field of links, and the kernels that act on each link alone."""

from __future__ import annotations

import math
from typing import Any, Self

import fieldwright as fw
from fieldwright.lattice.exponential import exponential
from fieldwright.lattice.groups import Group


@fw.kernel
def unit_links(x: fw.Site, mu: fw.Direction, U: Any) -> None:
    U[mu, x] = fw.Matrix.identity(U.element.n)


@fw.kernel
def random_links(x: fw.Site, mu: fw.Direction, U: Any, random: Any) -> None:
    group = U.element
    numbers = iter(random.normal(group.size))
    noise = fw.Matrix.build(
        group.shape, lambda i, j: fw.Complex(next(numbers), next(numbers)), group.structure
    )
    # Twice, since one pass leaves an error that grows with the condition number of the noise.
    U[mu, x] = fw.fold(2, lambda _, link: group.project(link), noise)


@fw.kernel
def project_links(x: fw.Site, mu: fw.Direction, U: Any) -> fw.Scalar:
    link = U[mu, x]
    U[mu, x] = projected = U.element.project(link)
    return fw.norm2(projected - link)


@fw.kernel
def link_update(x: fw.Site, mu: fw.Direction, U: Any, P: Any, step: float) -> None:
    U[mu, x] = exponential(step * P[mu, x]) @ U[mu, x]


class GaugeField(fw.Field):
    """Links U[mu, x] in a gauge group on a four-dimensional lattice. They start as unit matrices.

    The options are those of `fw.Field`: `precision`, `layout` and `backend`.
    """

    def __init__(self, lattice: fw.Lattice, group: Group | str, **options: Any) -> None:
        if len(lattice.shape) != 4 or min(lattice.shape) < 2:
            raise fw.FieldwrightError(
                f"a gauge field needs four extents of at least 2, not {lattice.shape}"
            )
        self.group = Group(group) if isinstance(group, str) else group
        super().__init__(lattice.links, self.group, **options)
        unit_links(self.domain, self)

    def update(self) -> None:
        """Links that are computed from others, such as `StoutLinks`, are computed again."""

    @property
    def _thin(self) -> GaugeField:
        """The links that these are computed from."""
        return self

    def copy(self) -> GaugeField:
        options = {
            name: getattr(self, name) for name in ("precision", "storage", "layout", "backend")
        }
        return GaugeField(self.lattice, self.group, **options).assign(self)

    def randomise(self, seed: int) -> Self:
        """A hot start: every link is drawn from the Haar measure."""
        random_links(self.domain, self, fw.Random(seed, "hot start", backend=self.backend))
        return self

    def project(self) -> float:
        """Put the links back on the group. Returns the root of the sum of their squared changes."""
        return math.sqrt(project_links(self.domain, self))
