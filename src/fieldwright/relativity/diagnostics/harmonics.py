"""Points on a sphere, and spin-weighted harmonics at them."""

import numpy as np


def modes(lowest: int, highest: int) -> list[tuple[int, int]]:
    """List the pairs (l, m) for l from `lowest` to `highest`, in the order of all tables."""
    return [(ell, m) for ell in range(lowest, highest + 1) for m in range(-ell, ell + 1)]


def angular_momentum(ell: int) -> np.ndarray:
    """Return the matrices J_x, J_y and J_z, for m from -l to l."""
    m = np.arange(-ell, ell + 1)
    up = np.diag(np.sqrt(ell * (ell + 1) - m[:-1] * (m[:-1] + 1)), -1)
    return np.array([(up + up.T) / 2, (up - up.T) / 2j, np.diag(m)])


class Sphere:
    """A quadrature on a sphere: Gauss-Legendre rings, each of twice as many points in phi."""

    def __init__(self, rings: int) -> None:
        cosines, weights = np.polynomial.legendre.leggauss(rings)
        self.theta = np.repeat(np.arccos(cosines), 2 * rings)
        self.phi = np.tile(np.pi * (np.arange(2 * rings) + 0.5) / rings, rings)
        self.solid_angles = np.repeat(weights, 2 * rings) * np.pi / rings
        self._rotations: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.theta)

    def directions(self, d_theta: int = 0, d_phi: int = 0) -> np.ndarray:
        """Return the radial unit vectors, differentiated so many times by theta and by phi."""
        # A derivative advances a sine or a cosine by a quarter of a period.
        theta, phi = self.theta + d_theta * np.pi / 2, self.phi + d_phi * np.pi / 2
        sine = np.sin(theta)
        z = np.cos(theta) if d_phi == 0 else np.zeros(len(self))
        return np.column_stack([sine * np.cos(phi), sine * np.sin(phi), z])

    def _rotation(self, ell: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the eigenvalues and eigenvectors of J_y, and exp(-i theta eigenvalue)."""
        if ell not in self._rotations:
            values, vectors = np.linalg.eigh(angular_momentum(ell)[1])
            self._rotations[ell] = values, vectors, np.exp(-1j * np.outer(self.theta, values))
        return self._rotations[ell]

    def harmonic(self, s: int, ell: int, m: int, d_theta: int = 0, d_phi: int = 0) -> np.ndarray:
        """Return the harmonic of spin weight s, differentiated so many times by theta and by phi.

        It comes from Wigner's d = exp(-i theta J_y). For s = -2, Y_22 ~ cos^4(theta/2) e^(2 i phi).
        """
        frequencies, vectors, phases = self._rotation(ell)
        amplitudes = vectors[ell + m] * vectors[ell - s].conj() * (-1j * frequencies) ** d_theta
        d = (phases @ amplitudes).real
        norm = (-1) ** s * np.sqrt((2 * ell + 1) / (4 * np.pi))
        return norm * d * (1j * m) ** d_phi * np.exp(1j * m * self.phi)  # type: ignore[no-any-return]
