"""Van der Vorst's stabilised biconjugate gradients."""

from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.linalg.krylov import Iteration, Krylov, ratio
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.vectors import (
    FIFTH,
    add_vector,
    gaussian_vector,
    inner_product,
    scalars,
)


def _sum_residual(x: fw.Site, r: Any, shadow: Any, sums: Any) -> None:
    rho = shadow[x].inner(r)
    for k, term in enumerate((fw.norm2(r), rho.real, rho.imag)):
        sums.add(term, k)


@fw.kernel
def bicgstab_restart(x: fw.Site, r: Any, shadow: Any, sums: Any) -> None:
    _sum_residual(x, r[x], shadow, sums)


@fw.kernel
def bicgstab_beta(x: fw.Site, beta: Any, omega: Any, overlap: Any, sums: Any) -> None:
    beta[...] = ratio(fw.Complex(sums[1], sums[2]), overlap[...] * omega[...])


@fw.kernel
def bicgstab_direction(x: fw.Site, p: Any, r: Any, Ap: Any, beta: Any, omega: Any) -> None:
    p[x] = r[x] + beta[...] * (p[x] - omega[...] * Ap[x])


@fw.kernel(checked=False)
def bicgstab_alpha(x: fw.Site, minus: Any, count: Any, overlap: Any, sums: Any, goal: Any) -> None:
    running = sums[0] > goal[...]
    minus[...] = -ratio(fw.Complex(sums[1], sums[2]), overlap[...], running)
    count[...] += running


@fw.kernel
def bicgstab_products(x: fw.Site, r: Any, Ar: Any, products: Any) -> None:
    products.add(Ar[x].inner(r[x]), 0)
    products.add(fw.norm2(Ar[x]), 1)


@fw.kernel
def bicgstab_omega(x: fw.Site, omega: Any, products: Any, sums: Any, goal: Any) -> None:
    omega[...] = ratio(products[0], products[1].real, sums[0] > goal[...])


@fw.kernel
def bicgstab_update(x: fw.Site, solution: Any, r: Any, vectors: Any, steps: Any, sums: Any) -> None:
    (p, Ar, shadow), (minus_alpha, omega) = vectors, steps
    solution[x] += omega[...] * r[x] - minus_alpha[...] * p[x]
    r[x] = new = r[x] - omega[...] * Ar[x]
    _sum_residual(x, new, shadow, sums)


class _BiCGStabIteration(Iteration):
    def _prepare(self) -> None:
        r = self.r
        self.p, self.Ap, self.Ar = r.like(), r.like(), r.like()
        #: Each iteration needs those of the one before.
        self.omega, self.overlap = scalars(r, fw.COMPLEX), scalars(r, fw.COMPLEX)
        # The usual choice, the source, breaks down at once for a point source of Wilson fermions.
        self.shadow = r.like(batch={axis: n for axis, n in r.batch.items() if axis == FIFTH})
        gaussian_vector(r.domain, self.shadow, fw.Random(0, "shadow", backend=r.backend))

    def restart(self) -> None:
        bicgstab_restart(self.r.domain, self.r, self.shadow, self.sums)

    def _iterate(self) -> None:
        A, r, p, Ap, Ar, sums = self.A, self.r, self.p, self.Ap, self.Ar, self.sums
        omega, overlap = self.omega, self.overlap
        minus_alpha, beta = scalars(r, fw.COMPLEX), scalars(r, fw.COMPLEX)
        products = scalars(r, fw.COMPLEX, shape=2)
        bicgstab_beta(fw.ONCE, beta, omega, overlap, sums)
        bicgstab_direction(A.domain, p, r, Ap, beta, omega)
        A.apply(Ap, p)
        inner_product(A.domain, self.shadow, Ap, overlap)
        bicgstab_alpha(fw.ONCE, minus_alpha, self.count, overlap, sums, self.goal)
        add_vector(A.domain, r, minus_alpha, Ap)
        A.apply(Ar, r)
        bicgstab_products(A.domain, r, Ar, products)
        bicgstab_omega(fw.ONCE, omega, products, sums, self.goal)
        bicgstab_update(A.domain, self.x, r, (p, Ar, self.shadow), (minus_alpha, omega), sums)


class BiCGStab(Krylov):
    """Usually faster than CG for Wilson fermions, but it can fail near the critical mass."""

    def _iteration(self, A: Operator, x: fw.Field, r: fw.Field, goal: np.ndarray) -> Iteration:
        return _BiCGStabIteration(A, x, r, goal)
