"""Quark propagators, from the source to every site."""

from __future__ import annotations

import cmath
import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.automatic import AutomaticSolver
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.gauge.field import is_open
from fieldwright.lattice.measurements.plane_waves import (
    AT_REST,
    Origin,
    checked_momentum,
    plane_wave,
    wave_at,
)
from fieldwright.lattice.measurements.slices import BySlices, occupied_times
from fieldwright.lattice.measurements.sources import (
    Source,
    checked_position,
    multiply_by_wave,
    origin_of,
    spins_of,
    time_slice,
)
from fieldwright.linalg.solver import Solution, check_source, for_each_parameter
from fieldwright.linalg.workspace import memory_of_a_rank

#: A solve needs about a dozen vectors, and may take a quarter of the memory.
_VECTORS_IN_MEMORY = 48


@fw.kernel
def store_column(x: fw.Site, S: Any, k: int, psi: Any, wave: Any) -> None:
    S[k, x] = wave_at(x, wave).conjugate() * psi[x]


def default_solver(sources: int) -> BySlices:
    return BySlices(AutomaticSolver(1e-12, sources=sources))


def propagator(D: Dirac, solver: Any, source: fw.Field) -> Solution:
    """Solve for D^-1 source. `Propagator` does that too, and keeps what contractions need.

    Args:
        D: The Dirac operator. For domain-wall fermions both ends are the quarks on the walls.
        solver: A `Solver`, or `BySlices`.
        source: A field in four dimensions, such as a point, wall or random source.

    Returns:
        The solution. If D has a list of masses, a point, wall or random source is solved for each.
        The solution then has the masses along "rhs", and the source's members along "source".
    """
    source = for_each_parameter(D, source)
    solution: Solution = solver.solve(D, D.in_precision("double")._source_of(source))
    return solution._replace(field=D._quarks_of(solution.field))


def columns_at_once(D: Dirac, columns: int) -> int:
    """How many columns to solve together: a divisor that fits the memory, or one colour's."""
    size = 8 * D.element.size * D.domain.volume * math.prod(D.batch.values())
    room = memory_of_a_rank(D) * math.prod(D.domain.ranks) // (_VECTORS_IN_MEMORY * size)
    return max(n for n in range(1, max(room, spins_of(D.element)) + 1) if columns % n == 0)


def require_one_mass(D: Dirac) -> None:
    if "rhs" in D.batch:
        raise fw.FieldwrightError("propagators and correlators take an operator with one mass")


class Propagator:
    """The quark propagator S = D^-1 source, with all its columns, ready to be contracted.

    As many columns are solved in one batch as the memory allows. The boundary's phases are then
    taken out, so that nothing depends on where the source is: S is periodic in space, and in time
    it has its boundary just before the source.

    Args:
        D: The Dirac operator, with one mass. Domain-wall quarks are those on the walls.
        source: A point, wall, random or sequential source, or any field of your own with its
            columns along the batch axis "rhs". They go through the four spins, with spin slowest.
        solver: A `Solver`, or `BySlices`. By default each time slice is solved to 1e-12.
        position: Where a source of your own is, if not at x = 0.

    Attributes:
        field: The columns. In a kernel, `field[k, x]` is column k, a matrix of spin by colour.
        iterations: The solver's iterations, summed over the columns.
        true_residual: The largest true residual among them.

    Example:
        S = Propagator(D, point_source(D, (0, 0, 0, 4)))
    """

    def __init__(
        self,
        D: Dirac,
        source: fw.Field,
        solver: Any = None,
        *,
        position: Sequence[int] | None = None,
    ) -> None:
        require_one_mass(D)
        origin, columns = origin_of(source), source.batch["rhs"]
        check_source(D, source)
        if position is not None:
            if isinstance(source, Source):
                raise fw.FieldwrightError(
                    f"`position` is for a source of your own; this one is at {origin.position}"
                )
            origin = Origin(checked_position(D.domain, position))
        if columns % spins_of(D.element) and not origin.flaw:
            origin = origin._replace(flaw="a source needs the same number of columns for each spin")
        if is_open(D.domain):
            for time in occupied_times(source):
                time_slice(D.domain, time)
        self._origin, self._representation = origin, D._representation
        self.field = fw.Field(D.domain, D.element, indices=columns, backend=D.backend)
        self.iterations, self.true_residual = 0, 0.0
        self._solve(D, source, solver or default_solver(columns))

    def _phases_to_take_out(self, D: Dirac) -> list[complex]:
        return [*D._boundary[:3], 1] if is_open(D.domain) else D._boundary

    def _solve(self, D: Dirac, source: fw.Field, solver: Any) -> None:
        *twist, in_time = self._phases_to_take_out(D)
        turns = [cmath.phase(z) / (2 * math.pi) for z in twist]
        wave = plane_wave(source, self.position, turns, 1 / in_time)
        size = columns_at_once(D, source.batch["rhs"])
        part = D._quark_field(size)
        for first in range(0, source.batch["rhs"], size):
            for k in range(size):
                multiply_by_wave(D.domain, part.member(rhs=k), source.member(rhs=first + k), wave)
            psi, iterations, residuals = propagator(D, solver, part)
            for k in range(size):
                store_column(D.domain, self.field, first + k, psi.member(rhs=k), wave)
            self.iterations += int(iterations.sum())
            self.true_residual = max(self.true_residual, float(residuals.max()))
            del psi  # Free its memory for the next solve.

    @property
    def position(self) -> tuple[int, ...]:
        """The source's x, y, z and t, from which correlators count."""
        return self._origin.position

    def _with_field(self, field: fw.Field) -> Propagator:
        twin = copy.copy(self)
        twin.field = field
        return twin


def shared_origin(lines: Sequence[Propagator]) -> Origin:
    """The origin of propagators that are contracted with each other, but for their momenta."""
    for S in lines:
        if not isinstance(S, Propagator):
            raise fw.FieldwrightError(f"a contraction takes a `Propagator`, not {type(S).__name__}")
        if S._origin.flaw:
            raise fw.FieldwrightError(f"for a correlator, {S._origin.flaw}")
    origins = {(S.field.lattice, S._origin._replace(momentum=AT_REST)) for S in lines}
    if len(origins) > 1:
        raise fw.FieldwrightError(
            "the propagators of one hadron need sources of one kind, at one place on one lattice, "
            "and with the same noise"
        )
    return origins.pop()[1]


def hadron_origin(
    quarks: Sequence[Propagator], antiquarks: Sequence[Propagator], momentum: Sequence[int] | None
) -> Origin:
    """The origin of a hadron's quarks, with the momentum to project it onto."""
    lines, signs = [*quarks, *antiquarks], [1] * len(quarks) + [-1] * len(antiquarks)
    origin = shared_origin(lines)
    own = checked_momentum(np.dot(signs, [S._origin.momentum for S in lines]))
    wanted = own if momentum is None else checked_momentum(momentum)
    if origin.sites > 1 and wanted != own:
        raise fw.FieldwrightError(
            f"these wall or random sources have the momentum {own}, so a correlator with {wanted} "
            "is only noise; use `momentum_source` for one quark"
        )
    return origin._replace(momentum=wanted)
