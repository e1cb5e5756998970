"""Anderson's acceleration of a fixed-point iteration."""

from collections import deque
from collections.abc import Callable

import numpy as np

_MEMORY = 12


def fixed_point(
    improve: Callable[[np.ndarray], np.ndarray | None],
    guess: np.ndarray,
    tolerance: float,
    iterations: int,
) -> np.ndarray | None:
    """The x that `improve` leaves as it is, or None. `improve` may give up by returning None."""
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    for _ in range(iterations):
        with np.errstate(all="ignore"):
            better = improve(guess)
        if better is None or not np.isfinite(change := better - guess).all():
            return None
        if np.abs(change).max() < tolerance:
            return better
        history.append((better, change))
        values, changes = (np.diff(column, axis=0) for column in zip(*history, strict=True))
        guess = better - np.linalg.lstsq(changes.T, change)[0] @ values
    return None
