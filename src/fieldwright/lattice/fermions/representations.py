"""Representations of a gauge group on vectors and on two-index tensors."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import fieldwright as fw
from fieldwright.lattice.groups import Group

NAMES = ("fundamental", "antisymmetric", "symmetric", "adjoint")


@dataclass(frozen=True)
class Representation:
    """The "fundamental", two-index "antisymmetric" or "symmetric", or "adjoint" representation.

    In Sp(2N) the antisymmetric one is irreducible: the symplectic form is projected out.
    """

    group: Group
    name: str = "fundamental"

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise fw.FieldwrightError(
                f"unknown representation {self.name!r}; choose {', '.join(NAMES)}"
            )
        if not self.dimension:
            raise fw.FieldwrightError(f"the {self.name} representation of {self.group} is empty")

    @cached_property
    def _basis(self) -> list[fw.Matrix]:
        """Orthonormal tensors e_a that span the representation."""
        group = self.group
        if self.name == "adjoint":
            return [math.sqrt(2) * T for T in group.generators]
        removed = []
        if self.name == "antisymmetric" and group.family == "Sp":
            removed.append(group.symplectic_form / math.sqrt(group.n))
        basis: list[fw.Matrix] = []
        for pair in itertools.combinations_with_replacement(range(group.n), 2):
            e = fw.Matrix.build(group.shape, lambda *ij: float(ij == pair), [self.name])  # noqa: B023
            for earlier in removed + basis:
                e -= earlier.inner(e) * earlier
            if fw.norm2(e) > 1e-12:
                basis.append(e / math.sqrt(fw.norm2(e)))
        return basis

    @property
    def dimension(self) -> int:
        return self.group.n if self.name == "fundamental" else len(self._basis)

    @property
    def element(self) -> fw.Element:
        """What a field of links in this representation holds."""
        if self.name == "fundamental":
            return self.group
        return fw.Element((self.dimension,) * 2, "real" if self.name == "adjoint" else "complex")

    def matrix(self, U: fw.Matrix) -> fw.Matrix:
        """R(U)_ab = tr(e_a^H U e_b U^T), with U^H in place of U^T for the adjoint."""
        if self.name == "fundamental":
            return U
        columns: list[Any] = []
        for e in self._basis:
            if self.name == "adjoint":
                image = (U @ e @ U.H).assume("antihermitian")
                columns.append([f.inner(image).real for f in self._basis])
            else:
                image = (U @ e @ U.T).assume(self.name)
                columns.append([f.inner(image) for f in self._basis])
        return fw.Matrix(columns).T
