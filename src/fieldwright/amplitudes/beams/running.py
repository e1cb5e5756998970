"""The strong coupling at any scale: a table made on the host, and its interpolation in a kernel."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.beams import splines
from fieldwright.amplitudes.beams.metadata import Metadata

#: In GeV. MadGraph's coupling starts at the first, and gains the charm and the bottom quark at the
#: others.
Z_MASS, MADGRAPH_THRESHOLDS = 91.188, (1.42, 4.7)
#: The range of a computed table in GeV, its steps in log Q^2, and the largest coupling in it.
_LOWEST, _HIGHEST, _STEP, _MAX_ALPHA = 0.5, 1e7, 0.02, 2.0
#: The masses in GeV for a set that gives none.
_QUARKS = {"Down": 0.005, "Up": 0.002, "Strange": 0.1, "Charm": 1.29, "Bottom": 4.19, "Top": 172.9}
_HEAVY_QUARKS = "Charm", "Bottom", "Top"


class CouplingTable(NamedTuple):
    """Knots in log Q^2, and the coupling at each.

    As in LHAPDF, the coupling is a power of Q^2 below the table, and constant above it.
    """

    knots: np.ndarray
    values: np.ndarray


class ComputedTable(CouplingTable):
    """A table that was computed, and holds only between its ends."""


class Coupling(NamedTuple):
    """A table of the coupling on the device, interpolated cubically in log Q^2."""

    intervals: Any
    values: Any
    #: The first knot, and d log alpha_s / d log Q^2 below it.
    start: float
    power: float
    #: The range of log Q^2 in which there is a coupling.
    lowest: float
    highest: float

    @classmethod
    def of(cls, table: CouplingTable) -> Coupling:
        knots, values = table
        rows = splines.with_neighbours(values)
        buffer = fw.Buffer(len(rows), fw.Element((4,), "real")).assign(rows)
        second = np.argmax(knots > knots[0])
        power = math.log(values[second] / values[0]) / (knots[second] - knots[0])
        lowest, highest = -math.inf, math.inf
        if isinstance(table, ComputedTable) and np.ptp(values):
            lowest, highest = knots[0], knots[-1]
        lowest = max([lowest, *knots[1:][values[:-1] >= _MAX_ALPHA]])
        return cls(
            splines.intervals(knots), buffer, *map(float, (knots[0], power, lowest, highest))
        )

    def at(self, log_q2: fw.Scalar) -> tuple[fw.Scalar, fw.Scalar]:
        """alpha_s, and whether it has no meaning at this scale, as near the Landau pole."""
        (k, weights), _ = splines.stencil(self.intervals, log_q2)

        def below(turn: fw.Scalar, at_edge: fw.Scalar) -> fw.Scalar:
            return at_edge * fw.exp(self.power * (log_q2 - self.start))

        # A loop of one turn or none, so that scales within the table do not pay for it.
        turns = fw.where(log_q2 < self.start, 1, 0)
        alpha_s = fw.fold(turns, below, weights.inner(self.values[k]))
        return alpha_s, (log_q2 < self.lowest) | (log_q2 > self.highest)


def _beta(n: int, loops: int) -> list[float]:
    """The coefficients in d alpha / d log Q^2 = -sum_k beta_k alpha^(k + 2), with n flavours.

    That at four loops is from van Ritbergen, Vermaseren and Larin (hep-ph/9701390).
    """
    coefficients = (
        11 - 2 * n / 3,
        102 - 38 * n / 3,
        2857 / 2 - 5033 * n / 18 + 325 * n**2 / 54,
        29242.964 - 6946.2896 * n + 405.08904 * n**2 + 1093 * n**3 / 729,
    )
    return [b / (4 * math.pi) ** (k + 1) for k, b in enumerate(coefficients[:loops])]


def _decoupling(alpha: float, light: int, loops: int, upwards: bool) -> float:
    """The coupling's jump at a quark's mass (Chetyrkin, Kniehl and Steinhauser, hep-ph/9706430)."""
    fourth = 5.17035 - 1.00993 * light - 0.0219784 * light**2
    terms = (0, 11 / 72, 0.9720567 - 2633 * light / 31104, fourth)[:loops]
    change = sum(c * (alpha / math.pi) ** (k + 1) for k, c in enumerate(terms))
    return 1 - change if upwards else 1 + change


def _segments(start: float, end: float, masses: Sequence[float]) -> list[tuple[np.ndarray, int]]:
    """The knots from one scale to another, in segments that each have one number of flavours."""
    inner = [mass for mass in masses if min(start, end) < mass < max(start, end)]
    segments = []
    for a, b in itertools.pairwise([start, *sorted(inner, reverse=end < start), end]):
        count = 3 + int(2 * abs(math.log(b / a)) / _STEP)
        flavours = 3 + sum(mass < math.sqrt(a * b) for mass in masses)
        segments.append((np.linspace(2 * math.log(a), 2 * math.log(b), count), flavours))
    return segments


def _runge_kutta_step(alpha: float, h: float, beta: Sequence[float]) -> float:
    """The coupling a step h further in log Q^2, by the classical method of fourth order.

    SciPy's solvers take far longer to import than a table takes. And a checkpoint holds a
    fingerprint of the table to twelve digits, so that no run could resume with another method.
    """

    def slope(a: float) -> float:
        return -sum(b * min(a, _MAX_ALPHA) ** (k + 2) for k, b in enumerate(beta))

    k1 = slope(alpha)
    k2 = slope(alpha + h * k1 / 2)
    k3 = slope(alpha + h * k2 / 2)
    k4 = slope(alpha + h * k3)
    return min(_MAX_ALPHA, alpha + h * (k1 + 2 * k2 + 2 * k3 + k4) / 6)


def solved(alpha_s: float, scale: float, loops: int, masses: Sequence[float]) -> CouplingTable:
    """The solution of the renormalisation group equation that is `alpha_s` at `scale`.

    There are three light quarks, and those of these masses.
    """

    def towards(end: float) -> list[tuple[float, float]]:
        points, alpha, before = [], alpha_s, 3 + sum(mass < scale for mass in masses)
        for knots, flavours in _segments(scale, end, masses):
            if flavours != before:
                alpha *= _decoupling(alpha, min(flavours, before), loops, flavours > before)
            before = flavours
            beta, h = _beta(flavours, loops), knots[1] - knots[0]
            points.append((knots[0], alpha))
            for knot in knots[1:]:
                alpha = _runge_kutta_step(alpha, h, beta)
                points.append((knot, alpha))
        return points

    knots, values = np.transpose([*reversed(towards(_LOWEST)), *towards(_HIGHEST)])
    return ComputedTable(knots, values)


def _expanded(log_ratio: np.ndarray, beta: Sequence[float]) -> np.ndarray:
    """The coupling as a series in 1 / log(Q^2 / Lambda^2), to as many loops as `beta` has."""
    b0, *higher = np.pad(beta, (0, 4 - len(beta)))
    b1, b2, b3 = (b / b0 for b in higher)
    y, L = 1 / (b0 * log_ratio), np.log(log_ratio)
    fourth = b1**3 * (L**3 - 2.5 * L**2 - 2 * L + 0.5) + 3 * b1 * b2 * L - b3 / 2
    terms = (1, -b1 * L, b1**2 * (L**2 - L - 1) + b2, -fourth)
    return np.asarray(sum(term * y ** (k + 1) for k, term in enumerate(terms[: len(beta)])))


def of_param_card(alpha_s: float) -> CouplingTable:
    """The coupling as MadGraph runs it without a PDF set: at two loops, up to five flavours."""
    return solved(alpha_s, Z_MASS, 2, MADGRAPH_THRESHOLDS)


def _of_quarks(metadata: Metadata, prefixes: Sequence[str]) -> list[float] | None:
    """The values for c, b and t, by the first prefix that the set gives for all six quarks."""
    for prefix in prefixes:
        if all(prefix + quark in metadata for quark in _QUARKS):
            return [metadata.number(prefix + quark) for quark in _HEAVY_QUARKS]
    return None


def _thresholds(metadata: Metadata, is_solved: bool) -> list[float]:
    """The scales at which the fourth flavour and the further ones join in."""
    usual = [metadata.number(f"M{quark}", _QUARKS[quark]) for quark in _HEAVY_QUARKS]
    masses = _of_quarks(metadata, ["AlphaS_M"]) or usual
    thresholds = _of_quarks(metadata, ["AlphaS_Threshold", "Threshold"]) or masses
    flavours = metadata.number("AlphaS_NumFlavors", metadata.number("NumFlavors", 5))
    if flavours not in (3, 4, 5, 6):
        raise metadata.error(f"`NumFlavors` must be 3 to 6, not {flavours:g}")
    heavy = int(flavours) - 3
    scheme = "AlphaS_FlavorScheme" if "AlphaS_FlavorScheme" in metadata else "FlavorScheme"
    if metadata.choice(scheme, ["variable", "fixed"]) == "fixed":
        return [0.0] * heavy
    if is_solved and thresholds[:heavy] != masses[:heavy]:
        raise metadata.error("if `AlphaS_Type` is ode, each `Threshold` must be the quark's mass")
    return thresholds[:heavy]


def _analytic(metadata: Metadata, loops: int) -> CouplingTable:
    """The coupling of a set that gives Lambda for some numbers of flavours.

    The flavours stay within those that have a Lambda. A number between them takes the next lower.
    """
    given, parts = [n for n in (3, 4, 5) if f"AlphaS_Lambda{n}" in metadata], []
    if not given:
        raise metadata.error("`AlphaS_Lambda3`, `AlphaS_Lambda4` or `AlphaS_Lambda5` is missing")
    for knots, active in _segments(1.0, _HIGHEST, _thresholds(metadata, is_solved=False)):
        flavours = min(max(active, given[0]), given[-1])
        key = f"AlphaS_Lambda{max(n for n in given if n <= flavours)}"
        landau = metadata.number(key)
        if not 0 < landau < 1:
            raise metadata.error(f"`{key}` must lie between 0 and 1 GeV")
        parts.append((knots, _expanded(knots - 2 * math.log(landau), _beta(flavours, loops))))
    knots, values = map(np.concatenate, zip(*parts, strict=True))
    if not (values > 0).all():
        raise metadata.error("its `AlphaS_Lambda` gives no positive alpha_s at 1 GeV")
    return ComputedTable(knots, values)


def of_set(metadata: Metadata) -> CouplingTable:
    """The coupling of a PDF set as LHAPDF reads it, for which the order is the number of loops."""
    if "AlphaS_Type" not in metadata:
        raise metadata.error("`AlphaS_Type` is missing")
    kind = metadata.choice("AlphaS_Type", ["analytic", "ode", "ipol"])
    if kind == "ipol":
        Q, values = metadata.numbers("AlphaS_Qs"), metadata.numbers("AlphaS_Vals")
        if len(Q) != len(values) or Q[0] <= 0 or Q[0] == Q[-1] or (np.diff(Q) < 0).any():
            raise metadata.error("`AlphaS_Qs` must ascend, with one of `AlphaS_Vals` for each")
        if not (values > 0).all():
            raise metadata.error("`AlphaS_Vals` must be positive")
        return CouplingTable(2 * np.log(Q), values)
    order = metadata.number("AlphaS_OrderQCD")
    if order not in range(5):
        raise metadata.error(f"`AlphaS_OrderQCD` must be 0 to 4 loops, not {order:g}")
    loops = int(order)
    if kind == "analytic" and loops:
        return _analytic(metadata, loops)
    if "AlphaS_Reference" in metadata:
        known = metadata.number("AlphaS_Reference"), metadata.number("AlphaS_MassReference")
    else:
        known = metadata.number("AlphaS_MZ"), metadata.number("MZ", 91.1876)
    if not (0 < known[0] < 1 and _LOWEST < known[1] < _HIGHEST):
        raise metadata.error(f"alpha_s = {known[0]} at {known[1]} GeV is out of range")
    return solved(*known, loops, _thresholds(metadata, is_solved=loops > 0))
