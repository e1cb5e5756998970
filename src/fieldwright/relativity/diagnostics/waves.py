"""From the modes of r Psi4: the strain, and what the waves carry away."""

from typing import Any

import numpy as np

from fieldwright.relativity.diagnostics.harmonics import angular_momentum, modes


def integrals(t: np.ndarray, psi4: np.ndarray, l_max: int, cutoff: float) -> list[np.ndarray]:
    """Integrate r Psi4, an array of times by modes, to the news and to the strain h+ - i hx.

    This is the fixed-frequency integration of Reisswig and Pollney, Class. Quantum Grav. 28, 195015
    (2011): below |m| / 2 times the cutoff, a frequency counts as that one.
    """
    # The ends are tapered and zeros are appended, because the transform is periodic.
    edge = np.minimum(t - t[0], t[-1] - t) / min(0.05 * (t[-1] - t[0]), 1 / cutoff)
    window = np.sin(np.pi / 2 * np.minimum(edge, 1)) ** 2
    spectrum = np.fft.fft(psi4 * window[:, None], n=4 * len(t), axis=0)
    omega = 2 * np.pi * np.fft.fftfreq(len(spectrum), t[1] - t[0])[:, None]
    least = [cutoff * max(abs(m), 1) / 2 for _, m in modes(2, l_max)]
    inverse = np.sign(omega) / (1j * np.maximum(np.abs(omega), least))
    return [np.fft.ifft(spectrum * inverse**n, axis=0)[: len(t)] for n in (1, 2)]


def radiated(t: np.ndarray, news: np.ndarray, strain: np.ndarray, l_max: int) -> dict[str, Any]:
    """Return the energy and the angular momentum that the waves have carried away."""
    torque = np.zeros((3, len(t)))
    for ell in range(2, l_max + 1):
        own = slice(ell**2 - 4, (ell + 1) ** 2 - 4)  # The four modes of l < 2 are absent.
        torque += np.einsum(
            "tm,imn,tn->it", news[:, own].conj(), angular_momentum(ell), strain[:, own]
        ).imag
    return {
        "radiated_energy": float(np.trapezoid((np.abs(news) ** 2).sum(1), t) / (16 * np.pi)),
        "radiated_angular_momentum": (np.trapezoid(torque, t) / (16 * np.pi)).tolist(),
    }
