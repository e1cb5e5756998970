"""The site term of Wilson fermions: masses and clover term, as a block for each chirality."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.copies import StoredCopy
from fieldwright.lattice.fermions.gamma import GAMMA, chiralities, from_chiralities
from fieldwright.lattice.fermions.representations import Representation
from fieldwright.lattice.gauge.field import on_boundary
from fieldwright.lattice.gauge.paths import path
from fieldwright.linalg.operators import Format
from fieldwright.linalg.vectors import per_member

#: Beyond this bound on |A / (4 + m0)| the exponential's series would lose digits.
MAX_EXPONENT = 10.0


def site_term(x: fw.Site, term: Any, spinor: fw.Matrix, adjoint: bool) -> fw.Matrix:
    """The site term or its inverse times a spinor. `term` comes from `SiteTerm.stored`."""
    halves = chiralities(spinor)
    if term.indices:
        blocks = (term[c, x].H if adjoint else term[c, x] for c in range(2))
        return from_chiralities([block @ half for block, half in zip(blocks, halves, strict=True)])
    z = term[...].conjugate() if adjoint else term[...]
    return from_chiralities([z * halves[0], z.conjugate() * halves[1]])


@fw.kernel
def add_clover_plane(
    x: fw.Site, A: Any, U: Any, R: Representation, mu: Any, nu: Any, spin: Any
) -> None:
    """A += spin (x) F_mu,nu. The leaves are multiplied in the group, where they are small."""
    represent = R.matrix if R.name == "fundamental" else fw.function(R.matrix)
    leaves = ((mu, nu), (nu, -mu), (-mu, -nu), (-nu, mu))
    Q: Any = sum(represent(path(U, x, a, b, -a, -b)) for a, b in leaves)
    F, n = fw.where(on_boundary(x), 0, Q.antihermitian_part() / 4), R.dimension

    def add(c: fw.Scalar) -> None:
        s = spin[c]
        A[c, x] += fw.Matrix.build(
            A.element.shape, lambda i, j: s[i // n, j // n] * F[i % n, j % n], ["hermitian"]
        )

    fw.for_each(2, add)


@fw.kernel
def clear_blocks(x: fw.Site, A: Any) -> None:
    A[0, x] = A[1, x] = 0


def _boundary_term(x: fw.Site, cf: float) -> Any:
    """cf - 1 on the two time slices next to open boundaries, and 0 elsewhere."""
    t = x.directions[3]
    return fw.where(on_boundary(x), 0, fw.where(x.leaves(2 * t) | x.leaves(-2 * t), cf - 1, 0))


def _times_exponential(X: fw.Matrix, vector: fw.Vector, order: fw.Scalar) -> Any:
    """exp(X) vector, by Horner's rule for the Taylor series."""
    return fw.fold(order, lambda k, v: vector + X @ v / (order - k), vector)


def _exponential(X: fw.Matrix, order: fw.Scalar) -> fw.Matrix:
    """exp(X), row by row in run-time loops, since a block may have as many as 70 rows."""
    n = X.shape[0]
    rows = fw.Local([fw.Vector([0j] * n)], length=n)

    def fill(i: fw.Scalar) -> None:
        unit = fw.Vector(fw.where(i == j, 1.0, 0.0) + 0j for j in range(n))
        rows[i] = _times_exponential(X.T, unit, order)

    fw.for_each(n, fill)
    return fw.Matrix(rows).assume("hermitian")


def _inverse(M: fw.Matrix) -> tuple[fw.Matrix, fw.Scalar]:
    """M^-1 and log |det M|, by Gauss-Jordan elimination. The mass makes pivoting needless."""
    n = M.shape[0]
    rows = fw.Local([M.row(i) for i in range(n)])

    def eliminate(k: fw.Scalar, log_det: fw.Scalar) -> fw.Scalar:
        def replaced(row: fw.Vector, entry: float) -> Any:
            return fw.Vector(fw.where(k == j, entry, row[j]) for j in range(n))

        pivot = fw.pick(k, rows[k])
        pivot_row = replaced(rows[k], 1.0) / pivot

        def reduce(i: fw.Scalar) -> None:
            rows[i] = replaced(rows[i], 0.0) - fw.pick(k, rows[i]) * pivot_row

        fw.for_each(n, reduce)
        rows[k] = pivot_row
        return log_det + fw.log(fw.norm2(pivot)) / 2

    log_det = fw.fold(n, eliminate, 0.0)
    return fw.Matrix(rows).assume(*M.structure), log_det


@fw.kernel
def clover_blocks(
    x: fw.Site, out: Any, A: Any, mass: Any, cf: float, order: Any, inverse: bool
) -> None:
    """Computes the site term or its inverse, with `mass` = 4 + m0 + i mu.

    If the `order` of a Taylor series is given, the clover term is exponential.
    """
    m, twist = mass[...].real, mass[...].imag
    diagonal = m + _boundary_term(x, cf)

    def fill(c: fw.Scalar) -> None:
        block = diagonal + A[c, x] if order is None else diagonal * _exponential(A[c, x] / m, order)
        block += fw.Complex(0.0, twist * (1 - 2 * c))
        out[c, x] = _inverse(block)[0] if inverse else block

    fw.for_each(2, fill)


@fw.kernel
def clover_log_det(x: fw.Site, blocks: Any) -> Any:
    return fw.sum_over(2, lambda c: _inverse(blocks[c, x])[1])


@fw.kernel
def clover_trace(x: fw.Site, B: Any, A: Any) -> Any:
    return fw.sum_over(2, lambda c: B[c, x].inner(A[c, x]).real)


@fw.kernel
def clover_bilinear(
    x: fw.Site, total: Any, Y: Any, A: Any, X: Any, m: float, cf: float, order: Any
) -> None:
    """Re Y^H (site term) X, up to what does not depend on the links."""
    diagonal = m + _boundary_term(x, cf)
    for c, (left, right) in enumerate(zip(chiralities(Y[x]), chiralities(X[x]), strict=True)):
        block = A[c, x]
        image = (
            block @ right
            if order is None
            else diagonal * _times_exponential(block / m, right, order)
        )
        total.add(left.inner(image).real)


class SiteTerm:
    """The site term, and the copies of it and of its inverse that kernels have asked for.

    The clover field A is zero until the first `update`.
    """

    def __init__(
        self,
        U: fw.Field,
        R: Representation,
        mass: np.ndarray,
        batch: Mapping[str, int],
        csw: float,
        cf: float,
        exponential: bool,
    ) -> None:
        """`mass` is 4 + m0, with the twisted mass as its imaginary part if there is any."""
        self.mass, self._cf, self._backend = mass, float(cf), U.backend
        self._copies: dict[Any, StoredCopy] = {}
        self._clover: fw.Field | None = None
        #: That of the Taylor series of an exponential clover term.
        self._order: int | None = None
        #: Whether it is a field of blocks. The boundary term needs one too, even if A is zero.
        self.has_clover = bool(csw) or cf != 1
        self._mass_buffer = per_member(mass, batch, U.backend)
        self._inverse_mass = per_member(1 / mass, batch, U.backend) if mass.all() else None
        if not self.has_clover:
            return
        if exponential:
            if not 3 * abs(csw) < MAX_EXPONENT * mass.real.min():
                raise fw.FieldwrightError(
                    f"an exponential clover term needs 3 |csw| < {MAX_EXPONENT} (4 + mass)"
                )
            bound = 3 * abs(csw) / mass.real.min()
            self._order = next(
                n for n in itertools.count(1) if bound**n < 1e-17 * math.factorial(n)
            )
        element = fw.Element((2 * R.dimension,) * 2, structure=["hermitian"])
        self._clover = U.like(element, domain=U.lattice, indices=2, precision="double")
        self._steps = [clear_blocks.bind(U.lattice, self._clover)]
        for mu, nu in itertools.combinations(U.lattice.directions, 2):
            product = -csw / 2 * np.asarray(GAMMA[mu] @ GAMMA[nu])
            spin = fw.Buffer(2, fw.Element((2, 2)), backend=U.backend)
            spin.assign([product[:2, :2], product[2:, 2:]])
            self._steps.append(add_clover_plane.bind(U.lattice, self._clover, U, R, mu, nu, spin))

    def update(self) -> None:
        """Compute the clover field from the links, and all copies from that."""
        if self.has_clover:
            for step in self._steps:
                step()
            fw.host_step(self._fill_copies)

    def _fill_copies(self) -> None:
        for copy in self._copies.values():
            copy.fill()

    def stored(self, domain: fw.Domain, format: Format, inverse: bool = False) -> Any:
        """The kernel argument for `site_term`: a number for each member, or a field of blocks."""
        if inverse and self._inverse_mass is None:
            raise fw.FieldwrightError("the site term has no inverse at mass -4")
        if self._clover is None:
            return self._inverse_mass if inverse else self._mass_buffer
        key = domain, format.precision, inverse
        if key not in self._copies:
            with fw.unrecorded():
                self._copies.setdefault(key, self._new_copy(self._clover, domain, format, inverse))
        return self._copies[key].argument()

    def _new_copy(
        self, A: fw.Field, domain: fw.Domain, format: Format, inverse: bool
    ) -> StoredCopy:
        mass = self._mass_buffer
        # With a twisted mass the blocks are no longer Hermitian.
        element = fw.Element(A.element.shape) if mass.element == fw.COMPLEX else A.element
        blocks = A.like(element, domain=domain, batch=mass.batch, **format.options)
        fill = clover_blocks.bind(domain, blocks, A, mass, self._cf, self._order, inverse)
        return StoredCopy(blocks, fill)

    def log_det(self, domain: fw.Domain) -> float:
        """log |det|, up to a constant."""
        if not self._determinant_varies():
            return 0.0
        return float(clover_log_det(domain, self.stored(domain, Format())))

    def log_det_variation(self, domain: fw.Domain) -> list[Any]:
        """Sums with the gradient of `log_det`, which is that of tr(constant inverse * A)."""
        if not self._determinant_varies():
            return []
        return [clover_trace(domain, self.stored(domain, Format(), inverse=True), self._clover)]

    def variation(self, Y: fw.Field, X: fw.Field) -> list[fw.Buffer]:
        """Sums with the gradient of Re Y^H (site term) X."""
        if self._clover is None:
            return []
        total = fw.Buffer(backend=self._backend)
        m = float(self.mass.real)
        clover_bilinear(X.domain, total, Y, self._clover, X, m, self._cf, self._order)
        return [total]

    def _determinant_varies(self) -> bool:
        """Whether det depends on the links. That of an exponential does not, as A is traceless."""
        if self._order and np.iscomplexobj(self.mass):
            raise fw.FieldwrightError(
                "dynamical quarks take an exponential clover term or a twisted mass, not both"
            )
        return self._clover is not None and not self._order
