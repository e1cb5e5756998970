"""Feynman rules for currents: a Lorentz structure with one leg left open.

The Standard Model's structures are plain functions. Any other is a `Polynomial`, which is data.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.model.lorentz import ZERO, Four, contract, dot, epsilon, slash

_UNITS = [fw.Vector(int(i == k) for i in range(4)) for k in range(4)]
#: The matrices that are diagonal in the chiral basis, by their names in a UFO model.
DIAGONALS = {"ProjM": (1, 1, 0, 0), "ProjP": (0, 0, 1, 1), "Gamma5": (-1, -1, 1, 1)}


class Factor(NamedTuple):
    """A factor of a monomial: a "scalar" leg, a "dot" product, an "epsilon", or a fermion "line".

    An operand is ("wave", leg), ("momentum", leg), ("index", k) for one that is summed over, or
    (name, 0) for one of `DIAGONALS`. A line has its row, then its matrices, and then its column.
    The matrix of a vector is its slash.
    """

    kind: str
    operands: tuple[tuple[str, int], ...]


#: Its factors, in sorted order.
Monomial = tuple[Factor, ...]


def _line(factor: Factor, vector: Callable[[Any], Four], open_leg: int) -> Any:
    """A row times matrices times a column, worked out from the end that is not open."""
    row, *matrices, column = factor.operands
    from_row = column == ("wave", open_leg)
    spinor = vector(row if from_row else column)
    for operand in matrices if from_row else reversed(matrices):
        if operand[0] in DIAGONALS:
            spinor = fw.Vector(d * x for d, x in zip(DIAGONALS[operand[0]], spinor, strict=True))
        else:
            matrix = slash(vector(operand))
            spinor = (matrix.T if from_row else matrix) @ spinor
    return contract(spinor, vector(column if from_row else row))


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A Lorentz structure as a sum of monomials. `polynomial` makes each only once."""

    terms: tuple[tuple[Monomial, complex], ...]

    def current(self, waves_for: Callable[[Four], Sequence[Four]], p: Any, open_leg: int) -> Four:
        """The value for each unit vector at the open leg. `waves_for` gives all waves with one."""

        @cache
        def value(factor: Factor, indices: tuple[int, ...], component: int) -> Any:
            lists = {"wave": waves[component], "momentum": p, "index": [_UNITS[k] for k in indices]}

            def vector(operand: tuple[str, int]) -> Any:
                return lists[operand[0]][operand[1]]

            if factor.kind == "line":
                return _line(factor, vector, open_leg)
            vectors = list(map(vector, factor.operands))
            if factor.kind == "scalar":
                return vectors[0][0]
            return dot(*vectors) if factor.kind == "dot" else epsilon(*vectors)

        def own(factor: Factor, indices: tuple[int, ...]) -> tuple[Factor, tuple[int, ...]]:
            return factor, indices if any(kind == "index" for kind, _ in factor.operands) else ()

        waves = [waves_for(unit) for unit in _UNITS]
        # What multiplies each factor with the open leg is summed first, and serves all components.
        weights: defaultdict[Any, Any] = defaultdict(int)
        for monomial, coefficient in self.terms:
            opened = next(f for f in monomial if ("wave", open_leg) in f.operands)
            summed = {k for f in monomial for kind, k in f.operands if kind == "index"}
            for indices in itertools.product(range(4), repeat=len(summed)):
                metric = math.prod(-1 if mu else 1 for mu in indices)
                rest = math.prod(value(*own(f, indices), 0) for f in monomial if f != opened)
                number = coefficient if coefficient.imag else coefficient.real
                weights[own(opened, indices)] += rest * (number * metric)
        return fw.Vector(sum(w * value(*key, k) for key, w in weights.items()) for k in range(4))


polynomial = cache(Polynomial)


@dataclass(frozen=True)
class Rule:
    """A structure with one leg left open, which makes a current from the other legs.

    The open leg takes each unit vector in turn. Exact zeros fold away, so that costs no arithmetic.
    """

    structure: Callable[..., Any] | Polynomial
    legs: int
    open_leg: int
    #: Nothing, or for each leg None or the function that turns its spinor round.
    conjugations: tuple[Callable[[Four], Four] | None, ...] = ()

    @property
    def size(self) -> int:
        """How many vertices of the Standard Model take as much arithmetic, roughly."""
        return 1 + len(self.structure.terms) // 3 if isinstance(self.structure, Polynomial) else 1

    @property
    def is_real(self) -> bool:
        """Whether it makes a real current from real waves."""
        return _is_real(self)

    def __call__(self, inputs: Sequence[Four], momenta: Sequence[Four]) -> Four:
        k, structure = self.open_leg, self.structure
        p = [*momenta[:k], -sum(momenta, ZERO), *momenta[k:]]

        def waves_for(unit: Four) -> list[Four]:
            pairs = itertools.zip_longest([*inputs[:k], unit, *inputs[k:]], self.conjugations)
            return [turned(wave) if turned else wave for wave, turned in pairs]

        if isinstance(structure, Polynomial):
            return structure.current(waves_for, p, k)
        return fw.Vector(structure(*waves_for(unit), p) for unit in _UNITS)


@cache
def _is_real(rule: Rule) -> bool:
    waves, momenta = np.random.default_rng(0).uniform(1, 2, (2, rule.legs - 1, 4)).tolist()
    current = rule(list(map(fw.Vector, waves)), list(map(fw.Vector, momenta)))
    return not any(complex(x).imag for x in current)
