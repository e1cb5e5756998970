"""Mixed precision with reliable updates (Sleijpen and van der Vorst; Clark and others)."""

from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.linalg.krylov import Krylov
from fieldwright.linalg.operators import Format, Operator
from fieldwright.linalg.solver import Wrapper, true_residual
from fieldwright.linalg.vectors import members, norm, per_member, scale

#: After this many updates that found the true residual stuck above the recursive one, give up.
_MAX_STALLS = 10


@fw.kernel
def flush_solution(x: fw.Site, solution: Any, unit: Any, correction: Any) -> None:
    solution[x] += unit[...] * correction[x]
    correction[x] = 0


class MixedPrecision(Wrapper):
    """Runs CG or BiCGStab in "single" or "half" precision, on links of `reals` numbers.

    Whenever a residual has fallen by `drop`, it is replaced by the true one in double precision.
    The search direction is kept.
    """

    solver: Krylov

    def __init__(
        self,
        solver: Krylov,
        precision: str = "single",
        *,
        reals: int | None = None,
        drop: float = 0.1,
    ) -> None:
        super().__init__(solver, Krylov)  # type: ignore[type-abstract]
        if not 0 < drop < 1:
            raise fw.FieldwrightError(f"`drop` is between 0 and 1, not {drop}")
        self._format, self._drop = Format(precision, reals), drop

    def _improve(
        self, A: Operator, x: fw.Field, b: fw.Field, r: fw.Field, goal: np.ndarray, budget: int
    ) -> np.ndarray:
        sloppy, size = A.in_precision(self._format.precision, self._format.reals), norm(r)
        # In units of the first residual, so that no source leaves the range of single precision.
        unit = np.where(size > 0, size, 1)
        units = per_member(unit, members(x), x.backend)
        sloppy_r = sloppy.field(**r.batch)
        correction = sloppy_r.like(storage=None)
        scale(sloppy_r, 1 / unit, r)
        iteration, stalls = self.solver._iteration(sloppy, correction, sloppy_r, goal / unit), 0
        while True:
            iteration.advance(budget, self._drop)
            recursive = unit * np.sqrt(iteration.squared_residual())
            with fw.region("reliable update"):
                flush_solution(x.domain, x, units, correction)
                before, size = size, true_residual(A, r, x, b)
                running = (size > goal) & (size < np.inf)
                stalls += (running & ~(size < np.maximum(2 * recursive, before / 2))).any()
                if not running.any() or iteration.steps >= budget or stalls > _MAX_STALLS:
                    return iteration.count.to_numpy()
                scale(sloppy_r, running / unit, r)
                iteration.restart()
