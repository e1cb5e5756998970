"""Nested levels that advance together, and the punctures that their boxes follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.relativity.equations.variables import FLAT, Values, write_enforced
from fieldwright.relativity.mesh.boxes import LevelPlan, Triple, overhang, position_of
from fieldwright.relativity.mesh.interpolation import move_punctures
from fieldwright.relativity.mesh.level import Level, Scheme, has_halfway
from fieldwright.relativity.mesh.stepping import mark_failures

#: The boxes of a level become one when their punctures are this many of its cells apart.
_MERGE_CELLS = 2
#: How many of its cells a moving box can be off the centre of the box within it.
_JUMP_CELLS = 4


@fw.kernel(checked=False)
def initial_data(
    x: fw.Site, state: Any, corners: Any, lower: Triple, h: Any, formula: Any, arguments: Any
) -> None:
    values = formula(position_of(x, corners, lower, h), *arguments)
    write_enforced(state, x, lambda slot: values.get(slot, FLAT[slot]))


@fw.kernel
def count_failures(x: fw.Site, marks: Any) -> fw.Scalar:
    return fw.where(marks[0, x] > 0, 1.0, 0.0)


def starting_corners(plans: Sequence[LevelPlan], positions: Any) -> list[Any]:
    return [[p.corner_around(at) for at in (positions if p.moves else [[0] * 3])] for p in plans]


def nesting_fault(
    plans: Sequence[LevelPlan], corners: Sequence[Any], at_start: bool = False
) -> str | None:
    """At the start, a box within a moving one must also have room for their jumps."""
    for fine, coarse, own, outer in zip(plans[1:], plans, corners[1:], corners, strict=False):
        for box, corner in enumerate(own):
            cells = overhang(fine, corner, coarse, outer[min(box, len(outer) - 1)])
            if at_start and coarse.moves:
                centred = [plan.corner_around([0, 0, 0]) for plan in (fine, coarse)]
                cells = max(cells, overhang(fine, centred[0], coarse, centred[1]) + _JUMP_CELLS)
            if cells > 0:
                return (
                    f"level {fine.number} does not nest in level {coarse.number}: with its buffers "
                    f"it needs that radius larger by {cells * coarse.spacing:.4g}, or more cells"
                )
    return None


class Spacetime:
    def __init__(
        self, plans: Sequence[LevelPlan], scheme: Scheme, positions: Any, corners: Any = None
    ) -> None:
        self.plans, self.scheme, self.steps = plans, scheme, 0
        self._pool: dict[Any, Any] = {}
        corners = corners or starting_corners(plans, positions)
        self.levels = [self._level(plan, own) for plan, own in zip(plans, corners, strict=True)]
        self._punctures = len(positions)
        self._positions = fw.Field(fw.Lattice([max(1, len(positions))], ranks=1), indices=3)
        self._positions.assign(np.array(positions if len(positions) else [[0] * 3], float))
        self._recorded: tuple[Any, fw.Recording] | None = None
        #: For each step of a level within a coarsest step, in their order: the level and its end.
        self._turns: list[tuple[int, float]] = []

    def _level(self, plan: LevelPlan, corners: Any) -> Level:
        halves = has_halfway(self.plans, plan.number)
        return Level(plan, self.scheme, corners, halves, self._pool)

    @property
    def time(self) -> float:
        return self.steps * self.plans[0].dt

    @property
    def positions(self) -> np.ndarray:
        return self._positions.to_numpy()[: self._punctures]

    @property
    def corners(self) -> list[np.ndarray]:
        return [level.corners.to_numpy() for level in self.levels]

    def fill(self, formula: Callable[..., Values], *arguments: Any) -> None:
        """`formula(position, *arguments)` gives the variables that differ from flat space."""
        for level in self.levels:
            whole = level.frame.part(level.frame.buffers + level.frame.ghosts)
            initial_data(whole, level.state, *level.where, formula, arguments)
            level.fill_ghosts(level.state)

    def finest_holding(self, points: np.ndarray) -> tuple[Level, int] | None:
        """The finest box in whose interior all the points lie."""
        for level in reversed(self.levels):
            rooms = [level.plan.room(corner, points) for corner in level.corners.to_numpy()]
            if max(rooms) > 0:
                return level, int(np.argmax(rooms))
        return None

    def advance(self) -> None:
        """One step of level 0."""
        trackers = self._trackers()
        layout = trackers, [level.boxes for level in self.levels]
        if self._recorded is None or self._recorded[0] != layout:
            self._turns = []
            with fw.record() as sequence:
                self._advance(0, 0.0, trackers)
            self._recorded = layout, sequence
        self._recorded[1]()
        self._check_finite()
        self.steps += 1
        self._merge()
        if fault := nesting_fault(self.plans, self.corners):
            raise fw.FieldwrightError(f"at t = {self.time:g} a box has moved so far that {fault}")

    def _trackers(self) -> list[int]:
        """For each level, the bits of the punctures that move with its shift."""
        chosen = [0] * len(self.levels)
        for n, position in enumerate(self.positions):
            if not (found := self.finest_holding(position[None])):
                raise fw.FieldwrightError(
                    f"at t = {self.time:g} puncture {n + 1} has left the grid"
                )
            chosen[found[0].plan.number] |= 1 << n
        return chosen

    def _advance(self, number: int, start: float, trackers: list[int]) -> None:
        """Take a level, and all finer ones, through one step of the level before."""
        level, coarser = self.levels[number], self.levels[max(number - 1, 0)]
        plan, turns = level.plan, round(coarser.plan.dt / level.plan.dt)
        for turn in range(turns):
            if trackers[number]:
                geometry = plan.lower, plan.spacing, plan.frame.mirrored
                with fw.region("interpolation"):
                    move_punctures(
                        *(self._positions.domain, self._positions, trackers[number]),
                        *(level.state, level.corners, geometry, plan.dt, self.scheme.order),
                    )
            level.step()
            self._turns.append((number, start + (turn + 1) * plan.dt))
            cells = plan.frame.part(plan.frame.buffers)
            mark_failures(cells, level.marks, level.evolved, *level.where, len(self._turns))
            if number + 1 < len(self.levels):
                self._advance(number + 1, start + turn * plan.dt, trackers)
            if not number:
                level.state.assign(level.evolved)
                continue
            coarse = coarser.halfway if coarser.halfway and not turn else coarser.evolved
            with fw.region("restriction"):
                level.restrict(coarser, coarse)
            with fw.region("prolongation"):
                if plan.moves:
                    level.follow(self._positions)
                level.prolong(coarser, coarse)

    def _check_finite(self) -> None:
        if not any(count_failures(level.marks.domain, level.marks).any() for level in self.levels):
            return
        marks = np.concatenate([level.marks.to_numpy().reshape(-1, 4) for level in self.levels])
        marks = marks[marks[:, 0] > 0]
        first = marks[marks[:, 0] == marks[:, 0].min()]
        number, end = self._turns[int(first[0, 0]) - 1]
        middle = first[np.linalg.norm(first - first.mean(0), axis=1).argmin()]
        raise fw.FieldwrightError(
            f"the variables stopped being finite at t = {self.time + end:g} on level {number}, "
            f"in {len(first)} cells around ({', '.join(f'{x:.4g}' for x in middle[1:])})"
        )

    def _merge(self) -> None:
        width = np.ptp(self.positions, axis=0).max() if self._punctures else 0
        for number, level in enumerate(self.levels):
            if level.boxes > 1 and width < _MERGE_CELLS * level.plan.spacing:
                merged = self._level(level.plan, level.corners.to_numpy()[:1])
                merged.state.member(box=0).assign(level.state.member(box=0))
                self.levels[number] = merged
