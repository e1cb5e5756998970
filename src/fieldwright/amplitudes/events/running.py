"""The strong coupling at any scale: a table made on the host, and its interpolation in a kernel."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events import splines
from fieldwright.amplitudes.events.lhapdf import Metadata

#: The range of a computed table in GeV, its steps in log Q^2, and the largest coupling in it.
_LOWEST, _HIGHEST, _STEP, _CEILING = 0.5, 1e7, 0.02, 2.0
#: Knots in log Q^2, and the coupling at each.
Table = tuple[np.ndarray, np.ndarray]


class Coupling(NamedTuple):
    intervals: Any
    values: Any

    @classmethod
    def of(cls, table: Table) -> Coupling:
        values = splines.with_neighbours(table[1])
        buffer = fw.Buffer(len(values), fw.Element((4,), "real")).assign(values)
        return cls(splines.intervals(table[0]), buffer)

    def at(self, log_q2: fw.Scalar) -> tuple[fw.Scalar, fw.Scalar]:
        """alpha_s, and whether the scale is beyond the table."""
        k, weights, beyond = splines.stencil(self.intervals, log_q2)
        return weights.inner(self.values[k]), beyond


def _beta(n: int, loops: int) -> list[float]:
    """d alpha / d log Q^2 = -sum_k beta_k alpha^(k + 2), with n flavours."""
    coefficients = (
        11 - 2 * n / 3,
        102 - 38 * n / 3,
        2857 / 2 - 5033 * n / 18 + 325 * n**2 / 54,
        29242.964 - 6946.2896 * n + 405.08904 * n**2 + 1093 * n**3 / 729,
    )
    return [b / (4 * math.pi) ** (k + 1) for k, b in enumerate(coefficients[:loops])]


def _decoupling(alpha: float, light: int, loops: int, upwards: bool) -> float:
    """The factor at a quark's mass (Chetyrkin, Kniehl and Steinhauser, hep-ph/9706430)."""
    fourth = 5.17035 - 1.00993 * light - 0.0219784 * light**2
    terms = (0, 11 / 72, 0.9720567 - 2633 * light / 31104, fourth)[:loops]
    change = sum(c * (alpha / math.pi) ** (k + 1) for k, c in enumerate(terms))
    return 1 - change if upwards else 1 + change


def _segments(start: float, end: float, masses: Sequence[float]) -> list[tuple[np.ndarray, int]]:
    """Knots from one scale to another, between thresholds, each with its count of flavours."""
    inner = sorted(
        (m for m in masses if min(start, end) < m < max(start, end)), reverse=end < start
    )
    return [
        (
            np.linspace(
                2 * math.log(a), 2 * math.log(b), 3 + int(2 * abs(math.log(b / a)) / _STEP)
            ),
            3 + sum(mass < math.sqrt(a * b) for mass in masses),
        )
        for a, b in itertools.pairwise([start, *inner, end])
    ]


def solved(alpha_s: float, scale: float, loops: int, masses: Sequence[float]) -> Table:
    """From its value at one scale, with three light quarks and those of these masses."""
    halves = []
    for end in (_LOWEST, _HIGHEST):
        points, alpha, before = [], alpha_s, 3 + sum(mass < scale for mass in masses)
        for knots, flavours in _segments(scale, end, masses):
            if flavours != before:
                alpha *= _decoupling(alpha, min(flavours, before), loops, flavours > before)
            beta, h, before = _beta(flavours, loops), knots[1] - knots[0], flavours

            def slope(a: float, beta: list[float] = beta) -> float:
                return -sum(b * min(a, _CEILING) ** (k + 2) for k, b in enumerate(beta))

            points.append((knots[0], alpha))
            for knot in knots[1:]:
                k1 = slope(alpha)
                k2 = slope(alpha + h * k1 / 2)
                k3 = slope(alpha + h * k2 / 2)
                alpha = min(
                    _CEILING, alpha + h * (k1 + 2 * k2 + 2 * k3 + slope(alpha + h * k3)) / 6
                )
                points.append((knot, alpha))
        halves.append(points)
    knots, values = np.transpose(halves[0][::-1] + halves[1])
    return knots, values


def _expanded(log_ratio: np.ndarray, beta: Sequence[float]) -> np.ndarray:
    """The solution as a series in 1 / log(Q^2 / Lambda^2)."""
    b0, (b1, b2, b3) = beta[0], (b / beta[0] for b in [*beta[1:], 0, 0, 0][:3])
    y, L = 1 / (b0 * log_ratio), np.log(log_ratio)
    fourth = b1**3 * (L**3 - 2.5 * L**2 - 2 * L + 0.5) + 3 * b1 * b2 * L - b3 / 2
    terms = (1, -b1 * L, b1**2 * (L**2 - L - 1) + b2, -fourth)
    return np.asarray(sum(term * y ** (k + 1) for k, term in enumerate(terms[: len(beta)])))


def of_param_card(alpha_s: float) -> Table:
    """As MadGraph runs it without parton densities: at two loops, with at most five flavours."""
    return solved(alpha_s, 91.188, 2, (1.42, 4.7))


def of_set(metadata: Metadata) -> Table:
    """As LHAPDF reads it, for which the order is the number of loops."""
    kind = metadata.text("AlphaS_Type").lower()
    if kind == "ipol":
        Q, values = metadata.numbers("AlphaS_Qs"), metadata.numbers("AlphaS_Vals")
        if len(Q) != len(values) or Q[0] <= 0 or Q[0] == Q[-1] or (np.diff(Q) < 0).any():
            raise metadata.error("`AlphaS_Qs` must ascend, with one of `AlphaS_Vals` for each")
        return 2 * np.log(Q), values
    loops = int(metadata.number("AlphaS_OrderQCD"))
    if kind not in ("ode", "analytic") or not 0 <= loops <= 4:
        raise metadata.error("`AlphaS_Type` must be ipol, or ode or analytic with up to 4 loops")
    quarks = {"Charm": 1.29, "Bottom": 4.19, "Top": 172.9}
    masses = [metadata.number(f"M{name}", default) for name, default in quarks.items()]
    masses = [metadata.number(f"Threshold{q}", m) for q, m in zip(quarks, masses, strict=True)]
    flavours = int(metadata.number("AlphaS_NumFlavors", metadata.number("NumFlavors", 5)))
    scheme = next((k for k in ("AlphaS_FlavorScheme", "FlavorScheme") if k in metadata), None)
    fixed = scheme and metadata.text(scheme).lower() == "fixed"
    masses = [0 if fixed else mass for mass in masses[: max(0, flavours - 3)]]
    if kind == "analytic" and loops:
        parts = []
        for knots, n in _segments(1.0, _HIGHEST, masses):
            n = next((k for k in range(n, 3, -1) if f"AlphaS_Lambda{k}" in metadata), 3)
            if not 0 < (landau := metadata.number(f"AlphaS_Lambda{n}")) < 1:
                raise metadata.error(f"`AlphaS_Lambda{n}` must lie between 0 and 1 GeV")
            parts.append((knots, _expanded(knots - 2 * math.log(landau), _beta(n, loops))))
        knots, values = map(np.concatenate, zip(*parts, strict=True))
        return knots, values
    if "AlphaS_Reference" in metadata:
        known = metadata.number("AlphaS_Reference"), metadata.number("AlphaS_MassReference")
    else:
        known = metadata.number("AlphaS_MZ"), metadata.number("MZ", 91.1876)
    if not (0 < known[0] < 1 and _LOWEST < known[1] < _HIGHEST):
        raise metadata.error(f"alpha_s = {known[0]} at {known[1]} GeV is out of range")
    return solved(*known, loops, masses)
