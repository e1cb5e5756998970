"""Closed quark loops from diluted noise, and the disconnected correlators that they make."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.gauge.field import is_open
from fieldwright.lattice.measurements.mesons import Gamma, gamma_pairs, one_gamma
from fieldwright.lattice.measurements.plane_waves import (
    AT_REST,
    Origin,
    add_to_slice,
    checked_momentum,
    sum_by_slice,
)
from fieldwright.lattice.measurements.propagators import Propagator, default_solver
from fieldwright.lattice.measurements.sources import (
    DILUTIONS,
    checked_dilution,
    quark_times,
    random_source,
    spins_of,
)


@fw.kernel
def loop_contraction(x: fw.Site, sums: Any, S: Any, noise: Any) -> None:
    """The spin matrix tr_colour[S noise^H], summed over the columns."""
    psi, eta = S[x.member("rhs"), x], noise[x]
    if spins_of(noise.element) == 1:
        add_to_slice(x, sums, fw.Matrix([[eta.inner(psi)]]))
    else:
        add_to_slice(x, sums, fw.Matrix.build((4, 4), lambda a, b: eta.row(b).inner(psi.row(a))))


class Loops:
    """Estimates of the closed loops tr[Gamma S(x, x)] on each time slice, for every Gamma.

    Args:
        D: The Dirac operator, with one mass.
        random: The stream to draw the noise from.
        samples: How many independent estimates to make.
        dilution: Any of "time", "spin", "colour" and "even_odd". Each multiplies the solves of a
            sample, and lowers its noise.
        solver: As for `Propagator`.
        momentum: The three integers n of the momentum p = 2 pi n / L.
        smear: What to do to both ends of the line, such as `lambda q: wuppertal(q, 40)`.

    Attributes:
        iterations: The solver's iterations, summed over all columns.
        true_residual: The largest true residual among them.

    Example:
        eta_prime = Mesons(S).correlator() + 2 * Loops(D, fw.Random(1), 16).disconnected()
    """

    def __init__(
        self,
        D: Dirac,
        random: fw.Random,
        samples: int,
        dilution: str | Collection[str] = ("time", "spin"),
        solver: Any = None,
        momentum: Sequence[int] = AT_REST,
        *,
        smear: Callable[[Any], Any] | None = None,
    ) -> None:
        diluted = checked_dilution(dilution, ("time", *DILUTIONS))
        momentum = checked_momentum(momentum)
        if samples < 1:
            raise fw.FieldwrightError(f"loops need at least one sample, not {samples}")
        spins = spins_of(D.element)
        times = quark_times(D.domain) if "time" in diluted else [None]
        solver = solver or default_solver(samples * len(times) * spins)
        smear = smear or (lambda quarks: quarks)
        self._lattice, self._momentum = D.domain, momentum
        #: The loops at p, and at -p for the other end of a correlator: by sample, time and spins.
        self._loops = {
            p: np.zeros((samples, D.domain.shape[3], spins, spins), complex)
            for p in (momentum, tuple(-n for n in momentum))
        }
        self.iterations, self.true_residual = 0, 0.0
        for sample, time in itertools.product(range(samples), times):
            noise = random_source(D, random, time, diluted - {"time"})
            S = smear(Propagator(D, smear(noise), solver))
            self.iterations += S.iterations
            self.true_residual = max(self.true_residual, S.true_residual)
            for p, loops in self._loops.items():
                loops[sample] += sum_by_slice(
                    loop_contraction,
                    (S.field, noise),
                    noise,
                    Origin(momentum=p),
                    fw.Element((spins, spins)),
                )
            del S, noise  # Free their memory for the next solve.

    def trace(self, gamma: Gamma = "scalar") -> np.ndarray:
        """Give the sum of exp(-i p x) tr[Gamma S(x, x)] over each time slice.

        Args:
            gamma: A 4 x 4 matrix, or the name of a channel that has one. Staggered quarks have
                only "scalar".

        Returns:
            A complex array by sample and by the lattice's time.
        """
        matrix = np.eye(1) if self._is_staggered_scalar(gamma) else one_gamma(gamma)
        return np.asarray(np.einsum("ab,stba->st", matrix, self._loops[self._momentum]))

    def disconnected(
        self, sink: Gamma = "pseudoscalar", source: Gamma | None = None, other: Loops | None = None
    ) -> np.ndarray:
        """Give the disconnected part of <O_sink(t) O_source(0)^H>, for O = q-bar Gamma q.

        It has the sign and normalisation of `Mesons`, and is averaged over the source's time.
        Products of a sample with itself are left out, since they are biased. The product of the
        ensemble's mean loops, which the scalar has, is not subtracted.

        Args:
            sink: The sink's Gamma, as for `Mesons`.
            source: The source's Gamma, if it is another.
            other: The loops at the source, if they are those of another flavour or smearing.

        Returns:
            A complex number for each time since the source.
        """
        other, opposite = other or self, tuple(-n for n in self._momentum)
        if is_open(self._lattice):
            raise fw.FieldwrightError(
                "open boundaries allow no mean over the source's time; multiply `trace` yourself"
            )
        loops = self._loops[self._momentum]
        is_alike = (other._lattice, other._momentum) == (self._lattice, self._momentum)
        if not is_alike or other._loops[opposite].shape != loops.shape:
            raise fw.FieldwrightError("both loops need the same lattice, momentum and samples")
        samples, extent = loops.shape[:2]
        if samples < 2:
            raise fw.FieldwrightError("a disconnected correlator needs at least two samples")
        if all(map(self._is_staggered_scalar, [sink, sink if source is None else source])):
            at_sink = at_source = np.ones((1, 1, 1))
        else:
            at_sink, at_source = gamma_pairs(sink, source)
        later = np.einsum("kab,stba->kst", at_sink, loops)
        earlier = np.einsum("kab,stba->kst", at_source, other._loops[opposite])
        of_other_samples = earlier.sum(axis=1, keepdims=True) - earlier
        products = [(np.roll(later, -t, axis=2) * of_other_samples).mean() for t in range(extent)]
        return np.asarray(np.array(products) / ((samples - 1) * self._lattice.volume // extent))

    def _is_staggered_scalar(self, gamma: Gamma) -> bool:
        is_staggered = self._loops[self._momentum].shape[-1] == 1
        if is_staggered and not (isinstance(gamma, str) and gamma == "scalar"):
            raise fw.FieldwrightError(
                'the loops of staggered quarks have only the channel "scalar"'
            )
        return is_staggered
