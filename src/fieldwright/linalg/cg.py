"""Conjugate gradients.

An operator that is not positive is solved as A A^H y = b with x = A^H y (Craig's method), so that
the recursive residual is still that of A x = b.
"""

from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.linalg.krylov import Iteration, Krylov, ratio
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.vectors import inner_product, scalars, vector_norm


def cg_beta(sums: Any, previous: Any) -> Any:
    """Polak and Ribiere's form, which forgives the rounding of a low precision."""
    return ratio(fw.maximum(sums[1], 0.0), previous[...])


@fw.kernel
def cg_direction(x: fw.Site, p: Any, r: Any, sums: Any, previous: Any) -> None:
    p[x] = r[x] + cg_beta(sums, previous) * p[x]


@fw.kernel(checked=False)
def cg_step_length(
    x: fw.Site, step: Any, previous: Any, count: Any, sums: Any, energy: Any, goal: Any
) -> None:
    running = sums[0] > goal[...]
    step[0], step[1] = ratio(sums[0], energy[...], running), cg_beta(sums, previous)
    previous[...] = sums[0]
    count[...] += running


@fw.kernel
def cg_update(x: fw.Site, solution: Any, r: Any, along: Any, Ap: Any, step: Any, sums: Any) -> None:
    old = r[x]
    solution[x] += step[0] * along[x]
    r[x] = new = old - step[0] * Ap[x]
    sums.add(fw.norm2(new), 0)
    sums.add(new.inner(new - old).real, 1)


@fw.kernel
def cg_restart(x: fw.Site, p: Any, r: Any, overlap: Any, squared: Any, sums: Any) -> None:
    """The old direction must be orthogonal to the new residual."""
    p[x] -= ratio(overlap[...], squared[...]) * r[x]
    for k in range(2):
        sums.add(fw.norm2(r[x]), k)


class CGIteration(Iteration):
    def _prepare(self) -> None:
        r = self.r
        self.p, self.Ap = r.like(), r.like()
        self.along = self.p if self.A.is_positive else r.like()
        #: The last alpha and beta, the |r|^2 before them, and p^H A p.
        self.step, self.previous, self.energy = scalars(r, shape=2), scalars(r), scalars(r)

    def restart(self) -> None:
        r, overlap, squared = self.r, scalars(self.r, fw.COMPLEX), scalars(self.r)
        inner_product(r.domain, r, self.p, overlap)
        vector_norm(r.domain, r, squared)
        cg_restart(r.domain, self.p, r, overlap, squared, self.sums)

    def _iterate(self) -> None:
        self._find_step()
        self._take_step()

    def _find_step(self) -> None:
        A, p, sums = self.A, self.p, self.sums
        cg_direction(A.domain, p, self.r, sums, self.previous)
        if A.is_positive:
            A._apply_with_energy(self.Ap, p, self.energy)
        else:
            A.apply(self.along, p, adjoint=True)
            vector_norm(A.domain, self.along, self.energy)
            A.apply(self.Ap, self.along)
        cg_step_length(fw.ONCE, self.step, self.previous, self.count, sums, self.energy, self.goal)

    def _take_step(self) -> None:
        cg_update(self.A.domain, self.x, self.r, self.along, self.Ap, self.step, self.sums)


class CG(Krylov):
    """Conjugate gradients, for any invertible operator."""

    def _iteration(self, A: Operator, x: fw.Field, r: fw.Field, goal: np.ndarray) -> Iteration:
        return CGIteration(A, x, r, goal)
