"""Multi-shift CG: (A + shift) x = b for many shifts from one Krylov space.

Ordinary CG runs on the base system, which has the least shift. The residual of each other system
is then a number zeta times that of the base system.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw
from fieldwright.linalg.cg import CG, CGIteration
from fieldwright.linalg.krylov import ratio
from fieldwright.linalg.lanczos import Lanczos
from fieldwright.linalg.mixed import MixedPrecision
from fieldwright.linalg.operators import Format, Operator, check_shifts
from fieldwright.linalg.solver import (
    Residual,
    Solution,
    check_finite,
    check_source,
    for_each_parameter,
)
from fieldwright.linalg.vectors import per_member, root_of, scalars, scale_vector, vector_norm
from fieldwright.linalg.workspace import WorkspaceCache, recorded

#: Below this, a single-precision residual no longer tells how far the solution is.
_SINGLE_LIMIT = 1e-6
#: A shift is left alone once its squared residual is this fraction of the goal.
_DONE = 0.25


@fw.kernel
def shifted_start(x: fw.Site, state: Any) -> None:
    for scalar in state:
        scalar[...] = 1.0


@fw.kernel
def shifted_clear(x: fw.Site, solutions: Any, p: Any) -> None:
    solutions[x] = p[x] = 0


@fw.kernel
def shifted_steps(x: fw.Site, steps: Any, state: Any, base: Any, shift: Any, goal: Any) -> None:
    """Finds the coefficients of a shifted system. `growth` is the ratio of successive zetas."""
    next_zeta, last_growth, last_alpha = state
    alpha, beta, r_squared = (scalar[...] for scalar in base)
    zeta, growth = next_zeta[...], last_growth[...]
    next_growth = 1 / (1 + shift[...] * alpha + ratio(alpha * beta, last_alpha[...]) * (1 - growth))
    running = zeta**2 * r_squared > _DONE * goal[...]
    shifted_zeta, shifted_beta, shifted_alpha = steps
    shifted_zeta[...] = fw.where(running, zeta, 0.0)
    shifted_beta[...] = fw.where(running, beta * growth**2, 0.0)
    shifted_alpha[...] = fw.where(running, alpha * next_growth, 0.0)
    next_zeta[...] = shifted_zeta[...] * next_growth
    last_growth[...], last_alpha[...] = next_growth, alpha


@fw.kernel
def shifted_update(x: fw.Site, solutions: Any, p: Any, r: Any, steps: Any) -> None:
    zeta, beta, alpha = steps

    def update(_: fw.Scalar) -> None:
        p[x] = direction = zeta[...] * r[x] + beta[...] * p[x]
        solutions[x] += alpha[...] * direction

    # Most shifts are done early. A loop of no turns skips their loads, which a mask would not.
    fw.for_each(fw.where(alpha[...] != 0, 1, 0), update)


class _ShiftedIteration(CGIteration):
    def __init__(
        self, A: Operator, r: fw.Field, shifts: np.ndarray, lanczos: Lanczos | None
    ) -> None:
        self._lanczos = lanczos
        self.solutions = r.like(batch={"shift": len(shifts), **r.batch})
        self._directions = self.solutions.like()
        self._steps = tuple(scalars(self.solutions) for _ in range(3))
        self._state = tuple(scalars(self.solutions) for _ in range(3))
        least = shifts.min()
        self._excess = per_member(shifts - least, {"shift": len(shifts)}, r.backend)
        super().__init__(A.shifted(least) if least else A, r)

    def start(self) -> None:
        super().start()
        shifted_start(fw.ONCE, self._state)
        shifted_clear(self.A.domain, self.solutions, self._directions)

    def before_update(self) -> None:
        base = self.alpha, self.beta, self.previous
        shifted_steps(fw.ONCE, self._steps, self._state, base, self._excess, self.goal)
        if self._lanczos:
            self._lanczos.follow(self.alpha, self.beta, self.count)
        shifted_update(self.A.domain, self.solutions, self._directions, self.r, self._steps)


class _Workspace:
    """The shared iteration, which works in units of |b|, and the check of its solutions."""

    def __init__(
        self,
        x: fw.Field,
        A: Operator,
        b: fw.Field,
        shifts: np.ndarray,
        format: Format,
        lanczos: Lanczos | None,
    ) -> None:
        self.residual = Residual(A.shifted(shifts), x, b)
        self._source = A.in_precision("double").field(**b.batch)
        self._total, self._unit, self._per_unit = (scalars(self._source) for _ in range(3))
        A = A.in_precision(format.precision, format.reals)
        self.iteration = _ShiftedIteration(A, A.field(**b.batch), shifts, lanczos)
        self._normalise = recorded(
            scale_vector, A.domain, self.iteration.r, self._per_unit, self._source
        )
        recorded(self._copy_source, b)
        recorded(self._copy_solutions, x)

    def run(self, x: fw.Field, b: fw.Field, tolerance: float, budget: int) -> np.ndarray:
        """Put approximate solutions into `x`, and give |b|."""
        self._copy_source(b)
        size = root_of(self._total)
        check_finite(size)
        unit = np.where(size > 0, size, 1)
        self._unit.assign(unit)
        self._per_unit.assign(1 / unit)
        self._normalise()
        self.iteration.run(size / unit, np.full(size.shape, tolerance), budget)
        self._copy_solutions(x)
        return size

    def _copy_source(self, b: fw.Field) -> None:
        scale_vector(b.domain, self._source, 1.0, b)
        vector_norm(b.domain, self._source, self._total)

    def _copy_solutions(self, x: fw.Field) -> None:
        scale_vector(x.domain, x, self._unit, self.iteration.solutions)


class MultiShiftCG:
    """Solves (A + shift) x = b for many shifts at about the cost of one.

    The method is that of Jegerlehner, hep-lat/9612014. Solutions that then miss the tolerance are
    refined together, as one batch.

    Args:
        solver: A `CG`, which gives the tolerance and does the refining. With a `MixedPrecision` CG
            the shared iteration is in single precision.
    """

    def __init__(self, solver: CG | MixedPrecision) -> None:
        cg = solver._solver if isinstance(solver, MixedPrecision) else solver
        if not isinstance(cg, CG) or cg.preconditioner is not None:
            raise fw.FieldwrightError(f"MultiShiftCG cannot work through {solver!r}")
        self._solver, self._format, self._least_tolerance = solver, Format(), 0.0
        if isinstance(solver, MixedPrecision):
            self._format = Format("single", solver._format.reals)
            self._least_tolerance = _SINGLE_LIMIT
        self._workspaces: WorkspaceCache[_Workspace] = WorkspaceCache()

    def solve(self, A: Operator, b: fw.Field, shifts: ArrayLike) -> Solution:
        """Solve (A + shift) x = b for each shift.

        Args:
            A: A positive operator, which must stay so with the least shift added.
            b: The source, which may be a batch.
            shifts: Real numbers, in any order.

        Returns:
            The solutions, whose first batch axis is "shift".

        Raises:
            ConvergenceError: If some member does not reach the tolerance.
        """
        b = for_each_parameter(A, b)
        check_source(A, b)
        if "shift" in b.batch or "shift" in A.batch:
            raise fw.FieldwrightError(
                'the source or the operator has the batch axis "shift" already; solve for one '
                "member at a time, as in b.member(shift=0)"
            )
        shifts = np.atleast_1d(np.asarray(shifts, float))
        check_shifts(shifts)
        if not A.is_positive:
            raise fw.FieldwrightError(
                "multi-shift CG needs a positive operator, such as A.normal()"
            )
        x = A.in_precision("double").field(shift=len(shifts), **b.batch)
        return self._solve_into(x, A, b, shifts)

    def _solve_into(
        self,
        x: fw.Field,
        A: Operator,
        b: fw.Field,
        shifts: np.ndarray,
        lanczos: Lanczos | None = None,
    ) -> Solution:
        """Solve into `x`. `lanczos` gets the coefficients of the base system."""
        solver = self._solver
        with self._borrow(x, A, b, shifts, lanczos) as work:
            if lanczos:
                lanczos.clear()
            with fw.region("multi-shift"):
                tolerance = max(solver.tolerance, self._least_tolerance)
                source = work.run(x, b, tolerance, solver.max_iterations)
            with fw.region("solve"):
                size = work.residual.of(x, b)
                source = np.broadcast_to(source, size.shape)
                refined = solver._refine(work.residual, x, b, size, source, solver.tolerance)
            shared = work.iteration.count.to_numpy()
        return refined._replace(iterations=refined.iterations + shared)

    def _prepare(
        self, x: fw.Field, A: Operator, b: fw.Field, shifts: np.ndarray, lanczos: Lanczos | None
    ) -> None:
        """Set up for `_solve_into` ahead of time."""
        with self._borrow(x, A, b, shifts, lanczos):
            pass

    def _borrow(
        self, x: fw.Field, A: Operator, b: fw.Field, shifts: np.ndarray, lanczos: Lanczos | None
    ) -> AbstractContextManager[_Workspace]:
        make = partial(_Workspace, x, A, b, shifts, self._format, lanczos)
        return self._workspaces.borrow(A, x.batch, make, (shifts.tobytes(), lanczos))
