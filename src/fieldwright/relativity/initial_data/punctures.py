"""Bowen-York data for one or two holes, by the spectral method of Ansorg, Bruegmann and Tichy,
Phys. Rev. D 70, 064011 (2004).

psi = 1 + sum m / 2r + u, and the constraint is Laplacian(u) = -A_ij A^ij / 8 psi^7. In prolate
spheroidal coordinates the Laplacian separates, so it is inverted exactly and the rest iterated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

import fieldwright as fw
from fieldwright.relativity.equations.tensors import (
    AXES,
    Tensor,
    delta,
    epsilon,
    symmetric,
    tensor,
    vector,
)
from fieldwright.relativity.equations.variables import Values, by_slot
from fieldwright.relativity.fixed_point import fixed_point

RESOLUTION = (50, 50, 26)
MAX_RESOLUTION = 128
_TOLERANCE = 1e-11
#: A cell that lies on a puncture counts as this far from it.
_TINY = 1e-12


class Puncture(NamedTuple):
    """The spin is an angular momentum, and not divided by the squared mass."""

    mass: float
    position: Sequence[float] = (0.0, 0.0, 0.0)
    momentum: Sequence[float] = (0.0, 0.0, 0.0)
    spin: Sequence[float] = (0.0, 0.0, 0.0)


def _distance(x: Sequence[Any], point: Sequence[Any]) -> Any:
    return fw.sqrt(sum((a - b) ** 2 for a, b in zip(x, point, strict=True)) + _TINY**2)


def _bowen_york(x: Sequence[Any], punctures: Sequence[Puncture]) -> Tensor:
    terms = []
    for hole in punctures:
        per_r, P, S = 1 / _distance(x, hole.position), vector(hole.momentum), vector(hole.spin)
        n = vector((a - b) * per_r for a, b in zip(x, hole.position, strict=True))
        lever = 1.5 * P["i"] + 3 * per_r * (epsilon["ikl"] * S["k"] * n["l"])
        across = 1.5 * (P["k"] * n["k"]) * (delta["ij"] - n["i"] * n["j"])
        half = tensor("ij", lever * n["j"])
        terms.append(per_r**2 * (half["ij"] + half["ji"] - across))
    return symmetric("ij", sum(terms[1:], terms[0]))


class Series(NamedTuple):
    """u = (A - 1) sum c[a, b, m] T_a(A) T_b(B) wave_m(phi), around foci at centre +- b axes[0]."""

    coefficients: Any
    centre: Any
    axes: Any
    b: Any

    def at(self, x: Sequence[fw.Scalar]) -> fw.Scalar:
        along, y, z = (
            sum(e[i] * (x[i] - self.centre[i]) for i in AXES) / self.b for e in self.axes
        )
        rho = fw.sqrt(y**2 + z**2 + _TINY**2)
        near, far = (fw.sqrt((along + side) ** 2 + rho**2) for side in (-1, 1))
        cosh_X = fw.maximum((far + near) / 2, 1)
        cos_R = fw.minimum(fw.maximum(along / cosh_X, -1), 1)
        A = 2 * fw.sqrt((cosh_X - 1) / (cosh_X + 1)) - 1
        B = -cos_R / (1 + fw.sqrt(1 - cos_R**2))
        *sizes, waves = self.coefficients.indices

        def chebyshev_sum(count: int, x: fw.Scalar, term: Any) -> Any:
            def add(n: fw.Scalar, state: Any) -> Any:
                total, before, now = state
                return total + now * term(n), now, 2 * x * now - before

            return fw.fold(count, add, (fw.Vector([0.0] * waves), x, 1.0))[0]

        def row(a: fw.Scalar) -> Any:
            modes = range(waves)
            return chebyshev_sum(
                sizes[1], B, lambda b: fw.Vector(self.coefficients[a, b, m] for m in modes)
            )

        turn, phase, total = fw.Complex(y / rho, z / rho), fw.Complex(1.0, 0.0), 0
        for m, mode in enumerate(chebyshev_sum(sizes[0], A, row)):
            phase = phase * turn if m % 2 else phase
            total += mode * (phase.imag if m and m % 2 == 0 else phase.real)
        return (A - 1) * total


def puncture_data(x: Sequence[Any], punctures: Sequence[Puncture], series: Series | None) -> Values:
    psi = 1 + sum(hole.mass / (2 * _distance(x, hole.position)) for hole in punctures)
    lapse = 1 / (psi + series.at(x) if series else psi) ** 2
    return by_slot(
        chi=lapse**2, alpha=lapse, A=symmetric("ij", lapse**3 * _bowen_york(x, punctures)["ij"])
    )


@fw.kernel
def puncture_correction(x: fw.Site, u: Any, points: Any, series: Series) -> None:
    u[x] = series.at([points[axis, x] for axis in AXES])


@dataclass(frozen=True)
class PunctureData:
    """A solution of the constraints. Its `punctures` have their bare masses."""

    punctures: tuple[Puncture, ...]
    puncture_masses: tuple[float, ...]
    adm_mass: float
    _series: Series | None

    @property
    def bare_masses(self) -> tuple[float, ...]:
        return tuple(hole.mass for hole in self.punctures)

    def _on_device(self) -> Series | None:
        if not (series := self._series):
            return None
        table = fw.Buffer(series.coefficients.shape).assign(series.coefficients)
        return Series(table, series.centre.tolist(), series.axes.tolist(), series.b)

    def u(self, points: Any) -> np.ndarray:
        """The regular part of the conformal factor, at an array of points by three coordinates."""
        u = fw.Field(fw.Lattice([len(points)], ranks=1))
        if series := self._on_device():
            places = u.like(indices=3).assign(np.asarray(points, float))
            puncture_correction(u.domain, u, places, series)
        return u.to_numpy()

    def summary(self) -> dict[str, Any]:
        return {
            "bare_masses": list(self.bare_masses),
            "puncture_masses": list(self.puncture_masses),
            "adm_mass": self.adm_mass,
        }


class _Collocation:
    """Points in A = 2 tanh(X/2) - 1, B = tan(R/2 - pi/4) and phi, and the Laplacian's inverse."""

    def __init__(self, resolution: Sequence[int]) -> None:
        (A, self._fit_A, dA), (B, self._fit_B, dB) = map(self._chebyshev, resolution[:2])
        count = resolution[2]
        self.A, phi = A[:, None, None], 2 * np.pi * np.arange(count) / count
        X, R = 2 * np.arctanh((A + 1) / 2), np.pi / 2 + 2 * np.arctan(B)
        self._m = (np.arange(count) + 1) // 2
        is_sine = (np.arange(count) % 2 == 0) & (self._m > 0)
        self._fit_phi = np.linalg.inv(np.cos(np.outer(phi, self._m) - is_sine * np.pi / 2))
        rho = np.outer(np.sinh(X), np.sin(R))[..., None]
        along = np.outer(np.cosh(X), np.cos(R))[..., None] + 0 * phi
        self.points = np.array([along, rho * np.cos(phi), rho * np.sin(phi)])
        self._volume = np.add.outer(np.sinh(X) ** 2, np.sin(R) ** 2)[..., None]

        # The equation is divided by A - 1, so that it is a sum of operators on A and on B alone.
        f, df = 1 - (A + 1) ** 2 / 4, -(A + 1) / 2
        of_u = (f**2)[:, None] * (dA @ dA), (f * df + f / np.tanh(X))[:, None] * dA
        in_A = (
            sum(of_u)
            + ((2 * f**2)[:, None] * dA + np.diag(f * df + f / np.tanh(X))) / (A - 1)[:, None]
        )
        f = (1 + B**2) / 2
        in_B = (f**2)[:, None] * (dB @ dB) + (f * B + f / np.tan(R))[:, None] * dB
        self._modes = []
        for m in self._m:
            (a, left), (b, right) = (
                np.linalg.eig(operator - np.diag(m**2 / s**2))
                for operator, s in ((in_A, np.sinh(X)), (in_B, np.sin(R)))
            )
            self._modes.append(
                (left, np.linalg.inv(left), np.add.outer(a, b), right, np.linalg.inv(right))
            )

    @staticmethod
    def _chebyshev(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes, the matrix from values to coefficients, and that of the derivative."""
        nodes = chebyshev.chebpts1(count)
        fit = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        return nodes, fit, chebyshev.chebvander(nodes, count - 2) @ chebyshev.chebder(fit)

    def solve(self, source: np.ndarray) -> np.ndarray:
        """The v = u / (A - 1) for which the Laplacian of u is the source, if b = 1."""
        waves = (source * self._volume / (self.A - 1)) @ self._fit_phi.T
        for m, (left, to_left, eigenvalues, right, to_right) in enumerate(self._modes):
            waves[..., m] = (
                left @ (to_left @ waves[..., m] @ to_right.T / eigenvalues) @ right.T
            ).real
        return waves @ np.linalg.inv(self._fit_phi).T  # type: ignore[no-any-return]

    def coefficients(self, v: np.ndarray) -> Any:
        return np.einsum(
            "ai,bj,mk,ijk->abm", self._fit_A, self._fit_B, self._fit_phi, v, optimize=True
        )


def _checked(punctures: Sequence[Puncture], resolution: Sequence[int]) -> list[Puncture]:
    if len(resolution) != 3 or not all(4 <= n <= MAX_RESOLUTION for n in resolution):
        raise fw.FieldwrightError(f"a resolution is three numbers from 4 to {MAX_RESOLUTION}")
    holes: list[Puncture] = []
    for n, (mass, *vectors) in enumerate(punctures, 1):
        if any(len(v) != 3 for v in vectors) or not np.isfinite(vectors).all():
            raise fw.FieldwrightError(
                f"puncture {n}: a position, momentum or spin is three finite numbers"
            )
        if not 0 < mass < math.inf:
            raise fw.FieldwrightError(f"puncture {n}: the mass must be positive, not {mass}")
        holes.append(Puncture(float(mass), *(tuple(map(float, v)) for v in vectors)))
        if any(math.dist(holes[-1].position, other.position) < 1e-6 * mass for other in holes[:-1]):
            raise fw.FieldwrightError(f"puncture {n} lies on another")
    if not holes or (len(holes) > 2 and np.any([hole[2:] for hole in holes])):
        raise fw.FieldwrightError("give one or two punctures, or more if none has momentum or spin")
    return holes


def _foci(holes: Sequence[Puncture]) -> Series:
    """A single puncture gets an empty second focus, if it spins then on its axis."""
    first, last = np.array(holes[0].position), np.array(holes[-1].position)
    if len(holes) == 1:
        axis = np.array(holes[0].spin if any(holes[0].spin) else holes[0].momentum)
        last = first - 2 * holes[0].mass * axis / np.linalg.norm(axis)
    axes = np.linalg.qr(np.column_stack([first - last, np.eye(3)]))[0].T
    axes *= np.sign(axes[0] @ (first - last))
    return Series(None, (first + last) / 2, axes, math.dist(first, last) / 2)


def solve_punctures(
    punctures: Sequence[Puncture], *, bare: bool = False, resolution: Sequence[int] = RESOLUTION
) -> PunctureData:
    """Initial data for punctures of the given masses, or if `bare` of these bare masses.

    Without momenta and spins they are Brill and Lindquist's, and there may be more than two.
    """
    holes = _checked(punctures, resolution)
    given, count = np.array([hole.mass for hole in holes]), len(holes)
    apart = np.array([[math.dist(a.position, b.position) or np.inf for b in holes] for a in holes])
    foci, size = _foci(holes) if np.any([hole[2:] for hole in holes]) else None, 0
    if foci:
        mesh, size = _Collocation(resolution), math.prod(resolution)
        x = list(
            foci.b * np.tensordot(foci.axes, mesh.points, (0, 0)) + foci.centre[:, None, None, None]
        )
        A = _bowen_york(x, holes)
        source = -(foci.b**2) / 8 * (A["ij"] * A["ij"])
        potentials = np.stack([1 / (2 * _distance(x, hole.position)) for hole in holes], -1)

    def gains(m: np.ndarray, v: np.ndarray) -> Any:
        """A puncture's mass over its bare mass."""
        u: Any = 0
        if foci:
            mean = mesh.coefficients(v.reshape(resolution))[..., 0]
            u = -2 * chebyshev.chebval2d([-1, -1], [-1, 1], mean)[:count]
        return 1 + u + (m / (2 * apart)).sum(1)

    def improve(unknowns: np.ndarray) -> np.ndarray:
        m, v = given * np.exp(unknowns[:count]), unknowns[count:]
        if foci:
            psi = 1 + potentials @ m + np.maximum((mesh.A - 1) * v.reshape(resolution), 0)
            v = mesh.solve(source / psi**7).ravel()
        return np.concatenate([np.zeros(count) if bare else -np.log(gains(m, v)), v])

    found = fixed_point(improve, np.zeros(count + size), _TOLERANCE, 150)
    if found is None:
        raise fw.FieldwrightError(
            "no puncture data were found for these masses; Bowen-York data reach a spin of about "
            "0.9 times the squared mass, and a smaller one if the momentum is large"
        )
    m, v = given * np.exp(found[:count]), found[count:]
    holes = [hole._replace(mass=float(mass)) for hole, mass in zip(holes, m, strict=True)]
    data = PunctureData(tuple(holes), tuple((m * gains(m, v)).tolist()), float(m.sum()), None)
    if not foci:
        return data
    c = mesh.coefficients(v.reshape(resolution))
    adm_mass = data.adm_mass - 4 * foci.b * float(chebyshev.chebval2d(1, 0, c[..., 0]))
    return replace(data, adm_mass=adm_mass, _series=foci._replace(coefficients=c))
