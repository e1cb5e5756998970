"""Points on a sphere, and spin-weighted harmonics at them."""

import numpy as np


def modes(lowest: int, highest: int) -> list[tuple[int, int]]:
    return [(ell, m) for ell in range(lowest, highest + 1) for m in range(-ell, ell + 1)]


def angular_momentum(ell: int) -> np.ndarray:
    """The matrices J_x, J_y and J_z, for m from -l to l."""
    m = np.arange(-ell, ell + 1)
    up = np.diag(np.sqrt(ell * (ell + 1) - m[:-1] * (m[:-1] + 1)), -1)
    return np.array([(up + up.T) / 2, (up - up.T) / 2j, np.diag(m)])


class Sphere:
    """`rings` of Gauss-Legendre points in cos(theta), each with twice as many in phi."""

    def __init__(self, rings: int) -> None:
        cosines, weights = np.polynomial.legendre.leggauss(rings)
        self.theta = np.repeat(np.arccos(cosines), 2 * rings)
        self.phi = np.tile(np.pi * (np.arange(2 * rings) + 0.5) / rings, rings)
        self.solid_angles = np.repeat(weights, 2 * rings) * np.pi / rings

    def __len__(self) -> int:
        return len(self.theta)

    def directions(self, d_theta: int = 0, d_phi: int = 0) -> np.ndarray:
        """The radial unit vectors, or a derivative of them."""
        theta, phi = self.theta + d_theta * np.pi / 2, self.phi + d_phi * np.pi / 2
        sine = np.sin(theta)
        return np.column_stack(
            [sine * np.cos(phi), sine * np.sin(phi), np.cos(theta) * (d_phi == 0)]
        )

    def harmonic(self, s: int, ell: int, m: int, d_theta: int = 0, d_phi: int = 0) -> np.ndarray:
        """From Wigner's d = exp(-i theta J_y). For s = -2, Y_22 ~ cos^4(theta/2) e^(2 i phi)."""
        frequencies, vectors = np.linalg.eigh(angular_momentum(ell)[1])
        amplitudes = vectors[ell + m] * vectors[ell - s].conj() * (-1j * frequencies) ** d_theta
        d = (np.exp(-1j * np.outer(self.theta, frequencies)) @ amplitudes).real
        norm = (-1) ** s * np.sqrt((2 * ell + 1) / (4 * np.pi))
        return norm * d * (1j * m) ** d_phi * np.exp(1j * m * self.phi)  # type: ignore[no-any-return]
