"""The largest time steps for which RK4 keeps flat space quiet."""

import math

import numpy as np

from fieldwright.relativity.mesh.stencils import centred

#: RK4 damps dy/dt = -y for steps up to this.
LONGEST_DECAY = 2.785


def largest_courant(order: int, dissipation: float) -> float:
    """By von Neumann's analysis of the fastest wave, which is the lapse's at a speed of sqrt 2."""
    k = np.stack(np.meshgrid(*[np.linspace(0, np.pi, 9)] * 3)).reshape(3, -1)
    laplacian = sum(weight * np.cos(n * k).sum(0) for n, weight in centred(order, 2).items())
    damping = dissipation * (np.sin(k / 2) ** (order + 2)).sum(0)
    factors = np.arange(1, 1000) / 1000
    z = np.outer(factors, 1j * np.sqrt(2 * np.abs(laplacian)) - damping)
    growth = np.abs(sum(z**n / math.factorial(n) for n in range(5))).max(1)
    return float(factors[np.argmax(growth > 1 + 1e-12) - 1])
