"""The ends of a spectrum, from the Lanczos matrix that conjugate gradients build anyway.

See section 6.7.3 of Saad, Iterative Methods for Sparse Linear Systems (2003).
"""

from typing import Any

import numpy as np

import fieldwright as fw

#: Later iterations are left out. By then the ends have long been found.
_MAX_STEPS = 20_000
_ALPHA, _BETA = 0, 1


@fw.kernel(checked=False)
def keep_cg_step(x: fw.Site, steps: Any, alpha: Any, beta: Any, count: Any) -> None:
    row = fw.where(alpha[...] != 0, fw.minimum(count[...], _MAX_STEPS + 1), 0)
    steps[row, _ALPHA], steps[row, _BETA] = alpha[...], beta[...]


class Lanczos:
    """Keeps the coefficients of a CG iteration on a single source."""

    def __init__(self, backend: fw.Backend) -> None:
        #: A row for each iteration. The first and last rows take those that do not count.
        self._steps = fw.Buffer((_MAX_STEPS + 2, 2), backend=backend)

    def clear(self) -> None:
        self._steps.assign(0.0)

    def follow(self, alpha: fw.Buffer, beta: fw.Buffer, count: fw.Buffer) -> None:
        """Launch the kernel that notes the coefficients of one iteration."""
        keep_cg_step(fw.ONCE, self._steps, alpha, beta, count)

    def extremes(self) -> tuple[float, float] | None:
        """The least and greatest Ritz value, which lie within the spectrum. None without a step."""
        from scipy.linalg import eigvalsh_tridiagonal

        steps = self._steps.to_numpy()[1:-1]
        steps = steps[steps[:, _ALPHA] != 0]
        if not len(steps):
            return None
        alpha, beta = steps[:, _ALPHA], steps[1:, _BETA]
        diagonal, off_diagonal = 1 / alpha, np.sqrt(beta) / alpha[:-1]
        diagonal[1:] += beta / alpha[:-1]

        def eigenvalue(k: int) -> float:
            # The default tolerance is relative to the greatest eigenvalue, and blurs the least.
            found = eigvalsh_tridiagonal(diagonal, off_diagonal, "i", (k, k), tol=1e-300)
            return float(found[0])

        return eigenvalue(0), eigenvalue(len(alpha) - 1)
