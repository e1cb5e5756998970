"""Apparent horizons, as surfaces r(theta, phi) around a centre on which the expansion vanishes.

ln r is a sum of harmonics. Each step divides the expansion by what the stability operator is for a
round hole, as in Gundlach's fast flow, Phys. Rev. D 57, 863 (1998).
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.relativity.diagnostics.harmonics import Sphere, modes
from fieldwright.relativity.equations.curvature import Geometry
from fieldwright.relativity.equations.tensors import AXES, epsilon, tensor, vector
from fieldwright.relativity.fixed_point import fixed_point
from fieldwright.relativity.mesh.interpolation import Probe, at_point
from fieldwright.relativity.mesh.level import Level
from fieldwright.relativity.mesh.spacetime import Spacetime

_L_MAX = 10
#: The numbers of derivatives by theta and phi with which a surface is given.
_DERIVATIVES = ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
#: The flow stops at this change of ln r, and an accelerated iteration goes on to the tolerance.
_NEAR, _TOLERANCE = 3e-3, 1e-8
_ITERATIONS = 60


@fw.kernel
def expansion(x: fw.Site, found: Any, jets: Any, surface: Any) -> None:
    """With the element of area and, for that, the flux of momentum."""
    geometry, (point,) = Geometry(at_point(jets, x)), x.coordinates
    metric, K = geometry.physical_metric, geometry.extrinsic_curvature
    # The first and second derivatives of the position along the surface's two angles.
    a, b, aa, ab, bb = (vector(surface[point, n, i] for i in AXES) for n in range(5))
    q_aa, q_ab, q_bb = (metric["ij"] * v["i"] * w["j"] for v, w in ((a, a), (a, b), (b, b)))
    area = fw.sqrt(q_aa * q_bb - q_ab**2)
    outward = tensor("i", epsilon["ijk"] * a["j"] * b["k"])
    raised = tensor("i", geometry.u.chi() * (geometry.gUU["ij"] * outward["j"]))
    scale = 1 / fw.sqrt(raised["i"] * outward["i"])
    bending = tensor("ij", scale * outward["k"] * geometry.physical_connection["kij"] + K["ij"])
    k_aa, k_ab, k_bb = (
        scale * (outward["i"] * second["i"]) + bending["ij"] * v["i"] * w["j"]
        for v, w, second in ((a, a, aa), (a, b, ab), (b, b, bb))
    )
    theta = -(q_bb * k_aa - 2 * q_ab * k_ab + q_aa * k_bb) / area**2
    flux = tensor("i", scale * (K["ij"] * raised["j"] - geometry.K * outward["i"]))
    for n, value in enumerate([theta, area, *map(flux, AXES)]):
        found[n, x] = value


class Horizon(NamedTuple):
    #: Christodoulou's, from the irreducible mass and the spin.
    mass: float
    irreducible_mass: float
    #: The angular momentum about the coordinate axes through its centroid.
    sx: float
    sy: float
    sz: float
    x: float
    y: float
    z: float
    smallest_radius: float
    largest_radius: float

    @property
    def dimensionless_spin(self) -> float:
        return math.hypot(self.sx, self.sy, self.sz) / self.mass**2


class HorizonFinder:
    """Each search starts from a sphere, so that none depends on an earlier one."""

    def __init__(self, spacetime: Spacetime) -> None:
        self._spacetime, self._sphere = spacetime, Sphere(_L_MAX + 6)
        sphere, terms = self._sphere, modes(0, _L_MAX)

        def real(m: int, Y: np.ndarray) -> Any:
            return (Y.imag if m < 0 else Y.real) * math.sqrt(2 if m else 1)

        self._basis = {
            d: np.column_stack([real(m, sphere.harmonic(0, ell, m, *d)) for ell, m in terms])
            for d in ((0, 0), *_DERIVATIVES)
        }
        self._directions = cache(sphere.directions)
        self._projection = self._basis[0, 0].T * sphere.solid_angles
        self._stiffness = np.array([ell * (ell + 1) + 1 for ell, _ in terms])
        self._probe = Probe(len(sphere), spacetime.scheme.variables, spacetime.scheme.order)
        self._surface = fw.Buffer((len(sphere), len(_DERIVATIVES), 3))
        self._found = fw.Field(self._probe.points, indices=5)

    def _embedding(self, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points from the centre, and their derivatives."""
        n = self._directions
        ln_r, t, p, tt, tp, pp = ((basis @ shape)[:, None] for basis in self._basis.values())
        derivatives = [
            t * n() + n(1),
            p * n() + n(0, 1),
            (tt + t**2) * n() + 2 * t * n(1) + n(2),
            (tp + t * p) * n() + t * n(0, 1) + p * n(1) + n(1, 1),
            (pp + p**2) * n() + 2 * p * n(0, 1) + n(0, 2),
        ]
        return np.exp(ln_r) * n(), np.stack(np.exp(ln_r) * derivatives, 1)

    def _measure(self, shape: np.ndarray, centre: np.ndarray, box: tuple[Level, int] | None) -> Any:
        """For each point: the expansion, the area for a solid angle, and the flux."""
        points, derivatives = self._embedding(shape)
        if not np.isfinite(points).all() or not (
            box := box or self._spacetime.finest_holding(centre + points)
        ):
            return None
        level, number = box
        corner = level.corners.to_numpy()[number]
        too_small = np.linalg.norm(points, axis=1).min() < level.plan.spacing
        if too_small or level.plan.room(corner, centre + points) < -level.frame.buffers / 2:
            return None
        self._probe.place(centre + points, level.plan, corner)
        self._probe.read(level.state.member(box=number))
        expansion(
            self._probe.points, self._found, self._probe.jets, self._surface.assign(derivatives)
        )
        theta, area, *flux = self._found.to_numpy().T
        return theta, area / np.sin(self._sphere.theta), np.transpose(flux)

    def find(self, centre: np.ndarray, radius: float, around: np.ndarray) -> Horizon | None:
        """The one that a sphere of this radius flows to, if it encloses the points `around`."""
        box = None

        def improve(shape: np.ndarray) -> np.ndarray | None:
            if not (measured := self._measure(shape, centre, box)):
                return None
            theta, area, _ = measured
            change = self._projection @ (theta * np.sqrt(area)) / self._stiffness
            return shape - change * min(0.7, 0.15 / np.abs(self._basis[0, 0] @ change).max())  # type: ignore[no-any-return]

        shape: Any = self._projection @ np.full(len(self._sphere), math.log(radius))
        for _ in range(_ITERATIONS):
            before, shape = shape, improve(shape)
            if shape is None or not np.abs(shape - before).max() > _NEAR:
                break
        if shape is not None:  # From here on in one box, since a change of box is a jump.
            box = self._spacetime.finest_holding(centre + self._embedding(shape)[0])
            shape = fixed_point(improve, shape, _TOLERANCE, _ITERATIONS)
        if shape is None or not (measured := self._measure(shape, centre, box)):
            return None
        points, inner = self._embedding(shape)[0], around - centre
        nearest = points[(inner @ self._sphere.directions().T).argmax(1)]
        if (np.linalg.norm(inner, axis=1) > np.linalg.norm(nearest, axis=1)).any():
            return None
        return self._horizon(centre + points, *measured[1:])

    def _horizon(self, points: np.ndarray, area: np.ndarray, flux: np.ndarray) -> Horizon:
        dA = area * self._sphere.solid_angles
        centroid = dA @ points / dA.sum()
        spin = dA @ np.cross(points - centroid, flux) / (8 * np.pi)
        irreducible = math.sqrt(dA.sum() / (16 * np.pi))
        mass = math.sqrt(irreducible**2 + spin @ spin / (4 * irreducible**2))
        radii = np.linalg.norm(points - centroid, axis=1)
        return Horizon(*map(float, (mass, irreducible, *spin, *centroid, radii.min(), radii.max())))
