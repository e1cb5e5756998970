"""What Krylov solvers share: an iteration that is recorded once and replayed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.solver import Solver
from fieldwright.linalg.vectors import scalars

#: Far from the goal, this many iterations run between looks at the residual, which stall a GPU.
_BURST = 8
#: The recursive residual aims a little below the goal, since the true one lags behind it.
_AIM = 0.9


def ratio(a: Any, b: Any, allowed: fw.Scalar = True) -> Any:
    """a / b, or 0 for a member that has converged or has nothing to divide by."""
    return fw.where(allowed & (b != 0), a / b, 0.0)


class Iteration(ABC):
    """Moves `x` and its residual `r`. A member that has reached its goal stays where it is."""

    def __init__(self, A: Operator, x: fw.Field, r: fw.Field, goal: np.ndarray) -> None:
        self.A, self.x, self.r = A, x, r
        self._goal = (_AIM * goal) ** 2
        self.goal, self.count = scalars(r).assign(self._goal), scalars(r, fw.INTEGER)
        #: |r|^2, and what else the method sums while it updates r.
        self.sums = scalars(r, shape=3)
        self.steps = 0
        self._prepare()
        self.restart()
        with fw.record() as self._step:
            self._iterate()
        with fw.record() as self._burst:
            for _ in range(_BURST):
                self._step()

    @abstractmethod
    def _prepare(self) -> None:
        """Allocate all that the iteration needs."""

    @abstractmethod
    def _iterate(self) -> None: ...

    @abstractmethod
    def restart(self) -> None:
        """Take up a residual that has been replaced, keeping the search direction."""

    def squared_residual(self) -> np.ndarray:
        return self.sums.to_numpy()[..., 0]

    def advance(self, budget: int, drop: float = 0.0) -> None:
        """Iterate until all members have converged, or one has fallen to `drop` times its peak."""
        now = peak = self.squared_residual()
        running, steps = now > self._goal, 1
        while running.any() and self.steps < budget:
            (self._burst if steps > 1 else self._step)()
            self.steps += steps
            before, now = now, self.squared_residual()
            peak = np.maximum(peak, now)
            if (running & (now < drop**2 * peak)).any():
                return
            running = (now > self._goal) & (now < np.inf)
            with np.errstate(all="ignore"):
                after_a_burst = now * np.minimum(now / before, 1) ** (_BURST / steps)
            far = (after_a_burst > self._goal)[running].any() and self.steps + _BURST <= budget
            steps = _BURST if far else 1


@dataclass(frozen=True)
class Krylov(Solver):
    tolerance: float = 1e-10
    max_iterations: int = 100_000

    def __post_init__(self) -> None:
        if not (0 < self.tolerance < 1 and self.max_iterations >= 1):
            raise fw.FieldwrightError(
                f"a solver needs 0 < tolerance < 1 and at least one iteration, not {self}"
            )

    @abstractmethod
    def _iteration(self, A: Operator, x: fw.Field, r: fw.Field, goal: np.ndarray) -> Iteration: ...

    def _improve(
        self, A: Operator, x: fw.Field, b: fw.Field, r: fw.Field, goal: np.ndarray, budget: int
    ) -> np.ndarray:
        iteration = self._iteration(A, x, r, goal)
        iteration.advance(budget)
        return iteration.count.to_numpy()
