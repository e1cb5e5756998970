"""The two beams, and the densities of the partons in them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events import splines
from fieldwright.amplitudes.events.lhapdf import Grid

#: The sign of a hadron's quarks against those of a proton. A fixed beam is the particle itself.
CHARGES = {"proton": 1, "antiproton": -1, "fixed": 0}


class Beams(NamedTuple):
    energies: tuple[float, ...]
    kinds: tuple[str, ...]
    #: Of both together, in their rest frame, and the rapidity of that frame.
    energy: float
    rapidity: float

    @classmethod
    def of(cls, energies: Sequence[float], kinds: Sequence[str], masses: Sequence[float]) -> Beams:
        for energy, mass in zip(energies, masses, strict=True):
            if energy < mass:
                raise fw.FieldwrightError(f"a beam of {energy:g} GeV is below its mass of {mass:g}")
        (E1, E2), (m1, m2) = energies, masses
        forward, backward = E1 + math.sqrt(E1**2 - m1**2), E2 + math.sqrt(E2**2 - m2**2)
        plus, minus = forward + m2**2 / backward, backward + m1**2 / forward
        return cls(
            tuple(energies), tuple(kinds), math.sqrt(plus * minus), math.log(plus / minus) / 2
        )

    @property
    def hadrons(self) -> list[int]:
        return [beam for beam, kind in enumerate(self.kinds) if kind != "fixed"]

    @property
    def has_partons(self) -> bool:
        return bool(self.hadrons)


class Densities(NamedTuple):
    """A grid on the device, interpolated bicubically in log x and log Q^2."""

    in_x: Any
    in_q2: Any
    values: Any
    #: No density is less, since a set may ask for positive ones.
    floor: float

    @classmethod
    def of(cls, grid: Grid) -> Densities:
        values = splines.with_neighbours(np.pad(grid.xf, [(0, 0), (1, 1), (0, 0)], "edge"))
        return cls(
            splines.intervals(np.log(grid.x)),
            splines.intervals(2 * np.log(grid.Q)),
            fw.Buffer(values.shape[:3], fw.Element((4,), "real")).assign(values),
            {1: 0.0, 2: 1e-10}.get(int(grid.metadata.number("ForcePositive", 0)), -math.inf),
        )

    def at(self, log_x: fw.Scalar, log_q2: fw.Scalar) -> tuple[Any, fw.Scalar]:
        """x f as a function of a flavour's place in the grid, and if the point is beyond it."""
        i, along_x, x_beyond = splines.stencil(self.in_x, log_x)
        k, along_q2, q2_beyond = splines.stencil(self.in_q2, log_q2)

        def xf(flavour: fw.Scalar) -> fw.Scalar:
            rows = fw.Vector(along_x.inner(self.values[flavour, k + row, i]) for row in range(4))
            return fw.maximum(along_q2.inner(rows), self.floor)

        return xf, x_beyond | q2_beyond
