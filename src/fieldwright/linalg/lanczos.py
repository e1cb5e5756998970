"""The ends of a spectrum, from the Lanczos matrix that conjugate gradients build anyway."""

from typing import Any

import numpy as np

import fieldwright as fw

#: Later iterations are left out. By then the ends have long been found.
_MAX_STEPS = 20_000


@fw.kernel(checked=False)
def keep_cg_step(x: fw.Site, steps: Any, step: Any, count: Any) -> None:
    place = fw.where(step[0] != 0, fw.minimum(count[...], _MAX_STEPS + 1), 0)
    steps[place, 0], steps[place, 1] = step[0], step[1]


class Lanczos:
    """Follows one CG iteration on a single source."""

    def __init__(self, backend: fw.Backend) -> None:
        #: alpha and beta. The first and last rows take those that do not count.
        self._steps = fw.Buffer((_MAX_STEPS + 2, 2), backend=backend)

    def follow(self, step: fw.Buffer, count: fw.Buffer) -> None:
        keep_cg_step(fw.ONCE, self._steps, step, count)

    def extremes(self) -> tuple[float, ...]:
        """The least and greatest Ritz value. Both lie within the spectrum; none without a step."""
        steps = self._steps.to_numpy()[1:-1]
        alpha, beta = steps[steps[:, 0] != 0].T
        if not alpha.size:
            return ()
        before = np.r_[1.0, alpha[:-1]]
        diagonal = 1 / alpha + beta / before
        rows = list(zip(diagonal.tolist(), (beta / before**2).tolist(), strict=True))

        def count_below(x: float) -> int:
            """Sturm's rule: the negative pivots of the matrix less x."""
            pivot, count = 1.0, 0
            for entry, coupling in rows:
                pivot = (entry - x - coupling / pivot) or -1e-300
                count += pivot < 0
            return count

        def bracket(k: int) -> tuple[float, float]:
            low, high = 1e-18 * diagonal.max(), 4 * diagonal.max()
            while high > low * (1 + 1e-9):
                middle = float(np.sqrt(low * high))
                low, high = (low, middle) if count_below(middle) >= k else (middle, high)
            return low, high

        return bracket(1)[1], bracket(len(rows))[0]
