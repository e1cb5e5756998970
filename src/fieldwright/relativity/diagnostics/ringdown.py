"""The ringing of a remnant: as fitted to a wave, and as it must be for a Kerr hole."""

import math
from typing import Any

import numpy as np

#: The wavelength at which a typical remnant rings, in units of its mass.
WAVELENGTH = 11.3
#: The times of the fit, in masses after the peak. By its start the overtones have died away.
_FIT_WINDOW = (12, 42)
_ANGULAR_TERMS, _RADIAL_TERMS = 24, 300


def fit(t: np.ndarray, wave: np.ndarray, mass: float) -> dict[str, float] | None:
    """Fit one damped oscillation after the peak, or return None if the wave shows none.

    This is Prony's method. Samples of a damped oscillation that are a lag apart obey
    y[n + 1] = p y[n] + q y[n - 1], which is linear in p and q. The lag is a quarter of a period.
    """
    start, stop = t[np.abs(wave).argmax()] + mass * np.array(_FIT_WINDOW)
    y, dt = wave[(t >= start) & (t <= stop)], t[1] - t[0]
    lag = max(1, round(WAVELENGTH * mass / 4 / dt))
    if stop > t[-1] or len(y) < 4 * lag:
        return None
    parts = np.stack([y.real, y.imag])
    earlier, now, later = (parts[:, k * lag : len(y) - (2 - k) * lag].ravel() for k in range(3))
    p, q = np.linalg.lstsq(np.column_stack([now, earlier]), later)[0]
    if not (-1 < q < 0 and p**2 < -4 * q):
        return None
    return {
        "frequency": math.acos(p / (2 * math.sqrt(-q))) / (lag * dt),
        "damping_time": -2 * lag * dt / math.log(-q),
    }


def _continued_fraction(omega: complex, a: float, m: int) -> Any:
    """Evaluate the continued fraction that vanishes at a quasi-normal frequency of l = 2.

    The notation is that of Leaver, Proc. R. Soc. A 402, 285 (1985), in whose units 2 M = 1.
    """
    # The angular separation constant A is the lowest eigenvalue of a three-term recurrence.
    s, n, c = -2, np.arange(_ANGULAR_TERMS), a * omega
    k1, k = abs(m - s) / 2, (abs(m - s) + abs(m + s)) / 2
    diagonal = (n + k) * (n + k + 1) - 2 * c * (2 * n + 2 * k1 + s + 1) - c**2 - s * (s + 1)
    above, below = -2 * (n + 1) * (n + 2 * k1 + 1), 2 * c * (n + k + s)
    constants = np.linalg.eigvals(
        np.diag(diagonal) + np.diag(above[:-1], 1) + np.diag(below[1:], -1)
    )
    A = constants[constants.real.argmin()]

    # The radial continued fraction is summed from its tail.
    b, w = math.sqrt(1 - 4 * a**2), 1j * omega
    q = (omega / 2 - a * m) / b
    c0, c1, c2 = 1 - s - w - 2j * q, 2 * w * (2 + b) + 4j * q - 4, s + 3 - 3 * w - 2j * q
    c3 = omega**2 * (4 + 2 * b - a**2) - 2 * m * c - s - 1 + (2 + b) * w - A + (4 * omega + 2j) * q
    c4 = s + 1 - 2 * omega**2 - (2 * s + 3) * w - (4 * omega + 2j) * q
    ratio = -1
    for j in range(_RADIAL_TERMS, 0, -1):
        alpha, beta = (j + 1) * (j + c0), -2 * j**2 + (c1 + 2) * j + c3
        ratio = (j**2 + (c2 - 3) * j + c4 - c2 + 2) / (beta - alpha * ratio)
    return c3 - c0 * ratio


def kerr_mode(mass: float, spin: float, m: int = 2) -> dict[str, float]:
    """Return the frequency and the damping time of the mode (2, m, 0) of a Kerr hole.

    The root is followed in small steps from a hole without spin, so that it stays the same mode.
    """
    from scipy.optimize import newton

    omega = 0.75 - 0.18j
    for gap in np.geomspace(1, 1 - min(spin, 0.999), 30):
        omega = newton(_continued_fraction, omega, args=((1 - gap) / 2, m), tol=1e-10)
    return {
        "frequency": float(omega.real / (2 * mass)),
        "damping_time": float(-2 * mass / omega.imag),
    }
