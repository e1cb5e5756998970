"""Rational approximations of a power, computed when they are needed.

The approximation interpolates x^-p where the error of Zolotarev's approximation to x^-1/2 vanishes.
That is optimal for p = 1/2 and close to it otherwise, and needs no Remez iteration.
"""

from __future__ import annotations

import decimal
import itertools
import math
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw

#: Evaluating the product in double precision leaves about this much.
MIN_ERROR = 1e-14
MAX_CONDITION = 1e16
#: The error is measured at this many points between two nodes, which finds it within 0.2%.
_SAMPLES = 32


@dataclass(frozen=True)
class Rational:
    """A rational function r(x) = constant + sum_k residues[k] / (x + poles[k]). Call it with x.

    It is stored as the product scale prod (x + zero) / prod (x + pole), which rounds better.

    Attributes:
        poles: The shifts of the partial fractions, which are positive.
        error: A bound on its relative distance from the function that it stands for.
    """

    scale: float
    zeros: tuple[float, ...]
    poles: tuple[float, ...]
    error: float = 0.0

    def __call__(self, x: ArrayLike) -> np.ndarray:
        x = np.asarray(x, float)
        result = np.full(x.shape, self.scale)
        for zero, pole in itertools.zip_longest(self.zeros, self.poles):
            result *= (1 if zero is None else x + zero) / (x + pole)
        return result

    @property
    def constant(self) -> float:
        """The value at infinity."""
        return self.scale if len(self.zeros) == len(self.poles) else 0.0

    @property
    def residues(self) -> np.ndarray:
        """The weights of the partial fractions, in the order of `poles`."""

        def residue(k: int, pole: float) -> float:
            others = self.poles[:k] + self.poles[k + 1 :]
            above, below = ([s - pole for s in shifts] for shifts in (self.zeros, others))
            return math.prod(a / b for a, b in itertools.zip_longest(above, below, fillvalue=1.0))

        return np.array([self.scale * residue(*pair) for pair in enumerate(self.poles)])


def of_ratio(r: Rational, a: float, b: float) -> Rational:
    """r((x + a) / (x + b)) as a function of x."""
    scale = r.scale * math.prod((1 + z) / (1 + p) for z, p in zip(r.zeros, r.poles, strict=True))
    zeros = tuple((a + z * b) / (1 + z) for z in r.zeros)
    poles = tuple((a + p * b) / (1 + p) for p in r.poles)
    return Rational(scale, zeros, poles, r.error)


@lru_cache(maxsize=256)
def rational_approximation(power: float, low: float, high: float, error: float) -> Rational:
    """Approximate x^power by a rational function with as few poles as will do.

    It interpolates at the nodes of Zolotarev's optimal approximation to x^-1/2.

    Args:
        power: A number between -1 and 1, other than 0.
        low: The least x at which the approximation must hold. It is positive.
        high: The greatest such x.
        error: The relative error that is allowed, from 1e-14.

    Returns:
        The function, with the error that was measured.
    """
    if not 0 < abs(power) < 1:
        raise fw.FieldwrightError(f"the power is between -1 and 1, and not 0; got {power}")
    if not 0 < low < high <= MAX_CONDITION * low:
        raise fw.FieldwrightError(
            f"a range needs 0 < low < high <= {MAX_CONDITION:g} low, not [{low:g}, {high:g}]"
        )
    if not MIN_ERROR <= error < 1:
        raise fw.FieldwrightError(f"the error is from {MIN_ERROR:g} to 1, not {error:g}")
    condition = max(high / low, 2.0)
    # Zolotarev's error is 4 exp(-pi^2 (2 degree + 1) / log(16 condition)); others are within 10.
    guess = math.log(0.4 / error) * math.log(16 * condition) / (2 * math.pi**2) - 1
    for degree in range(max(1, int(guess)), int(guess) + 20):
        middles = _nodes(condition, 2 * degree + 1)[1::2]
        scale, zeros, poles = _interpolate(abs(power), middles)
        if power > 0:
            scale, zeros, poles = 1 / scale, poles, zeros
        x = _nodes(condition, _SAMPLES * degree + _SAMPLES // 2)
        found = 1.002 * abs(Rational(scale, zeros, poles)(x) * x**-power - 1).max()
        if found <= error:
            zeros, poles = (tuple(low * s for s in shifts) for shifts in (zeros, poles))
            return Rational(scale * low**power, zeros, poles, float(found))
    raise fw.FieldwrightError(f"rounding keeps the approximation above the error {error:g}")


def _quarter_period(complementary_modulus: float) -> float:
    """The complete elliptic integral K, by the arithmetic-geometric mean."""
    a, b = 1.0, complementary_modulus
    for _ in range(12):
        a, b = (a + b) / 2, math.sqrt(a * b)
    return math.pi / (2 * a)


def _nodes(condition: float, intervals: int) -> np.ndarray:
    """condition * dn(u)^2 at the ends and middles of equal intervals of u, from `condition` to 1.

    Jacobi's dn is summed as a series of sech. SciPy's `ellipj` would lose eight digits at a
    condition number of 1e10.
    """
    K, K_prime = _quarter_period(condition**-0.5), _quarter_period(math.sqrt(1 - 1 / condition))
    u, m = np.linspace(0, K, 2 * intervals + 1), np.arange(-15, 16)[:, None]
    angle = np.clip(math.pi * (u - 2 * m * K) / (2 * K_prime), -700, 700)
    dn = math.pi / (2 * K_prime) * (1 / np.cosh(angle)).sum(axis=0)
    return np.asarray(condition * dn**2)


def _interpolate(p: float, nodes: np.ndarray) -> tuple[float, tuple[float, ...], tuple[float, ...]]:
    """The scale, zeros and poles of Thiele's continued fraction for x^-p, in many digits."""
    with decimal.localcontext(decimal.Context(prec=60 + 2 * len(nodes))):
        x = [Decimal(node) for node in sorted(nodes)]
        a = [node ** Decimal(-p) for node in x]
        for k in range(1, len(x)):
            a[k:] = [(x[j] - x[k - 1]) / (a[j] - a[k - 1]) for j in range(k, len(x))]
        # From the innermost fraction outwards: top / bottom <- a + (t - node) bottom / top.
        top, bottom = np.array([a[-1]]), np.array([Decimal(1)])
        for k in reversed(range(len(x) - 1)):
            node, term = x[k], a[k]
            shifted = np.polysub(np.append(bottom, 0), node * bottom)
            top, bottom = np.polyadd(term * top, shifted), top
        return float(top[0] / bottom[0]), _negated_roots(list(top)), _negated_roots(list(bottom))


def _negated_roots(coefficients: list[Decimal]) -> tuple[float, ...]:
    """All roots are negative, so Newton's method walks down from each to the next."""
    roots, t = [], Decimal(0)
    while len(coefficients) > 1:
        step = Decimal(1)
        while abs(step) > Decimal("1e-45") * abs(t):
            quotient, value = _divided(coefficients, t)
            _, slope = _divided(quotient, t)
            step = value / slope
            t -= step
        roots.append(float(-t))
        coefficients = quotient
    return tuple(roots)


def _divided(coefficients: list[Decimal], t: Decimal) -> tuple[list[Decimal], Decimal]:
    """A polynomial in x divided by x - t, by Horner's rule. The remainder is its value at t."""
    *quotient, remainder = itertools.accumulate(coefficients, lambda total, c: total * t + c)
    return quotient, remainder
