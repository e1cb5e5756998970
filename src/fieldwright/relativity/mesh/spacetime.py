"""Nested levels that advance together, and the punctures that their boxes follow.

The levels subcycle in time, after Berger and Oliger, J. Comput. Phys. 53, 484 (1984): a level
takes a step, the finer ones catch up with it, and their values then replace its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.relativity.equations.variables import FLAT, Values, write_enforced
from fieldwright.relativity.mesh.boxes import (
    LevelPlan,
    Triple,
    nesting_fault,
    position_of,
    starting_corners,
)
from fieldwright.relativity.mesh.level import RefinementLevel, Scheme, WorkSpaces, has_halfway
from fieldwright.relativity.mesh.stepping import mark_failures
from fieldwright.relativity.mesh.tracking import move_punctures

#: The boxes of a level become one when their punctures are this many of its cells apart.
_MERGE_CELLS = 2


@fw.kernel(checked=False)
def initial_data(
    x: fw.Site, state: Any, corners: Any, lower: Triple, h: Any, formula: Any, arguments: Any
) -> None:
    """Store what `formula` gives at a cell's position, and flat space in the other slots."""
    values = formula(position_of(x, corners, lower, h), *arguments)
    write_enforced(state, x, lambda slot: values.get(slot, FLAT[slot]))


@fw.kernel
def count_failures(x: fw.Site, count: Any, marks: Any) -> None:
    """Count the cells that `mark_failures` has marked."""
    count.add(fw.where(marks[0, x] > 0, 1.0, 0.0))


class Spacetime:
    """The variables on all levels at one time.

    A whole step of level 0 is one recording, which moves the punctures and the boxes on the device.
    The host reads their new places once after each step, and keeps them for all who ask.

    Attributes:
        levels: The refinement levels, from the coarsest to the finest.
        steps: How many steps level 0 has taken.
        positions: Those of the punctures, as an array of punctures by axes.
    """

    def __init__(
        self, plans: Sequence[LevelPlan], scheme: Scheme, positions: Any, corners: Any = None
    ) -> None:
        """Allocate the levels, with boxes around the `positions` unless `corners` are given."""
        self.plans, self.scheme = plans, scheme
        self.steps = 0
        self._work_spaces: WorkSpaces = {}
        if corners is None:
            corners = starting_corners(plans, positions)
        self.levels = [self._level(plan, own) for plan, own in zip(plans, corners, strict=True)]
        self.positions = np.array(positions, float).reshape(-1, 3)
        # A lattice cannot be empty, so without punctures it holds one that never moves.
        self._device_positions = fw.Field(fw.Lattice([max(1, len(positions))], ranks=1), indices=3)
        if len(positions):
            self._device_positions.assign(self.positions)
        self._failures = [fw.Buffer() for _ in plans]
        self._recording: fw.Recording | None = None
        #: The punctures that each level moves in the recording, as bits.
        self._tracked: list[int] = []
        #: The level and the end time of each step within the recording, in their order.
        self._substeps: list[tuple[int, float]] = []

    def _level(self, plan: LevelPlan, corners: Any) -> RefinementLevel:
        with_halfway = has_halfway(self.plans, plan.number)
        return RefinementLevel(plan, self.scheme, corners, with_halfway, self._work_spaces)

    @property
    def time(self) -> float:
        return self.steps * self.plans[0].dt

    @property
    def corners(self) -> list[np.ndarray]:
        """For each level, the number of the first cell of each box."""
        return [level.host_corners for level in self.levels]

    def fill(self, formula: Callable[..., Values], *arguments: Any) -> None:
        """Set the variables. `formula(position, *arguments)` gives those that are not flat."""
        with fw.record() as fill_all:  # The kernels of all levels can then compile at once.
            for level in self.levels:
                cells = level.zones.with_ghosts
                initial_data(cells, level.state, *level.placement, formula, arguments)
                level.fill_ghosts(level.state)
        fill_all()

    def finest_holding(self, points: np.ndarray) -> tuple[RefinementLevel, int] | None:
        """Return the finest level, and its box, in whose interior all the points lie."""
        for level in reversed(self.levels):
            rooms = [level.plan.room(corner, points) for corner in level.host_corners]
            if max(rooms) > 0:
                return level, int(np.argmax(rooms))
        return None

    def recorded_step(self) -> fw.Recording:
        """Return the kernels of a step of level 0.

        They are recorded anew only when boxes have merged, or a puncture has changed its level.
        """
        tracked = self._tracked_punctures()
        if self._recording is None or tracked != self._tracked:
            self._recording = self._record_step(tracked)
        return self._recording

    def advance(self) -> None:
        """Take one step of level 0, with all the steps of the finer levels within it."""
        self.recorded_step()()
        if any(count.to_numpy() > 0 for count in self._failures):
            raise self._failure()
        self.steps += 1

        corners_before = self.corners
        self.positions = self._device_positions.to_numpy()[: len(self.positions)]
        for level in self.levels:
            level.read_corners()
        self._merge_boxes()
        if all(map(np.array_equal, self.corners, corners_before)):
            return
        if fault := nesting_fault(self.plans, self.corners):
            raise fw.FieldwrightError(f"at t = {self.time:g} a box has moved so far that {fault}")

    def _tracked_punctures(self) -> list[int]:
        """Return for each level the bits of the punctures that lie in no finer one."""
        tracked = [0] * len(self.levels)
        for n, position in enumerate(self.positions):
            found = self.finest_holding(position[None])
            if found is None:
                raise fw.FieldwrightError(
                    f"at t = {self.time:g} puncture {n + 1} has left the grid"
                )
            level, _ = found
            tracked[level.plan.number] |= 1 << n
        return tracked

    def _record_step(self, tracked: list[int]) -> fw.Recording:
        self._tracked, self._substeps = tracked, []
        with fw.record() as recording:
            self._advance(0, 0.0, tracked)
            for level, count in zip(self.levels, self._failures, strict=True):
                count_failures(level.marks.domain, count, level.marks)
        return recording

    def _advance(self, number: int, start: float, tracked: list[int]) -> None:
        """Take a level, and all finer ones, through one step of the level before."""
        level, coarser = self.levels[number], self.levels[max(number - 1, 0)]
        plan = level.plan
        for n in range(round(coarser.plan.dt / plan.dt)):
            if tracked[number]:
                with fw.region("interpolation"):
                    self._move_punctures(level, tracked[number])
            level.step()
            self._substeps.append((number, start + (n + 1) * plan.dt))
            cells = plan.zones.with_buffers
            mark_failures(cells, level.marks, level.evolved, *level.placement, len(self._substeps))
            if number + 1 < len(self.levels):
                self._advance(number + 1, start + n * plan.dt, tracked)
            if number == 0:
                level.state.assign(level.evolved)
                continue
            # After the first of two steps, this level is in the middle of the coarser one's.
            coarse = coarser.halfway if n == 0 and coarser.halfway is not None else coarser.evolved
            with fw.region("restriction"):
                level.restrict(coarser, coarse)
            with fw.region("prolongation"):
                if plan.moves:
                    level.follow(self._device_positions)
                level.prolong(coarser, coarse)

    def _move_punctures(self, level: RefinementLevel, chosen: int) -> None:
        plan, positions = level.plan, self._device_positions
        geometry = plan.lower, plan.spacing, plan.zones.mirrored
        move_punctures(
            positions.domain,
            positions,
            chosen,
            level.state,
            level.corners,
            geometry,
            plan.dt,
            self.scheme.order,
        )

    def _failure(self) -> fw.FieldwrightError:
        """Describe when and where the variables first stopped being finite."""
        # Each row is a substep, counted from 1, and a position.
        marks = np.concatenate([level.marks.to_numpy().reshape(-1, 4) for level in self.levels])
        marks = marks[marks[:, 0] > 0]
        first = marks[marks[:, 0] == marks[:, 0].min()]
        number, end = self._substeps[int(first[0, 0]) - 1]
        middle = first[np.linalg.norm(first - first.mean(0), axis=1).argmin()]
        return fw.FieldwrightError(
            f"the variables stopped being finite at t = {self.time + end:g} on level {number}, "
            f"in {len(first)} cells around ({', '.join(f'{x:.4g}' for x in middle[1:])})"
        )

    def _merge_boxes(self) -> None:
        """Keep only the first box of each level on which the punctures have all but met."""
        for number, level in enumerate(self.levels):
            if level.boxes == 1:
                continue
            if np.ptp(self.positions, axis=0).max() < _MERGE_CELLS * level.plan.spacing:
                merged = self._level(level.plan, level.host_corners[:1])
                merged.state.member(box=0).assign(level.state.member(box=0))
                self.levels[number] = merged
                self._recording = None
