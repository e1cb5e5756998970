"""RAMBO, a flat phase space (Kleiss, Stirling and Ellis, Comput. Phys. Commun. 40 (1986) 359)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import fieldwright as fw
from fieldwright.amplitudes.model.lorentz import Four, lowered
from fieldwright.amplitudes.phase_space.kinematics import boosted, mass, spatial

_NEWTON_STEPS = 24


def _isotropic(random: Any) -> Any:
    """A massless momentum in any direction, whose energy has the density E exp(-E)."""
    r = random.uniform(4)
    cos, phi = 2 * r[0] - 1, 2 * math.pi * r[1]
    sin = fw.sqrt(1 - cos**2)
    return fw.Vector([1.0, sin * fw.cos(phi), sin * fw.sin(phi), cos]) * -fw.log(r[2] * r[3])


@dataclass(frozen=True)
class Rambo:
    """A phase space with the methods of `Branchings`. It also serves for one outgoing particle."""

    def generate(
        self, slots: Any, b: Four, s: fw.Scalar, masses: Any, random: Any, note: Any
    ) -> Any:
        for k in range(4 * len(masses) - 4):
            note(k, -1)
        if len(masses) == 1:
            return [fw.Vector([fw.sqrt(s), 0.0, 0.0, 0.0])]
        q = [_isotropic(random) for _ in masses]
        q = [boosted(p, lowered(sum(q[1:], q[0])), mass(q)) / mass(q) for p in q]

        # The spatial momenta are scaled so that the energies add up with the masses too.
        def energies(scale: fw.Scalar) -> list[fw.Scalar]:
            return [fw.sqrt(m**2 + (scale * p[0]) ** 2) for m, p in zip(masses, q, strict=True)]

        def newton(_: fw.Scalar, scale: fw.Scalar) -> fw.Scalar:
            slope = sum(scale * p[0] ** 2 / E for p, E in zip(q, energies(scale), strict=True))
            return scale - (sum(energies(scale)) - fw.sqrt(s)) / slope

        scale = fw.fold(_NEWTON_STEPS, newton, fw.sqrt(s))
        return [
            fw.Vector([E, *spatial(p) * scale]) for p, E in zip(q, energies(scale), strict=True)
        ]

    def density(self, slots: Any, b: Four, outgoing: Sequence[Four], masses: Any) -> fw.Scalar:
        n = len(outgoing)
        if n == 1:
            return 1.0
        k = [fw.sqrt(fw.norm2(spatial(p))) for p in outgoing]
        speeds = [size / p[0] for size, p in zip(k, outgoing, strict=True)]
        constant = (math.pi / 2) ** (n - 1) * (2 * math.pi) ** (4 - 3 * n)
        volume = constant / math.factorial(n - 1) / math.factorial(n - 2) * sum(k) ** (2 * n - 3)
        return fw.Vector(k).inner(fw.Vector(speeds)) / (volume * math.prod(speeds))
