"""Parton densities in a kernel, interpolated and extrapolated as LHAPDF does it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.beams import splines
from fieldwright.amplitudes.beams.lhapdf import PdfGrid

#: The least density for each value of a set's `ForcePositive`.
_FLOORS = {"0": -math.inf, "1": 0.0, "2": 1e-10}
#: The relative step of the difference that gives the anomalous dimension at the lowest scale.
_STEP_IN_Q2 = 0.01


@fw.function
def _continued(t: fw.Scalar, edge: fw.Scalar, inner: fw.Scalar) -> fw.Scalar:
    """The value at t from those at 0 and 1: as a power if both are well above 0, else linearly."""
    is_positive = (edge > 1e-3) & (inner > 1e-3)
    ratio = fw.where(is_positive, inner, 1.0) / fw.where(is_positive, edge, 1.0)
    return fw.where(is_positive, edge * fw.exp(t * fw.log(ratio)), edge + t * (inner - edge))


def _towards_zero(log_ratio: fw.Scalar, edge: fw.Scalar, inner: fw.Scalar) -> fw.Scalar:
    """The density at Q^2 = ratio Q_min^2, from the values at Q_min^2 and 1% above it.

    The power of Q^2 goes from the anomalous dimension at the edge to 1, so that x f vanishes.
    """
    is_tiny = abs(edge) < 1e-5
    slope = (inner - edge) / fw.where(is_tiny, 1.0, edge) / _STEP_IN_Q2
    anomalous, ratio = fw.where(is_tiny, 1.0, fw.maximum(slope, -2.5)), fw.exp(log_ratio)
    return edge * fw.exp((anomalous * ratio + 1 - ratio) * log_ratio)


class Densities(NamedTuple):
    """A grid on the device, interpolated bicubically in log x and log Q^2.

    Beyond it, LHAPDF's `continuation` is MSTW's extrapolation (arXiv:1412.7420).
    """

    #: The intervals between the knots in log x and in log Q^2.
    in_x: Any
    in_q2: Any
    #: For each flavour, knot in Q^2 and interval in x: x f at the four knots around it.
    values: Any
    #: No density is less, since a set may ask for positive ones.
    floor: float
    extrapolator: str
    #: The first, second and last knot in log x. The first, last but one and last in log Q^2.
    x_edges: tuple[float, ...]
    q2_edges: tuple[float, ...]

    @classmethod
    def of(cls, grid: PdfGrid) -> Densities:
        values = splines.with_neighbours(np.pad(grid.xf, [(0, 0), (1, 1), (0, 0)], "edge"))
        log_x, log_q2 = np.log(grid.x), 2 * np.log(grid.Q)
        return cls(
            splines.intervals(log_x),
            splines.intervals(log_q2),
            fw.Buffer(values.shape[:3], fw.Element((4,), "real")).assign(values),
            _FLOORS[grid.metadata.choice("ForcePositive", list(_FLOORS))],
            grid.metadata.choice("Extrapolator", ["continuation", "nearest", "error"]),
            tuple(log_x[[0, 1, -1]].tolist()),
            tuple(log_q2[[0, -2, -1]].tolist()),
        )

    def at(self, log_x: fw.Scalar, log_q2: fw.Scalar) -> tuple[Any, fw.Scalar]:
        """x f as a function of a flavour's place in the grid, and whether the set has none here."""
        in_x, x_beyond = splines.stencil(self.in_x, log_x)
        in_q2, q2_beyond = splines.stencil(self.in_q2, log_q2)
        beyond, above_x = x_beyond | q2_beyond, x_beyond & (log_x > self.x_edges[-1])

        def xf(flavour: fw.Scalar) -> fw.Scalar:
            value = self._interpolated(flavour, in_x, in_q2)
            if self.extrapolator == "continuation":
                # A loop of one turn or none, so that points inside the grid do not pay for it.
                value = fw.fold(
                    fw.where(beyond, 1, 0),
                    lambda turn, _: self._extrapolated(flavour, log_x, log_q2),
                    value,
                )
            return fw.maximum(value, self.floor)

        return xf, {"continuation": above_x, "nearest": False, "error": beyond}[self.extrapolator]

    def _interpolated(self, flavour: fw.Scalar, in_x: Any, in_q2: Any) -> fw.Scalar:
        (i, along_x), (k, along_q2) = in_x, in_q2
        rows = fw.Vector(along_x.inner(self.values[flavour, k + row, i]) for row in range(4))
        return along_q2.inner(rows)

    def _extrapolated(self, flavour: fw.Scalar, log_x: fw.Scalar, log_q2: fw.Scalar) -> fw.Scalar:
        """The density beyond the grid, from its nearest point and the neighbours further inside."""
        (x_min, x_second, _), (q2_min, q2_before, q2_max) = self.x_edges, self.q2_edges
        is_low = log_q2 < q2_min
        q2_inner = fw.where(is_low, q2_min + math.log1p(_STEP_IN_Q2), q2_before)

        def corner(k: fw.Scalar, found: Any) -> Any:
            """One of those four values. A loop over them keeps the kernel short."""
            in_x, _ = splines.stencil(self.in_x, fw.where(k < 2, log_x, x_second))
            in_q2, _ = splines.stencil(self.in_q2, fw.where((k & 1) == 0, log_q2, q2_inner))
            return (*found[1:], self._interpolated(flavour, in_x, in_q2))

        corners = fw.fold(4, corner, (0.0,) * 4)
        nearest, in_q2, in_x, in_both = corners  # The others are a step further inside.
        # Each is zero if its variable is within the grid.
        t_x = fw.minimum(log_x - x_min, 0) / (x_second - x_min)
        t_q2 = fw.maximum(log_q2 - q2_max, 0) / (q2_before - q2_max)
        # Below the grid's scales, x is continued first. Otherwise Q^2 is.
        t, along, across = fw.where(is_low, (t_x, in_x, in_q2), (t_q2, in_q2, in_x))
        edge, inner = _continued(t, nearest, along), _continued(t, across, in_both)
        low = _towards_zero(fw.minimum(log_q2 - q2_min, 0), edge, inner)
        return fw.where(is_low, low, _continued(t_x, edge, inner))
