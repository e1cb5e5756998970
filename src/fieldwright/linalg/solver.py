"""What every solver does: improve a solution until its true residual is small, or say why not.

A `Solver` is the user's description of an algorithm. For one operator and batch it builds a
`Method`, which holds the vectors and recordings and finds approximate solutions. Methods nest, as
CG does within mixed precision within even-odd preconditioning. Only the outermost loop, which is
here, judges convergence, and it does so by the true residual in double precision.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw
from fieldwright.linalg.operators import Derived, Operator
from fieldwright.linalg.vectors import (
    Sources,
    add_vector,
    members,
    root_of,
    scalars,
    scale,
    scale_vector,
    subtract_from,
    vector_norm,
)
from fieldwright.linalg.workspace import WorkspaceCache, one_solve, recorded, setting_up


class Solution(NamedTuple):
    """The result of a solve. Its arrays have an entry for each member of the batch.

    Attributes:
        field: The solution x in double precision. Later solves leave it alone.
        iterations: How many iterations each member took.
        true_residual: |b - A x| / |b|, computed in double precision. It is 0 for a zero source.
    """

    field: fw.Field
    iterations: np.ndarray
    true_residual: np.ndarray


class ConvergenceError(fw.FieldwrightError):
    """A solve did not reach its tolerance.

    Attributes:
        solution: How far it got.
    """

    def __init__(self, message: str, solution: Solution) -> None:
        super().__init__(message)
        self.solution = solution


class Method(ABC):
    """An algorithm that is set up for one operator A and one field r, to find A^-1 r."""

    #: Where `run` leaves its result. It may be r itself.
    correction: fw.Field
    #: The iterations that each member took in the last `run`.
    count: fw.Buffer

    @abstractmethod
    def run(self, size: np.ndarray, goal: np.ndarray, budget: int) -> None:
        """Try for |r - A correction| <= goal, from zero and within `budget` iterations.

        `size` is |r|, and r may be overwritten. Missing the goal is no error.
        """


class Residual:
    """The work space of the outermost loop: the true residual r, and the method that lowers it."""

    def __init__(self, A: Operator, x: fw.Field, b: fw.Field) -> None:
        """It serves all solutions like `x`, and holds on to neither `x` nor `b`."""
        self.A, self.r, self._total = A.in_precision("double"), x.like(), scalars(x)
        self.method: Method | None = None
        recorded(self._subtract, x, b)

    def of_zero(self, b: fw.Field) -> np.ndarray:
        """Set r = b, and give its norm."""
        self._copy(b)
        return root_of(self._total)

    def of(self, x: fw.Field, b: fw.Field) -> np.ndarray:
        """Set r = b - A x, and give its norm."""
        self._subtract(x, b)
        return root_of(self._total)

    def set_up_method(self, solver: Solver, x: fw.Field, b: fw.Field) -> Method:
        """Build the method when it is first needed, which is never if all guesses are good."""
        if self.method is None:
            with setting_up(self.A) if solver._is_replayable else nullcontext():
                self.method = solver._method(self.A, self.r)
                recorded(self._copy, b)
                recorded(add_vector, x.domain, x, 1.0, self.method.correction)
        return self.method

    def _copy(self, b: fw.Field) -> None:
        scale_vector(self.r.domain, self.r, 1.0, b)
        vector_norm(self.r.domain, self.r, self._total)

    def _subtract(self, x: fw.Field, b: fw.Field) -> None:
        self.A.apply(self.r, x)
        subtract_from(self.r.domain, self.r, b, self._total)


class Preconditioning(ABC):
    """A way to approximate the inverse of any operator that it is given."""

    @property
    def _is_replayable(self) -> bool:
        """Whether its recordings stay right, as they do unless they hold a user's operator."""
        return True

    @abstractmethod
    def inverse(self, A: Operator) -> Operator:
        """An operator near A^-1."""


class Solver(Preconditioning):
    """Solves A x = b to |b - A x| <= tolerance |b|, for each member of a batch on its own.

    A solver keeps the vectors and recordings of its last solve, unless they are large. Use the
    same solver again for the same operator, and the next solve starts at once.
    """

    tolerance: float
    max_iterations: int
    _workspaces: WorkspaceCache[Residual]

    def solve(self, A: Operator, b: fw.Field, guess: fw.Field | None = None) -> Solution:
        """Solve A x = b.

        Args:
            A: Any invertible operator.
            b: The source, which may be a batch.
            guess: Where to start, if not from zero. It is left unchanged.

        Returns:
            The solution, which has the batch axes of `b` and any others that `A` needs.

        Raises:
            ConvergenceError: If some member does not reach the tolerance.

        Example:
            x, iterations, true_residual = CG(1e-10).solve(D, point_source(D))
        """
        with fw.region("solve"):
            return self._solve(A, for_each_parameter(A, b), self.tolerance, guess)

    @property
    def setup_seconds(self) -> float:
        """The time that it has spent on set-ups which serve many solves, as that of multigrid."""
        return 0.0

    def inverse(self, A: Operator) -> Operator:
        """Make an operator that applies this solver, to be nested in another or recorded.

        Args:
            A: The operator to invert.

        Returns:
            An approximation of A^-1 in the precision of A. It stops at the tolerance or at the
            limit on iterations, and it is no error to miss the tolerance.

        Example:
            GCR(1e-10, preconditioner=MinimalResidual(0.1, max_iterations=4).inverse(D))
        """
        return _Inverse(self, A)

    # What follows is the interface between the solvers of this package and their callers in it.

    @abstractmethod
    def _method(self, A: Operator, r: fw.Field) -> Method:
        """Allocate and record the algorithm for the source `r`. It launches nothing."""

    def _solve(
        self, A: Operator, b: fw.Field, tolerance: ArrayLike, guess: fw.Field | None = None
    ) -> Solution:
        """Solve into a new field, to a tolerance that may differ between members."""
        check_source(A, b)
        batch = b.batch if guess is None else {**guess.batch, **b.batch}
        x = A.in_precision("double").field(**batch)
        return self._solve_into(x, A, b, tolerance, guess)

    def _solve_into(
        self,
        x: fw.Field,
        A: Operator,
        b: fw.Field,
        tolerance: ArrayLike,
        guess: fw.Field | None = None,
    ) -> Solution:
        """Solve into `x`, whatever it holds."""
        with one_solve(), self._borrow(x, A, b, with_method=guess is None) as residual:
            size = source = residual.of_zero(b)
            check_finite(source)
            if guess is None:
                scale_vector(x.domain, x, 0.0, residual.r)
            else:
                scale(x, np.where(source > 0, 1.0, 0.0), guess)
                size = residual.of(x, b)
            return self._refine(residual, x, b, size, source, tolerance)

    def _prepare(self, x: fw.Field, A: Operator, b: fw.Field) -> None:
        """Set up for `_solve_into` ahead of time."""
        with self._borrow(x, A, b, with_method=True):
            pass

    def _borrow(
        self, x: fw.Field, A: Operator, b: fw.Field, with_method: bool
    ) -> AbstractContextManager[Residual]:
        make = partial(self._new_workspace, x, A, b, with_method)
        if not self._is_replayable:
            return nullcontext(make())
        return self._workspaces.borrow(A, x.batch, make, A.is_positive)

    def _new_workspace(self, x: fw.Field, A: Operator, b: fw.Field, with_method: bool) -> Residual:
        residual = Residual(A, x, b)
        if with_method:
            residual.set_up_method(self, x, b)
        return residual

    def _refine(
        self,
        residual: Residual,
        x: fw.Field,
        b: fw.Field,
        size: np.ndarray,
        source: np.ndarray,
        tolerance: ArrayLike,
    ) -> Solution:
        """Iterative refinement of `x`, whose residual has the norm `size`. `source` is |b|."""
        goal, before = np.multiply(tolerance, source), np.inf
        unit, iterations = np.where(source > 0, source, 1), np.zeros(source.shape, int)
        while True:
            solution = Solution(x, iterations, size / unit)
            converged = size <= goal
            if converged.all():
                return solution
            budget = self.max_iterations - int(iterations.max())
            is_falling = (~converged & (size < before / 2)).any()
            if budget <= 0 or not is_falling:
                raise _failure(solution, converged, tolerance, is_spent=budget <= 0)
            method = residual.set_up_method(self, x, b)
            method.run(size, goal, budget)
            add_vector(x.domain, x, 1.0, method.correction)
            before, size = size, residual.of(x, b)  # type: ignore[assignment]
            iterations = iterations + method.count.to_numpy()


class Wrapper(Solver):
    """A solver that works through another one, and has its tolerance."""

    def __init__(self, solver: Solver) -> None:
        if not self._can_wrap(solver):
            raise fw.FieldwrightError(f"{type(self).__name__} cannot work through {solver!r}")
        self._solver, self._workspaces = solver, WorkspaceCache()
        self.tolerance, self.max_iterations = solver.tolerance, solver.max_iterations

    def _can_wrap(self, solver: Solver) -> bool:
        return isinstance(solver, Solver)

    @property
    def setup_seconds(self) -> float:
        return self._solver.setup_seconds

    @property
    def _is_replayable(self) -> bool:
        return self._solver._is_replayable

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._solver!r})"


class _Inverse(Derived):
    """A solver at work on one operator. It keeps a method for each batch that it has met."""

    def __init__(self, solver: Solver, A: Operator) -> None:
        super().__init__(A, A.domain)
        self._solver, self.is_positive = solver, A.is_positive
        self._methods: dict[Hashable, tuple[fw.Field, fw.Buffer, Method]] = {}

    def apply(self, out: fw.Field, psi: fw.Field, adjoint: bool = False) -> None:
        # Copies in other precisions share the dictionary.
        key = self._format, tuple(out.batch.items()), adjoint
        if key not in self._methods or self._recording_key() is None:
            with fw.unrecorded():
                A, r = self._base._adjoint() if adjoint else self._base, self.field(**out.batch)
                self._methods[key] = r, scalars(r), self._solver._method(A, r)
        r, total, method = self._methods[key]
        scale_vector(self.domain, r, 1.0, psi)
        vector_norm(self.domain, r, total)
        fw.host_step(partial(self._run, method, total))
        scale_vector(self.domain, out, 1.0, method.correction)

    def _run(self, method: Method, total: fw.Buffer) -> None:
        size = root_of(total)
        method.run(size, self._solver.tolerance * size, self._solver.max_iterations)

    def _recording_key(self) -> Hashable | None:
        is_replayable = self._solver._is_replayable and self._base._recording_key() is not None
        return self._token if is_replayable else None


def check_source(A: Operator, b: fw.Field) -> None:
    if (b.domain, b.element) != (A.domain, A.element):
        raise fw.FieldwrightError(
            f"this operator acts on {A.element} on {A.domain}, and the source is a {b}"
        )


def check_finite(source_norm: np.ndarray) -> None:
    if not np.isfinite(source_norm).all():
        raise fw.FieldwrightError("the source holds NaN or infinity")


def for_each_parameter(A: Operator, b: fw.Field) -> fw.Field:
    """The source to solve for, which is `b` unless it clashes with the parameters of `A`.

    `Sources` and an operator with a list of parameters both use the axis "rhs". The members of the
    source then move to the axis "source", and are repeated for each parameter.
    """
    if not (isinstance(b, Sources) and "rhs" in b.batch and "rhs" in A.batch):
        return b
    repeated = b.like(batch={"rhs": A.batch["rhs"], "source": b.batch["rhs"]})
    for k in range(b.batch["rhs"]):
        scale(repeated.member(source=k), 1.0, b.member(rhs=k))
    return repeated


def _failure(
    solution: Solution, converged: np.ndarray, tolerance: ArrayLike, is_spent: bool
) -> ConvergenceError:
    """The error that names the worst member."""
    residuals = np.where(converged, 0, solution.true_residual)
    worst = np.unravel_index(residuals.argmax(), residuals.shape)
    place = "".join(f" of {a} {k}" for a, k in zip(members(solution.field), worst, strict=True))
    if not np.isfinite(residuals[worst]):
        cause = "the operator holds NaN or infinity, or is singular"
    elif is_spent:
        cause = "no more iterations are allowed"
    else:
        cause = "it no longer falls"
    wanted = np.broadcast_to(tolerance, residuals.shape)[worst]
    return ConvergenceError(
        f"the solver did not converge: after {solution.iterations[worst]} iterations the true "
        f"residual{place} is {residuals[worst]:.2g}, above the tolerance {wanted:g}; {cause}",
        solution,
    )
