"""The positive operator K whose determinant stands for that of a Dirac operator.

In each case X^H K X = |D X~|^2 for a vector X~ on the whole lattice, and the first variation of
X^H K X is 2 Re (D X~)^H dD X~. So every force is the gradient of one bilinear form of D.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.staggered import HISQ, Staggered
from fieldwright.lattice.fermions.wilson import Wilson
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.vectors import gaussian_vector, inner_product, scale_vector

#: The default lower end of a spectrum that no mass bounds.
_LOWEST = 1e-6


class Square(ABC):
    """K for one Dirac operator D, and what a pseudofermion action needs to know of it."""

    #: How many flavours det K stands for.
    flavours: int
    K: Operator
    #: A range that should hold the eigenvalues of K.
    spectrum: tuple[float, float]

    def __init__(self, D: Any) -> None:
        self.D = D

    @abstractmethod
    def noise(self, random: fw.Random) -> fw.Field:
        """A Gaussian vector with covariance 2 K."""

    @abstractmethod
    def complete(self, left: fw.Field, right: fw.Field, X: fw.Field) -> None:
        """Set right = X~ and left = D X~. It is recorded, so it only launches kernels."""

    def variation(self, left: fw.Field, right: fw.Field) -> list[Any]:
        """Sums with the gradient of Re left^H D right."""
        image, total = right.like(), fw.Buffer(backend=right.backend)
        self.D.apply(image, right)
        inner_product(right.domain, left, image, total)
        return [total]

    def log_det(self) -> float:
        """The part of log |det D| that is not in K, up to a constant."""
        return 0.0

    def log_det_variation(self) -> list[Any]:
        """Sums with its gradient."""
        return []


def gaussian(A: Operator, random: fw.Random) -> fw.Field:
    """A Gaussian vector with covariance 2, for A to act on."""
    with fw.unrecorded():
        eta = A.field()
    gaussian_vector(A.domain, eta, random)
    return eta


class _WilsonSquare(Square):
    """K = M^H M, with M the Schur operator, or D itself if an extent is odd."""

    D: Wilson
    flavours = 2

    def __init__(self, D: Wilson) -> None:
        super().__init__(D)
        lattice = D.domain.lattice
        self._odd = None if any(n % 2 for n in lattice.shape) else lattice.odd
        self._M = D.schur() if self._odd else D
        self.K = self._M.normal()
        # The hopping term has a norm of at most 4. The clover term gets a generous margin.
        diagonal = max(abs(complex(D._term.mass)), 0.1)
        norm_of_M = diagonal + (16 / diagonal if self._odd else 4)
        self.spectrum = _LOWEST, norm_of_M**2 * (4 if D._term.has_clover else 1.01)

    def noise(self, random: fw.Random) -> fw.Field:
        out = self._M.field()
        self._M.apply(out, gaussian(self._M, random), adjoint=True)
        return out

    def complete(self, left: fw.Field, right: fw.Field, X: fw.Field) -> None:
        M = self._M.in_precision("double")  # A copy, whose scratch goes with the recording.
        with fw.unrecorded():
            image = X.like()
        M.apply(image, X)
        scale_vector(X.domain, right, 1.0, X)
        scale_vector(X.domain, left, 1.0, image)
        if self._odd is None:
            return
        # The odd sites of either side are -D_oo^-1 D_oe times its even ones, with D^H on the left.
        hopped, solved = M._scratch(X, self._odd, 0), M._scratch(X, self._odd, 1)
        for whole, even, adjoint in (right, X, False), (left, image, True):
            self.D.hop(hopped, even, adjoint)
            self.D.diagonal(solved, hopped, adjoint, inverse=True)
            scale_vector(self._odd, whole, -1.0, solved)

    def variation(self, left: fw.Field, right: fw.Field) -> list[Any]:
        return super().variation(left, right) + self.D._term.variation(left, right)

    def log_det(self) -> float:
        return self.D._term.log_det(self._odd) if self._odd else 0.0

    def log_det_variation(self) -> list[Any]:
        return self.D._term.log_det_variation(self._odd) if self._odd else []


class _StaggeredSquare(Square):
    """K is the even block of D^H D."""

    flavours = 4

    def __init__(self, D: Staggered | HISQ) -> None:
        super().__init__(D)
        self.K, lowest = D.schur(), float(D._schur_factor) ** 2
        width = 128 if isinstance(D, HISQ) else 65
        self.spectrum = (0.99 * lowest if lowest else _LOWEST), lowest + width

    def noise(self, random: fw.Random) -> fw.Field:
        whole = self.D.field()
        self.D.apply(whole, gaussian(self.D, random), adjoint=True)
        return self.K.field().assign(whole)

    def complete(self, left: fw.Field, right: fw.Field, X: fw.Field) -> None:
        scale_vector(X.domain, right, 1.0, X)  # Its odd sites stay zero.
        self.D.apply(left, right)


def square_of(D: Dirac) -> Square:
    """K in double precision, for an operator that can be dynamical."""
    if D.batch or not isinstance(D, Wilson | Staggered | HISQ):
        raise fw.FieldwrightError(
            "dynamical quarks are Wilson, staggered or HISQ ones, with one mass for each operator"
        )
    exact = D.in_precision("double")
    return _WilsonSquare(exact) if isinstance(exact, Wilson) else _StaggeredSquare(exact)
