"""A field of links, and the kernels that act on each link alone."""

from __future__ import annotations

import math
from typing import Any, Self

import fieldwright as fw
from fieldwright.lattice.gauge.exponential import exponential
from fieldwright.lattice.gauge.groups import Group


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
    U[mu, x] = fw.fold(2, lambda _, link: group._gram_schmidt(link), noise)


@fw.kernel
def project_links(x: fw.Site, mu: fw.Direction, U: Any) -> fw.Scalar:
    link = U[mu, x]
    U[mu, x] = projected = U.element._gram_schmidt(link)
    return fw.norm2(projected - link)


@fw.kernel(checked=False)
def polar_projection(x: fw.Site, mu: fw.Direction, U: Any) -> tuple[fw.Scalar, fw.Scalar]:
    """Sums the squared changes, and counts the links that have no projection and so stay."""
    link = U[mu, x]
    projected = U.element.project(link)
    exists = fw.norm2(projected) > 0  # False for NaN.
    U[mu, x] = fw.where(exists, projected, link)
    return fw.norm2(projected - link), fw.where(exists, 0.0, 1.0)


@fw.kernel
def link_update(x: fw.Site, mu: fw.Direction, U: Any, P: Any, step: float) -> None:
    U[mu, x] = exponential(step * P[mu, x]) @ U[mu, x]


class GaugeField(fw.Field):
    """Links U[mu, x] in a gauge group on a four-dimensional lattice. They start as unit matrices.

    The options are those of `fw.Field`: `precision`, `layout` and `backend`.
    """

    #: The random stream that last updated the links: "" if unknown, None after a hot or cold start.
    _last_stream: str | None = None
    #: For links from a file whose boundaries are not periodic, a sentence that says so.
    _other_boundaries: str | None = None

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

    def assign(self, source: Any) -> Self:
        """As `fw.Field.assign`. What is known of another gauge field's links comes with them."""
        known: tuple[str | None, str | None] = "", None
        if isinstance(source, GaugeField):
            known = source._last_stream, source._other_boundaries
        super().assign(source)
        self._last_stream, self._other_boundaries = known
        return self

    def write_sites(self, start: int, values: Any) -> None:
        super().write_sites(start, values)
        self._last_stream = ""

    def randomise(self, seed: int) -> Self:
        """A hot start: every link is drawn from the Haar measure."""
        random_links(self.domain, self, fw.Random(seed, "hot start", backend=self.backend))
        self._last_stream = self._other_boundaries = None
        return self

    def project(self) -> float:
        """Apply `Group.project` to each link. Returns the root of the sum of squared changes."""
        require_periodic(self)
        change, singular = polar_projection(self.domain, self)
        if singular:
            raise fw.FieldwrightError(
                f"{singular:,.0f} links are singular or not finite, and have no projection onto "
                f"{self.group}"
            )
        return math.sqrt(change)

    def _reunitarise(self) -> float:
        """As `project` but faster, for links that only rounding has moved off the group."""
        return math.sqrt(project_links(self.domain, self))


def require_periodic(U: fw.Field) -> None:
    """Refuse links that were read from a file with open or Dirichlet boundaries."""
    if isinstance(U, GaugeField) and U._other_boundaries:
        raise fw.FieldwrightError(
            f"{U._other_boundaries}, but measurements, operators, updates and all formats except "
            "openQCD's are for periodic links alone"
        )
