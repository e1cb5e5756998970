"""Multi-shift CG (Jegerlehner): (A + shift) x = b for many shifts from one Krylov space."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw
from fieldwright.linalg.cg import CG, CGIteration
from fieldwright.linalg.krylov import ratio
from fieldwright.linalg.lanczos import Lanczos
from fieldwright.linalg.mixed import MixedPrecision
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.solver import Solution, check_source, for_each_mass
from fieldwright.linalg.vectors import norm, per_member, scalars, scale

#: Below this, a single-precision residual no longer tells how far the solution is.
_SINGLE_LIMIT = 1e-6
#: A shift is left alone once its squared residual is this fraction of the goal.
_DONE = 0.25


@fw.kernel
def shifted_steps(
    x: fw.Site, steps: Any, state: Any, base: Any, shift: Any, squared: Any, goal: Any
) -> None:
    """The residual of a shifted system is zeta times that of the base system."""
    alpha, beta = base[0], base[1]
    zeta, growth, last_alpha = state[0], state[1], state[2]
    next_growth = 1 / (1 + shift[...] * alpha + ratio(alpha * beta, last_alpha) * (1 - growth))
    found = (zeta, beta * growth**2, alpha * next_growth)
    for k, step in enumerate(found):
        steps[k] = fw.where(zeta**2 * squared[...] > _DONE * goal[...], step, 0.0)
    state[0], state[1], state[2] = steps[0] * next_growth, next_growth, alpha


@fw.kernel
def shifted_update(x: fw.Site, solutions: Any, p: Any, r: Any, steps: Any) -> None:
    def update(*_: Any) -> tuple[()]:
        p[x] = direction = steps[0] * r[x] + steps[1] * p[x]
        solutions[x] += steps[2] * direction
        return ()

    fw.fold(fw.where(steps[2] != 0, 1, 0), update, ())  # Most shifts are done early.


class _ShiftedIteration(CGIteration):
    def __init__(
        self,
        A: Operator,
        shifts: np.ndarray,
        r: fw.Field,
        goal: np.ndarray,
        lanczos: Lanczos | None,
    ) -> None:
        self._lanczos = lanczos
        self.solutions = r.like(batch={"shift": len(shifts), **r.batch})
        self._directions, self._steps = self.solutions.like(), scalars(self.solutions, shape=3)
        self._state = scalars(self.solutions, shape=3).assign(1.0)
        self._excess = per_member(shifts - shifts.min(), {"shift": len(shifts)}, r.backend)
        super().__init__(A.shifted(shifts.min()) if shifts.min() else A, r.like(), r, goal)

    def _take_step(self) -> None:
        steps = self._steps
        shifted_steps(
            fw.ONCE, steps, self._state, self.step, self._excess, self.previous, self.goal
        )
        if self._lanczos:
            self._lanczos.follow(self.step, self.count)
        shifted_update(self.A.domain, self.solutions, self._directions, self.r, steps)
        super()._take_step()


class MultiShiftCG:
    """Solves for all shifts at once, then refines them with `solver` as one batch.

    `solver` is a CG, or a MixedPrecision one; the shared iteration is then in single precision.
    """

    def __init__(self, solver: CG | MixedPrecision) -> None:
        if not isinstance(solver.solver if isinstance(solver, MixedPrecision) else solver, CG):
            raise fw.FieldwrightError(f"MultiShiftCG cannot work through {solver!r}")
        self.solver = solver

    def solve(self, A: Operator, b: fw.Field, shifts: ArrayLike) -> Solution:
        """The solution's first batch axis is "shift". A plus the least shift must be positive."""
        return self._solve(A, for_each_mass(A, b), shifts, None)

    def _solve(
        self, A: Operator, b: fw.Field, shifts: ArrayLike, lanczos: Lanczos | None
    ) -> Solution:
        check_source(A, b)
        if "shift" in b.batch or "shift" in A.batch:
            raise fw.FieldwrightError(
                'the source or the operator has the batch axis "shift" already; solve for one '
                "member at a time, as in b.member(shift=0)"
            )
        shifts = np.atleast_1d(np.asarray(shifts, float))
        shifted = A.shifted(shifts)
        if not A.is_positive:
            raise fw.FieldwrightError(
                "multi-shift CG needs a positive operator, such as A.normal()"
            )
        with fw.region("multi-shift"):
            guess, shared = self._shared(A, b, shifts, lanczos)
        refined = self.solver.solve(shifted, b, guess)
        return refined._replace(iterations=refined.iterations + shared)

    def _shared(
        self, A: Operator, b: fw.Field, shifts: np.ndarray, lanczos: Lanczos | None
    ) -> tuple[fw.Field, np.ndarray]:
        tolerance = self.solver.tolerance
        exact, A = A.in_precision("double").field(**b.batch), A.in_precision("double")
        if isinstance(self.solver, MixedPrecision):
            A = A.in_precision("single", self.solver._format.reals)
            tolerance = max(tolerance, _SINGLE_LIMIT)
        scale(exact, 1.0, b)
        size, r = norm(exact), A.field(**exact.batch)
        scale(r, 1 / np.where(size > 0, size, 1), exact)
        iteration = _ShiftedIteration(A, shifts, r, np.full(size.shape, tolerance), lanczos)
        iteration.advance(self.solver.max_iterations)
        guess = iteration.solutions.like(precision="double")
        scale(guess, np.broadcast_to(size, (len(shifts), *size.shape)), iteration.solutions)
        return guess, iteration.count.to_numpy()
