"""The boxes of one level: their fields, their step, and their exchange with a coarser level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.relativity.equations.rates import Coefficients
from fieldwright.relativity.equations.tensors import AXES
from fieldwright.relativity.equations.variables import parities
from fieldwright.relativity.mesh import stepping, transfers
from fieldwright.relativity.mesh.boxes import BoxZones, LevelPlan
from fieldwright.relativity.mesh.stepping import RK4, Stage

#: A device that works on this many points at once has too few registers for a whole stage at each.
_SPLIT_STAGES_FROM = 2**17
#: The work space that levels share, by the zones and the number of their boxes.
WorkSpaces = dict[tuple[BoxZones, int], list[fw.Field]]


class Scheme(NamedTuple):
    """The equations and their discretisation, which are the same on all levels."""

    order: int
    #: The number of variables, which tells the formulation.
    variables: int
    coefficients: Coefficients
    is_periodic: bool = False


def _transfer_shapes(plan: LevelPlan) -> list[tuple[int, ...]]:
    """Return the shapes between the passes of a transfer: coarse in y and z, and coarse in z."""
    if plan.number == 0:
        return []
    x, y, z = plan.zones.shape
    coarse_y, coarse_z = (n // 2 + 2 * plan.zones.ghosts for n in (y, z))
    return [(x, coarse_y, coarse_z), (x, y, coarse_z)]


def has_halfway(plans: Sequence[LevelPlan], number: int) -> bool:
    """Tell whether the next finer level takes two steps for each of this one."""
    return number + 1 < len(plans) and plans[number + 1].dt < plans[number].dt


def memory_bytes(plans: Sequence[LevelPlan], punctures: int, variables: int) -> int:
    """Estimate what the levels allocate, with the padding of rows."""
    total = 0
    work_spaces = set()
    for plan in plans:
        boxes = punctures if plan.moves else 1
        whole = plan.zones.shape
        shapes = [whole, whole]
        if has_halfway(plans, plan.number):
            shapes.append(whole)
        if (plan.zones, boxes) not in work_spaces:
            work_spaces.add((plan.zones, boxes))
            shapes += [whole, whole, *_transfer_shapes(plan)]
        fields = 8 * variables * sum((x + 8) * y * z for x, y, z in shapes)
        marks = 16 * math.prod(whole)
        total += boxes * (fields + marks)
    return total


class RefinementLevel:
    """The boxes of one spacing. Each is a member of the batch axis `box` of the level's fields.

    Attributes:
        state: The variables at the start of a step.
        evolved: The variables at its end.
        halfway: Those in its middle, if the next finer level takes two steps, or else None.
        corners: For each box, the number of the first cell of its array, on the device.
        host_corners: The same as an array, as of the last call of `read_corners`.
        marks: For each cell, the first substep after which it was not finite, and its position.
    """

    def __init__(
        self,
        plan: LevelPlan,
        scheme: Scheme,
        corners: Any,
        with_halfway: bool,
        work_spaces: WorkSpaces,
    ) -> None:
        self.plan, self.scheme, self.zones = plan, scheme, plan.zones
        self.boxes = len(corners)

        def field(shape: Sequence[int], ranks: int | None = None) -> fw.Field:
            grid, batch = fw.Grid(shape, ranks), {"box": self.boxes}
            return fw.Field(grid, indices=scheme.variables, batch=batch, ghosts=self.zones.ghosts)

        self.state = field(self.zones.shape)
        self.evolved = self.state.like()
        self.halfway = self.state.like() if with_halfway else None
        self.marks = self.state.like(indices=4, precision="single")

        kind = self.zones, self.boxes
        if kind not in work_spaces:
            passes = [field(shape, ranks=1) for shape in _transfer_shapes(plan)]
            work_spaces[kind] = [self.state.like(), self.state.like(), *passes]
        self._stages, self._passes = work_spaces[kind][:2], work_spaces[kind][2:]

        self.host_corners = np.array(corners)
        self.corners = fw.Buffer((self.boxes, 3), fw.INTEGER).assign(self.host_corners)
        self._old_corners = self.corners.like().assign(self.host_corners)

        has_few_registers = self.state.backend.concurrency >= _SPLIT_STAGES_FROM
        ways = ["split", "whole"] if has_few_registers else ["whole", "split"]
        self._has_whole_stages = fw.choice("Runge-Kutta stage", ways) == "whole"

    @property
    def placement(self) -> tuple[Any, ...]:
        """The arguments with which `position_of` finds the position of a kernel's cell."""
        return self.corners, self.plan.lower, self.plan.spacing

    def read_corners(self) -> None:
        """Bring `host_corners` up to date, which waits for the device if the boxes can move."""
        if self.plan.moves:
            self.host_corners = self.corners.to_numpy()

    def fill_ghosts(self, field: fw.Field) -> None:
        """Fill the ghosts that are mirror images or periodic images of other cells."""
        for axis in AXES:
            if self.zones.mirrored[axis]:
                fw.reflect(field, axis, self.zones.ghosts, parities(axis, self.scheme.variables))
            elif self.scheme.is_periodic and self.plan.number == 0:
                fw.wrap(field, axis, self.zones.ghosts)

    def step(self) -> None:
        """Take one step of the classical Runge-Kutta method, from `state` to `evolved`."""
        zones, h, dt = self.zones, self.plan.spacing, self.plan.dt
        order, c = self.scheme.order, self.scheme.coefficients
        cells, whole = zones.with_buffers, zones.with_ghosts
        a, b = self._stages
        # The dense output needs the variables of the second stage, so `halfway` keeps them.
        second = b if self.halfway is None else self.halfway
        variables = [self.state, second, a, b, a]
        if self.plan.number > 0:
            held = (a, b) if self.halfway is None else (a, b, self.halfway)
            with fw.region("boundary"):
                stepping.hold_ghosts(whole, held, self.state, zones)
        for n, (ahead, share) in enumerate(RK4):
            is_last = ahead is None
            stage = Stage(
                start=self.state,
                current=variables[n],
                following=variables[n + 1],
                so_far=self.state if n == 0 else self.evolved,
                total=self.evolved,
                ahead=None if ahead is None else ahead * dt,
                share=share * dt,
                halfway=self.halfway if is_last else None,
            )
            with fw.region("right-hand side"):
                if self._has_whole_stages:
                    stepping.whole_stage(cells, stage, h, c, order)
                else:
                    stepping.right_hand_side(cells, stage.following, stage.current, h, c, order)
                    stepping.advect_and_step(cells, stage, h, c, order)
            with fw.region("boundary"):
                if self.plan.number == 0 and not self.scheme.is_periodic:
                    stepping.sommerfeld_step(whole, stage, zones, *self.placement)
                self.fill_ghosts(self.evolved if is_last else stage.following)

    def restrict(self, coarser: RefinementLevel, target: fw.Field) -> None:
        """Interpolate `evolved` into `target`, the coarser level's variables at the same time."""
        zones, order = self.zones, self.scheme.order
        coarse_in_yz, coarse_in_z = self._passes
        nx, ny, _ = zones.shape
        half_y, half_z = zones.cells[1] // 2, zones.cells[2] // 2
        inside = coarse_in_z.lattice.box([0, 0, 0], [nx, ny, half_z])
        transfers.restrict_along(inside, coarse_in_z, self.evolved, zones, 2, order)
        inside = coarse_in_yz.lattice.box([0, 0, 0], [nx, half_y, half_z])
        transfers.restrict_along(inside, coarse_in_yz, coarse_in_z, zones, 1, order)
        boxes = tuple(coarse_in_yz.member(box=box) for box in range(self.boxes))
        cells = coarser.zones.with_buffers
        transfers.restrict(cells, target, coarser.corners, boxes, self.corners, zones, order)
        coarser.fill_ghosts(target)

    def follow(self, positions: fw.Field) -> None:
        """Move the corners of the boxes after the punctures. `prolong` then moves their data."""
        lower, h = self.plan.lower, self.plan.spacing
        transfers.follow_punctures(
            fw.ONCE, self.corners, self._old_corners, positions, self.zones, lower, h
        )

    def prolong(self, coarser: RefinementLevel, source: fw.Field) -> None:
        """Make the next `state`: `evolved` where the boxes lay, and elsewhere `source`."""
        zones, corners, order = self.zones, self.corners, self.scheme.order
        coarse_in_yz, coarse_in_z = self._passes
        if coarser.boxes == 1:
            source = source.member(box=0)  # All our boxes read this one.
        transfers.prolong_x(
            coarse_in_yz.domain, coarse_in_yz, source, coarser.corners, corners, order
        )
        transfers.prolong_y(coarse_in_z.domain, coarse_in_z, coarse_in_yz, corners, order)
        before = self.evolved, self._old_corners
        transfers.prolong_and_move(
            zones.with_ghosts, self.state, corners, *before, coarse_in_z, zones, order
        )
        self.fill_ghosts(self.state)
