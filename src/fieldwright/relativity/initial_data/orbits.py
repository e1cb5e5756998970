"""Momenta for a quasi-circular orbit, from the post-Newtonian Hamiltonian in ADM coordinates.

It is of third order, with spin-orbit terms to the next-to-leading order and the leading spin-spin
term; see Buonanno, Chen and Damour, Phys. Rev. D 74, 104005 (2006) and Damour, Jaranowski and
Schaefer, Phys. Rev. D 77, 064032 (2008). The total mass is 1. Terms of fourth order
in the radial momentum are left out.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.relativity.anderson import fixed_point
from fieldwright.relativity.initial_data.bowen_york import Puncture

MIN_SEPARATION = 5.0


def _hamiltonian(r: Any, p2: Any, pr2: Any, m: np.ndarray, S: np.ndarray) -> Any:
    """Return the Hamiltonian over the reduced mass, for masses m and spins S in an orbit around z.

    p2 and pr2 are the squares of the whole and the radial momentum, over the reduced mass.
    """
    nu, u = m.prod(), 1 / r
    orbital = (
        p2 / 2 - u
        + (3 * nu - 1) * p2**2 / 8 - ((3 + nu) * p2 + nu * pr2) * u / 2 + u**2 / 2
        + (1 - 5 * nu + 5 * nu**2) * p2**3 / 16
        + ((5 - 20 * nu - 3 * nu**2) * p2**2 - 2 * nu**2 * pr2 * p2) * u / 8
        + ((5 + 8 * nu) * p2 + 3 * nu * pr2) * u**2 / 2 - (1 + 3 * nu) * u**3 / 4
        + (-5 + 35 * nu - 70 * nu**2 + 35 * nu**3) * p2**4 / 128
        + (-7 + 42 * nu - 53 * nu**2 - 5 * nu**3) * p2**3 * u / 16
        + (2 - 3 * nu) * nu**2 * pr2 * p2**2 * u / 16
        + ((-27 + 136 * nu + 109 * nu**2) * p2**2 + (17 + 30 * nu) * nu * pr2 * p2) * u**2 / 16
        + (-25 / 8 + (math.pi**2 / 64 - 335 / 48) * nu - 23 / 8 * nu**2) * p2 * u**3
        + (-85 / 16 - 3 * math.pi**2 / 64 - 7 / 4 * nu) * nu * pr2 * u**3
        + (1 / 8 + (109 / 12 - 21 / 32 * math.pi**2) * nu) * u**4
    )  # fmt: skip
    total, crossed = S.sum(0), m[::-1] / m @ S
    coupling = total[2] * (2 + 19 / 8 * nu * p2 - (6 + 2 * nu) * u)
    coupling += crossed[2] * (1.5 + (2 * nu - 5 / 8) * p2 - (5 + 2 * nu) * u)
    S0 = total + crossed
    # The square of the spin along the separation is averaged over an orbit.
    spin_spin = (1.5 * (S0[0] ** 2 + S0[1] ** 2) - S0 @ S0) / 2 * u**3
    return orbital + (p2 - pr2) ** 0.5 * coupling * u**2 + spin_spin


def _flux(v: float, m: np.ndarray, S: np.ndarray) -> float:
    """Return the flux of energy to infinity at 3.5 post-Newtonian order, for v = omega^(1/3).

    It has the leading spin-orbit term; see Blanchet, Living Rev. Rel. 17, 2 (2014).
    """
    nu, pi = m.prod(), math.pi
    series = [
        1, 0, -1247 / 336 - 35 / 12 * nu,
        4 * pi - (11 / 4 + 5 / 4 / m) @ S[:, 2],
        -44711 / 9072 + 9271 / 504 * nu + 65 / 18 * nu**2,
        -(8191 / 672 + 583 / 24 * nu) * pi,
        6643739519 / 69854400 + 16 / 3 * pi**2 - 1712 / 105 * (np.euler_gamma + math.log(4 * v))
        + (-134543 / 7776 + 41 / 48 * pi**2) * nu - 94403 / 3024 * nu**2 - 775 / 324 * nu**3,
        (-16285 / 504 + 214745 / 1728 * nu + 193385 / 3024 * nu**2) * pi,
    ]  # fmt: skip
    return float(32 / 5 * nu**2 * v**10 * sum(c * v**n for n, c in enumerate(series)))


def _slope(f: Callable[[Any], Any], x: float) -> float:
    """Differentiate an analytic function by a complex step, which loses no digits."""
    return float(f(x + 1e-20j).imag / 1e-20)


def quasi_circular(
    separation: float, mass_ratio: float = 1.0, spins: Sequence[Sequence[float]] = ((0, 0, 0),) * 2
) -> list[Puncture]:
    """Place two holes of total mass 1 on a quasi-circular orbit, anticlockwise around z.

    The tangential momentum is that of a circular orbit at third post-Newtonian order. The radial
    one lets the orbit shrink as fast as it radiates, as in Buonanno, Chen and Damour,
    Phys. Rev. D 74, 104005 (2006).

    Args:
        separation: The coordinate distance between the holes, at least 5.
        mass_ratio: The mass of the first hole over that of the second.
        spins: The dimensionless spin vector of each hole, shorter than 1.

    Returns:
        Two punctures on the y axis, the first at positive y, with the centre of mass at the origin.

    Raises:
        FieldwrightError: If an argument is out of range, or there is no stable circular orbit.

    Example:
        >>> holes = quasi_circular(10, mass_ratio=36 / 29, spins=[(0, 0, 0.31), (0, 0, -0.46)])
        >>> data = solve_punctures(holes)
    """
    if not (MIN_SEPARATION <= separation < math.inf and 0 < mass_ratio < math.inf):
        raise fw.FieldwrightError(
            f"post-Newtonian momenta need a separation of at least {MIN_SEPARATION:g} "
            "and a positive mass ratio"
        )
    if list(map(len, spins)) != [3, 3] or not (np.linalg.norm(spins, axis=1) < 1).all():
        raise fw.FieldwrightError("the spins are two vectors, each shorter than 1")
    m = np.array([mass_ratio, 1]) / (1 + mass_ratio)
    S, nu, r = np.multiply(spins, m[:, None] ** 2), m.prod(), separation

    def energy(r: Any, L: Any) -> Any:
        return _hamiltonian(r, (L / r) ** 2, 0, m, S)

    def circular(r: float) -> float:
        """Return the angular momentum L, over the reduced mass, at which dH/dr vanishes."""

        def improve(L: np.ndarray) -> np.ndarray:
            return L + r**3 / (2 * L) * _slope(lambda r: energy(r, L[0]), r)  # type: ignore[no-any-return]

        L = fixed_point(improve, np.sqrt([r + 4]), 1e-13 * r, 100)
        if L is None:
            raise fw.FieldwrightError(
                f"these spins have no circular orbit at a separation of {r:g}"
            )
        return float(L[0])

    L = circular(r)
    omega = _slope(lambda L: energy(r, L), L)
    dE_dr = nu * omega * (circular(1.001 * r) - circular(0.999 * r)) / (0.002 * r)
    if dE_dr <= 0:
        raise fw.FieldwrightError(f"these spins have no stable orbit at a separation of {r:g}")
    speed_per_momentum = 2 * _slope(lambda pr2: _hamiltonian(r, (L / r) ** 2 + pr2, pr2, m, S), 0)
    inward_speed = _flux(omega ** (1 / 3), m, S) / dE_dr
    P = -nu * np.array([L / r, inward_speed / speed_per_momentum, 0])
    return [
        Puncture(
            float(m[n]),
            (0.0, float(side * r * m[1 - n]), 0.0),
            tuple((side * P + 0).tolist()),  # Adding 0 turns -0.0 into 0.0.
            tuple(S[n].tolist()),
        )
        for n, side in enumerate((1, -1))
    ]
