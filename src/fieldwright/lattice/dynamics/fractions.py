"""Applying a rational function of a positive operator, through its partial fractions."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

import fieldwright as fw
from fieldwright.lattice.dynamics.rational import Rational
from fieldwright.linalg.cg import CG
from fieldwright.linalg.lanczos import Lanczos
from fieldwright.linalg.multishift import MultiShiftCG
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.solver import Solution, Solver
from fieldwright.linalg.vectors import axpy, scale


class Fractions(ABC):
    """r(K) = constant + sum_k residue_k / (K + pole_k), and the solver that goes with it."""

    def __init__(self, K: Operator, r: Rational, batch: dict[str, int]) -> None:
        #: The batch of the solutions X_k, and the residues in its shape.
        self.batch, self.residues = batch, r.residues.reshape(list(batch.values()))
        self.K, self.r = K, r

    @abstractmethod
    def solve(self, X: fw.Field, source: fw.Field) -> Solution:
        """Set X_k = (K + pole_k)^-1 source."""

    @abstractmethod
    def prepare(self, X: fw.Field, source: fw.Field) -> None:
        """Set up for `solve` ahead of time."""

    def add_up(self, out: fw.Field, X: fw.Field, source: fw.Field) -> None:
        """Set out = r(K) source, from what `solve` has found."""
        scale(out, self.r.constant, source)
        for k, residue in enumerate(self.residues.ravel().tolist()):
            axpy(out, residue, X.member(shift=k) if self.batch else X)

    def spectrum_seen(self) -> tuple[float, float] | None:
        """The least and greatest eigenvalue of K that the last solve met, if it watched them."""
        return None


class OnePole(Fractions):
    """A single solve. Its tolerance is its own, so that two of these can share a solver."""

    def __init__(self, K: Operator, r: Rational, solver: Solver, tolerance: float) -> None:
        super().__init__(K, r, {})
        (pole,) = r.poles
        self._A, self._solver, self._tolerance = K.shifted(pole) if pole else K, solver, tolerance

    def solve(self, X: fw.Field, source: fw.Field) -> Solution:
        with fw.region("solve"):
            return self._solver._solve_into(X, self._A, source, self._tolerance)

    def prepare(self, X: fw.Field, source: fw.Field) -> None:
        self._solver._prepare(X, self._A, source)


class ManyPoles(Fractions):
    """A multi-shift solve, which may watch the spectrum of K."""

    def __init__(self, K: Operator, r: Rational, cg: CG, watch: bool) -> None:
        super().__init__(K, r, {"shift": len(r.poles)})
        self._solver, self._poles = MultiShiftCG(cg), np.array(r.poles)
        self._lanczos = Lanczos(K.backend) if watch else None

    def solve(self, X: fw.Field, source: fw.Field) -> Solution:
        return self._solver._solve_into(X, self.K, source, self._poles, self._lanczos)

    def prepare(self, X: fw.Field, source: fw.Field) -> None:
        self._solver._prepare(X, self.K, source, self._poles, self._lanczos)

    def spectrum_seen(self) -> tuple[float, float] | None:
        ends = self._lanczos.extremes() if self._lanczos else None
        if ends is None:
            return None
        least_pole = min(self.r.poles)
        return ends[0] - least_pole, ends[1] - least_pole
