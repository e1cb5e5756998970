"""Solutions that are accurate on every time slice, however far they have decayed."""

from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.solver import (
    ConvergenceError,
    Solution,
    Solver,
    for_each_parameter,
)
from fieldwright.linalg.vectors import axpy, norm, root_of, scalars, scale, subtract_from
from fieldwright.linalg.workspace import one_solve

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


def _norms_by_slice(v: fw.Field, table: fw.Buffer) -> np.ndarray:
    slice_norms(v.domain, v, table)
    return root_of(table)


def occupied_times(v: fw.Field) -> list[int]:
    """The slices on which some member of v is not zero."""
    norms = _norms_by_slice(v, scalars(v, shape=v.domain.shape[3]))
    return np.flatnonzero(norms.reshape(-1, norms.shape[-1]).any(axis=0)).tolist()


class BySlices:
    """Refines a solution until the tolerance holds on each time slice, relative to its size there.

    A heavy quark's propagator falls so steeply that the whole residual says nothing about distant
    slices. Each round solves for the residual of only those slices that are not yet accurate.

    Args:
        solver: The solver for each round, which also gives the tolerance.
    """

    def __init__(self, solver: Solver) -> None:
        self._solver = solver

    @property
    def setup_seconds(self) -> float:
        """The time that its solver has spent on set-ups."""
        return self._solver.setup_seconds

    @one_solve()
    def solve(self, A: Operator, b: fw.Field) -> Solution:
        """Solve A x = b.

        Args:
            A: An invertible operator on a four-dimensional lattice.
            b: The source, which may be a batch.

        Returns:
            The solution, with the iterations of all rounds.

        Raises:
            ConvergenceError: If some slice does not reach the tolerance.
        """
        b, tolerance = for_each_parameter(A, b), self._solver.tolerance
        x, iterations, _ = self._solver.solve(A, b)
        A, r = A.in_precision("double"), x.like()
        total, table = scalars(x), scalars(x, shape=A.domain.shape[3])
        scale(r, 1.0, b)  # With the batch axes of the solution, in their order.
        source = norm(r)
        with fw.region("distant slices"):
            for _ in range(_MAX_ROUNDS):
                A.apply(r, x)
                subtract_from(r.domain, r, b, total)
                whole = root_of(total) / np.where(source > 0, source, 1)
                solution, residual = Solution(x, iterations, whole), _norms_by_slice(r, table)
                allowed = _allowed_residual(_norms_by_slice(x, table), tolerance * source)
                inaccurate = residual > allowed
                if not inaccurate.any():
                    break
                weigh_slices(A.domain, r, table.assign(inaccurate))
                needed = allowed.min(axis=-1) / (2 * norm(r) + _UNDERFLOW)
                correction = self._solver._solve(A, r, np.clip(needed, _GAIN, 0.1))
                axpy(x, 1.0, correction.field)
                iterations = iterations + correction.iterations
                del correction  # Free its memory for the next round.
        if inaccurate.any() or not (whole <= tolerance).all():
            raise ConvergenceError(
                f"the solver did not converge on every time slice: after {iterations.max()} "
                f"iterations the true residual is {whole.max():.2g}, and that of one slice is "
                f"{(residual / allowed).max():.2g} times what the tolerance allows",
                solution,
            )
        return solution


def _allowed_residual(size: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Share out the goal for the whole residual, in proportion to the solution on each slice."""
    share = size / (np.linalg.norm(size, axis=-1, keepdims=True) + _UNDERFLOW)
    rounding = _ROUNDING * sum(np.roll(size, k, axis=-1) for k in (-1, 0, 1))
    return np.asarray(np.maximum(goal[..., None] * share, rounding) + _UNDERFLOW)
