"""Solving a Dirac equation through its Schur form."""

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.solver import Wrapper
from fieldwright.linalg.vectors import (
    axpy,
    norm,
    per_member,
    scalars,
    scale_vector,
    subtract_from,
)

#: The Schur system is not asked for more than this at once. What is left gets another round.
_MAX_GAIN = 1e-14


class EvenOdd(Wrapper):
    """Solves the even sites with `solver` on `D.schur()`, and the odd ones from them."""

    def _improve(
        self, A: Operator, x: fw.Field, b: fw.Field, r: fw.Field, goal: np.ndarray, budget: int
    ) -> np.ndarray:
        if not isinstance(A, Dirac):
            raise fw.FieldwrightError("EvenOdd needs a Dirac operator on the whole lattice")
        even, odd = A.domain.lattice.even, A.domain.lattice.odd
        factor = per_member(A._schur_factor, {"rhs": np.size(A._schur_factor)}, A.backend)

        def solved_odd(source: fw.Field) -> fw.Field:
            A.diagonal(result := source.like(), source, inverse=True)
            return result

        A.hop(source := r.like(domain=even), solved_odd(r.like(domain=odd).assign(r)))
        subtract_from(even, source, r, scalars(r))
        scale_vector(even, source, factor, source)
        along_rhs = [-1 if axis == "rhs" else 1 for axis in scalars(r).batch]
        goal = goal * np.abs(np.reshape(A._schur_factor, along_rhs))
        goal = np.maximum(goal, _MAX_GAIN * norm(source))
        change = source.like()
        iterations = self.solver._improve(
            A.schur(), change, source, source.like().assign(source), goal, budget
        )
        A.hop(source := r.like(domain=odd), change)
        subtract_from(odd, source, r, scalars(r))
        axpy(x, 1.0, change)
        axpy(x, 1.0, solved_odd(source))
        return iterations
