"""From the modes of r Psi4: the strain, what the waves carry away, and the ringdown."""

import math
from typing import Any

import numpy as np

from fieldwright.relativity.harmonics import angular_momentum, modes

#: That of the ringdown of a typical remnant, in its mass.
RINGDOWN_WAVELENGTH = 11.3
#: In masses after the peak: from when the overtones have died away.
_FIT_WINDOW = (12, 42)


def integrals(t: np.ndarray, psi4: np.ndarray, l_max: int, cutoff: float) -> list[np.ndarray]:
    """The news and the strain h+ - i hx, for an array of times by modes.

    Fixed-frequency integration, Reisswig and Pollney, Class. Quantum Grav. 28, 195015 (2011): below
    |m| / 2 times the cutoff, a frequency counts as that one.
    """
    edge = np.minimum(t - t[0], t[-1] - t) / min(0.05 * (t[-1] - t[0]), 1 / cutoff)
    spectrum = np.fft.fft(
        psi4 * np.sin(np.pi / 2 * np.minimum(edge, 1))[:, None] ** 2, 4 * len(t), 0
    )
    omega = 2 * np.pi * np.fft.fftfreq(len(spectrum), t[1] - t[0])[:, None]
    least = [cutoff * max(abs(m), 1) / 2 for _, m in modes(2, l_max)]
    inverse = np.sign(omega) / (1j * np.maximum(np.abs(omega), least))
    return [np.fft.ifft(spectrum * inverse**n, axis=0)[: len(t)] for n in (1, 2)]


def radiated(t: np.ndarray, news: np.ndarray, strain: np.ndarray, l_max: int) -> dict[str, Any]:
    torque = np.zeros((3, len(t)))
    for ell in range(2, l_max + 1):
        own = slice(ell**2 - 4, (ell + 1) ** 2 - 4)
        torque += np.einsum(
            "tm,imn,tn->it", news[:, own].conj(), angular_momentum(ell), strain[:, own]
        ).imag
    return {
        "radiated_energy": float(np.trapezoid((np.abs(news) ** 2).sum(1), t) / (16 * np.pi)),
        "radiated_angular_momentum": (np.trapezoid(torque, t) / (16 * np.pi)).tolist(),
    }


def ringdown(t: np.ndarray, wave: np.ndarray, mass: float) -> dict[str, float] | None:
    """One damped oscillation after the peak, by linear prediction over a quarter of a period."""
    start, stop = t[np.abs(wave).argmax()] + mass * np.array(_FIT_WINDOW)
    y, dt = wave[(t >= start) & (t <= stop)], t[1] - t[0]
    lag = max(1, round(RINGDOWN_WAVELENGTH * mass / 4 / dt))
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


def kerr_mode(mass: float, spin: float) -> dict[str, float]:
    """(2, 2, 0), by the fit of Berti, Cardoso and Will, Phys. Rev. D 73, 064030 (2006)."""
    gap = max(1 - spin, 1e-4)
    frequency = (1.5251 - 1.1568 * gap**0.1292) / mass
    return {"frequency": frequency, "damping_time": 2 * (0.7 + 1.4187 * gap**-0.499) / frequency}
