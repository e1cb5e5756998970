"""What every solver does: improve a solution until its true residual is small, or say why not."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.vectors import (
    Sources,
    members,
    norm,
    scalars,
    scale,
    subtract_from,
)


class Solution(NamedTuple):
    """A field in double precision, and two arrays with an entry for each of its members."""

    field: fw.Field
    iterations: np.ndarray
    #: |b - A x| / |b|, computed in double precision. It is 0 for a source that is zero.
    true_residual: np.ndarray


class ConvergenceError(fw.FieldwrightError):
    """A solve did not reach its tolerance. `solution` is how far it got."""

    def __init__(self, message: str, solution: Solution) -> None:
        super().__init__(message)
        self.solution = solution


def true_residual(A: Operator, r: fw.Field, x: fw.Field, b: fw.Field) -> np.ndarray:
    """Set r = b - A x, and give its norm."""
    A.apply(r, x)
    subtract_from(r.domain, r, b, total := scalars(r))
    return np.asarray(np.sqrt(total.to_numpy()))


def check_source(A: Operator, b: fw.Field) -> None:
    if (b.domain, b.element) != (A.domain, A.element):
        raise fw.FieldwrightError(
            f"this operator acts on {A.element} on {A.domain}, and the source is a {b}"
        )


def for_each_mass(A: Operator, b: fw.Field) -> fw.Field:
    """`b` itself, unless its spins and colours are along the axis "rhs" of a list of masses.

    They then move to the axis "source", and are repeated for each mass.
    """
    if not (isinstance(b, Sources) and "rhs" in b.batch and "rhs" in A.batch):
        return b
    repeated = b.like(batch={"rhs": A.batch["rhs"], "source": b.batch["rhs"]})
    for k in range(b.batch["rhs"]):
        scale(repeated.member(source=k), 1.0, b.member(rhs=k))
    return repeated


class Solver(ABC):
    """Solves A x = b to |b - A x| <= tolerance |b|, for each member of a batch on its own."""

    tolerance: float
    max_iterations: int

    def solve(self, A: Operator, b: fw.Field, guess: fw.Field | None = None) -> Solution:
        """The solution has the batch axes of `b` and any others that `A` needs."""
        with fw.region("solve"):
            return self._solve(A, for_each_mass(A, b), guess, np.asarray(self.tolerance))

    def _solve(
        self, A: Operator, b: fw.Field, guess: fw.Field | None, tolerance: np.ndarray
    ) -> Solution:
        check_source(A, b)
        A = A.in_precision("double")
        x = A.field(**{**(guess.batch if guess else {}), **b.batch})
        r = x.like()
        scale(r, 1.0, b)
        size = source = norm(r)
        if not np.isfinite(source).all():
            raise fw.FieldwrightError("the source holds NaN or infinity")
        if guess:
            scale(x, (source > 0) * 1.0, guess)
            size = true_residual(A, r, x, b)
        goal, before = tolerance * source, np.full(source.shape, np.inf)
        iterations = np.zeros(source.shape, int)
        while True:
            solution = Solution(x, iterations, size / np.where(source > 0, source, 1))
            failing, budget = ~(size <= goal), self.max_iterations - int(iterations.max())
            if not failing.any():
                return solution
            if budget <= 0 or not (size < before / 2)[failing].any():
                raise self._failure(solution, failing, budget <= 0)
            iterations = iterations + self._improve(A, x, b, r, goal, budget)
            before, size = size, true_residual(A, r, x, b)

    @abstractmethod
    def _improve(
        self, A: Operator, x: fw.Field, b: fw.Field, r: fw.Field, goal: np.ndarray, budget: int
    ) -> np.ndarray:
        """Given r = b - A x, which it may destroy, try for |r| <= goal. Returns the iterations."""

    def _failure(self, solution: Solution, failing: np.ndarray, spent: bool) -> ConvergenceError:
        residuals = np.where(failing, solution.true_residual, 0)
        worst = np.unravel_index(residuals.argmax(), residuals.shape)
        place = "".join(f" of {a} {k}" for a, k in zip(members(solution.field), worst, strict=True))
        cause = "no more iterations are allowed" if spent else "it no longer falls"
        if not np.isfinite(residuals[worst]):
            cause = "the operator holds NaN or infinity, or is singular"
        return ConvergenceError(
            f"the solver did not converge: after {solution.iterations[worst]} iterations the true "
            f"residual{place} is {residuals[worst]:.2g}, above the tolerance {self.tolerance:g}; "
            + cause,
            solution,
        )


class Wrapper(Solver):
    """A solver that works through another one, and has its tolerance."""

    def __init__(self, solver: Solver, kind: type[Solver] = Solver) -> None:
        if not isinstance(solver, kind):
            raise fw.FieldwrightError(f"{type(self).__name__} cannot work through {solver!r}")
        self.solver = solver
        self.tolerance, self.max_iterations = solver.tolerance, solver.max_iterations

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.solver!r})"
