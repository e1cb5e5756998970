"""Wuppertal smearing of sources and sinks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.representations import Representation, link_element
from fieldwright.lattice.gauge.field import GaugeField, require_known_boundaries
from fieldwright.lattice.measurements.propagators import Propagator
from fieldwright.lattice.measurements.slices import occupied_times
from fieldwright.lattice.measurements.sources import Source, new_source, origin_of, spins_of

MAX_STEPS = 100_000
Quarks = TypeVar("Quarks", bound=fw.Field | Propagator)


@fw.kernel
def smearing_links(
    x: fw.Site, mu: fw.Direction, V: Any, U: Any, R: Representation, staggered: bool
) -> None:
    V[mu, x] = R.matrix(U[mu, x] @ U[mu, x + mu] if staggered else U[mu, x])


def wuppertal_step(x: fw.Site, V: Any, psi: Any, epsilon: float, *column: fw.Scalar) -> Any:
    staggered = spins_of(psi.element) == 1

    def carried(link: fw.Matrix, y: fw.Site) -> Any:
        return link @ psi[*column, y] if staggered else psi[*column, y] @ link.T

    def hops(mu: fw.Direction) -> Any:
        step = 2 * mu if staggered else 1 * mu
        return carried(V[mu, x], x + step) + carried(V[mu, x - step].H, x - step)

    return (psi[*column, x] + epsilon * fw.sum_over(x.directions[:3], hops)) / (1 + 6 * epsilon)


@fw.kernel
def smear_source(x: fw.Site, out: Any, V: Any, psi: Any, epsilon: float) -> None:
    out[x] = wuppertal_step(x, V, psi, epsilon)


@fw.kernel(tune=True)
def smear_sink(x: fw.Site, k: fw.Scalar, out: Any, V: Any, S: Any, epsilon: float) -> None:
    out[k, x] = wuppertal_step(x, V, S, epsilon, k)


class Wuppertal:
    """Gauge-covariant Gaussian smearing of quarks in space.

    A step is psi <- (psi + epsilon H psi) / (1 + 6 epsilon), where H sums the six neighbours in
    space. It is that of Guesken, Nucl. Phys. B Proc. Suppl. 17 (1990) 361. Staggered quarks hop by
    two sites, which keeps their taste.

    Args:
        D: An operator of the quarks. The smearing serves all others of its representation too.
        links: The links to hop with, which are usually smeared in space first. They are copied.
        epsilon: The weight of each neighbour.

    Example:
        smear = Wuppertal(D, ape_smear(U, 0.3, 50), epsilon=0.2)
        S = smear(Propagator(D, smear(point_source(D), 40)), 40)
    """

    def __init__(self, D: Dirac, links: GaugeField, epsilon: float) -> None:
        R, staggered = D._representation, spins_of(D.element) == 1
        if not isinstance(links, GaugeField) or (links.lattice, links.group) != (D.domain, R.group):
            raise fw.FieldwrightError(
                f"smearing needs a gauge field of {R.group} on {D.domain}, not {links!r}"
            )
        require_known_boundaries(links)
        if not 0 < epsilon < math.inf:
            raise fw.FieldwrightError(f"the smearing's epsilon is above 0, not {epsilon}")
        self._epsilon, self._element = float(epsilon), D.element
        self._links = links.like(link_element(R), precision="double")
        smearing_links(links.domain, self._links, links, R, staggered)

    def __call__(self, quarks: Quarks, steps: int) -> Quarks:
        """Smear a source, or the sink of a propagator.

        Args:
            quarks: A source or a `Propagator`. It is left unchanged.
            steps: How many steps to take.

        Returns:
            A new source or propagator, or for no steps the same one.
        """
        if steps not in range(MAX_STEPS + 1):
            raise fw.FieldwrightError(f"smearing takes from 0 to {MAX_STEPS:,} steps, not {steps}")
        field = quarks.field if isinstance(quarks, Propagator) else quarks
        if (field.domain, field.element) != (self._links.lattice, self._element):
            raise fw.FieldwrightError(f"this smearing is for other quarks than those of {field}")
        if steps == 0:
            return quarks
        smear: Any = self._smear_sink if isinstance(quarks, Propagator) else self._smear_source
        with fw.region("smearing"):
            return cast(Quarks, smear(quarks, steps))

    def levels(self, quarks: Quarks, levels: Sequence[int]) -> Iterator[Quarks]:
        """Smear to several levels, each going on from the last.

        Args:
            quarks: A source or a `Propagator`.
            levels: The numbers of steps, rising.

        Returns:
            The smeared source or propagator at each level in turn.
        """
        if list(levels) != sorted(levels):
            raise fw.FieldwrightError(f"levels of smearing must rise, unlike {list(levels)}")
        for done, level in zip([0, *levels], levels, strict=False):
            quarks = self(quarks, level - done)
            yield quarks

    def _smear_sink(self, S: Propagator, steps: int) -> Propagator:
        columns = S.field.lattice.times(S.field.indices[0])
        return S._with_field(self._iterate(smear_sink, columns, S.field, S.field.like(), steps))

    def _smear_source(self, source: fw.Field, steps: int) -> fw.Field:
        """Smear only the time slices on which the source is not zero."""
        origin, times = origin_of(source), occupied_times(source) or [0]
        lattice = source.lattice
        slices = lattice.box((0, 0, 0, times[0]), (*lattice.shape[:3], times[-1] + 1))
        is_known = isinstance(source, Source)
        result = new_source(source, source.batch["rhs"], origin) if is_known else source.like()
        return self._iterate(smear_source, slices, source, result, steps)

    def _iterate(
        self, kernel: Any, domain: fw.Domain, start: fw.Field, result: fw.Field, steps: int
    ) -> fw.Field:
        """The steps go back and forth between `result` and a spare field, and end in `result`."""
        spare = result.like()
        pairs, is_even = divmod(int(steps) - 1, 2)

        def step(out: fw.Field, psi: fw.Field) -> None:
            kernel(domain, out, self._links, psi, self._epsilon)

        step(spare if is_even else result, start)
        if is_even:
            step(result, spare)
        with fw.record() as two_steps:
            step(spare, result)
            step(result, spare)
        for _ in range(pairs):
            two_steps()
        return result
