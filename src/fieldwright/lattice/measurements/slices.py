"""Solutions that are accurate on every time slice, however far they have decayed."""

from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.solver import (
    ConvergenceError,
    Solution,
    Solver,
    for_each_mass,
    true_residual,
)
from fieldwright.linalg.vectors import axpy, norm, scalars, scale

_MAX_ROUNDS = 50
#: How far one round lowers the residual that it works on.
_GAIN = 1e-8
#: A slice's residual cannot fall below the rounding of the slices that feed it, nor be squared
#: once it nears the end of the exponent range.
_ROUNDING, _UNDERFLOW = 2e-15, 1e-140


@fw.kernel
def slice_norms(x: fw.Site, v: Any, total: Any) -> None:
    total.add(fw.norm2(v[x]), x.coordinates[3])


@fw.kernel
def weigh_slices(x: fw.Site, v: Any, weights: Any) -> None:
    v[x] *= weights[x.coordinates[3]]


class BySlices:
    """Refines until `solver`'s tolerance holds on each time slice, relative to the solution there.

    A heavy quark's propagator falls so steeply that the whole residual says nothing about distant
    slices. Each round solves for the residual of only those slices that are not yet accurate.
    """

    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def solve(self, A: Operator, b: fw.Field) -> Solution:
        b = for_each_mass(A, b)
        x, iterations, _ = self.solver.solve(A, b)
        A, r = A.in_precision("double"), x.like()
        table = scalars(x, shape=A.domain.shape[3])

        def profile(v: fw.Field) -> np.ndarray:
            slice_norms(A.domain, v, table)
            return np.asarray(np.sqrt(table.to_numpy()))

        scale(r, 1.0, b)  # With the batch axes of the solution, in their order.
        source = norm(r)[..., None]
        with fw.region("distant slices"):
            for _ in range(_MAX_ROUNDS):
                whole = true_residual(A, r, x, b) / np.where(source > 0, source, 1)[..., 0]
                solution, residual, size = Solution(x, iterations, whole), profile(r), profile(x)
                share = size / (np.linalg.norm(size, axis=-1, keepdims=True) + _UNDERFLOW)
                rounding = _ROUNDING * sum(np.roll(size, k, axis=-1) for k in (-1, 0, 1))
                allowed = np.maximum(self.solver.tolerance * source * share, rounding) + _UNDERFLOW
                inaccurate = residual > allowed
                if not inaccurate.any():
                    break
                weigh_slices(A.domain, r, table.assign(inaccurate))
                needed = allowed.min(axis=-1) / (2 * norm(r) + _UNDERFLOW)
                correction = self.solver._solve(A, r, None, np.clip(needed, _GAIN, 0.1))
                axpy(x, 1.0, correction.field)
                iterations = iterations + correction.iterations
                del correction
        if inaccurate.any() or not (whole <= self.solver.tolerance).all():
            raise ConvergenceError(
                f"the solver did not converge on every time slice: after {iterations.max()} "
                f"iterations the true residual is {whole.max():.2g}, and that of one slice is "
                f"{(residual / allowed).max():.2g} times what the tolerance allows",
                solution,
            )
        return solution
