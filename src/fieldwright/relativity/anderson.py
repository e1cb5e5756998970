"""Anderson's acceleration of a fixed-point iteration, J. ACM 12, 547 (1965).

`scipy.optimize.anderson` does not serve here. The horizon finder must be able to give up at a
surface that leaves its box, and every run would wait for the import of `scipy.optimize`.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

#: How many of the last iterates are combined.
_MEMORY = 12


def fixed_point(
    improve: Callable[[np.ndarray], np.ndarray | None],
    guess: np.ndarray,
    tolerance: float,
    iterations: int,
) -> np.ndarray | None:
    """Find the x that `improve` changes by less than `tolerance` in every component.

    The result is None if that takes more than `iterations`, or if `improve` returns None.
    """
    iterates: deque[np.ndarray] = deque(maxlen=_MEMORY)
    residuals: deque[np.ndarray] = deque(maxlen=_MEMORY)
    for _ in range(iterations):
        with np.errstate(all="ignore"):
            better = improve(guess)
        if better is None:
            return None
        residual = better - guess
        if not np.isfinite(residual).all():
            return None
        if np.abs(residual).max() < tolerance:
            return better
        iterates.append(better)
        residuals.append(residual)
        # Go on from the combination of the iterates whose residual is least.
        mixture = np.linalg.lstsq(np.diff(residuals, axis=0).T, residual)[0]
        guess = better - mixture @ np.diff(iterates, axis=0)
    return None
