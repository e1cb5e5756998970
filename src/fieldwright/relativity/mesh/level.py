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
from fieldwright.relativity.mesh.boxes import LevelPlan
from fieldwright.relativity.mesh.stepping import RK4, Stage


class Scheme(NamedTuple):
    order: int
    #: The number of variables, which tells the formulation.
    variables: int
    coefficients: Coefficients
    is_periodic: bool = False


def scratch_shapes(plan: LevelPlan) -> list[tuple[int, ...]]:
    """What a transfer holds after the passes that leave y and z, or only z, coarse."""
    x, y, z = plan.frame.shape
    coarse_y, coarse_z = (n // 2 + 2 * plan.frame.ghosts for n in (y, z))
    return [(x, coarse_y, coarse_z), (x, y, coarse_z)] * (plan.number > 0)


def has_halfway(plans: Sequence[LevelPlan], number: int) -> bool:
    """Whether the next level takes two steps for one."""
    return number + 1 < len(plans) and plans[number + 1].dt < plans[number].dt


def memory_bytes(plans: Sequence[LevelPlan], punctures: int, count: int) -> int:
    """About what the levels allocate, with the padding of rows."""
    total, shared = 0, set()
    for plan in plans:
        boxes, whole = punctures if plan.moves else 1, plan.frame.shape
        shapes = [whole] * (2 + has_halfway(plans, plan.number))
        shapes += [whole, whole, *scratch_shapes(plan)] * ((plan.frame, boxes) not in shared)
        shared.add((plan.frame, boxes))
        total += boxes * (
            8 * count * sum((x + 8) * y * z for x, y, z in shapes) + 16 * math.prod(whole)
        )
    return total


class Level:
    """Levels of one shape share their work space, which `pool` keeps."""

    def __init__(
        self, plan: LevelPlan, scheme: Scheme, corners: Any, halves: bool, pool: dict[Any, Any]
    ) -> None:
        self.plan, self.scheme, self.frame = plan, scheme, plan.frame
        self.boxes = len(corners)

        def field(shape: Sequence[int], ranks: int | None = None) -> fw.Field:
            grid, batch = fw.Grid(shape, ranks), {"box": self.boxes}
            return fw.Field(grid, indices=scheme.variables, batch=batch, ghosts=self.frame.ghosts)

        self.state = field(self.frame.shape)
        #: The result of a step, and of half of it if a finer level takes two.
        self.evolved, self.halfway = self.state.like(), self.state.like() if halves else None
        if (key := (self.frame, self.boxes)) not in pool:
            pool[key] = [self.state.like(), self.state.like()]
            pool[key] += [field(shape, 1) for shape in scratch_shapes(plan)]
        self._stages, self._passes = pool[key][:2], pool[key][2:]
        #: For each box, the number of the first cell of its array, now and during the last step.
        self.corners, self._old_corners = (
            fw.Buffer((self.boxes, 3), fw.INTEGER).assign(np.array(corners)) for _ in range(2)
        )
        self.marks = self.state.like(indices=4, precision="single")
        # A thread of a GPU has too few registers for a whole stage.
        ways = ["split", "whole"] if self.state.backend.is_gpu else ["whole", "split"]
        self._is_whole = fw.choice("Runge-Kutta stage", ways) == "whole"

    @property
    def where(self) -> tuple[Any, ...]:
        """What a kernel needs to find the position of its cell."""
        return self.corners, self.plan.lower, self.plan.spacing

    def fill_ghosts(self, field: fw.Field) -> None:
        """Those that are images of other cells."""
        for axis in AXES:
            if self.frame.mirrored[axis]:
                fw.reflect(field, axis, self.frame.ghosts, parities(axis, self.scheme.variables))
            elif self.scheme.is_periodic and not self.plan.number:
                fw.wrap(field, axis, self.frame.ghosts)

    def step(self) -> None:
        """From `state` to `evolved`."""
        frame, h, dt = self.frame, self.plan.spacing, self.plan.dt
        order, _, c, is_periodic = self.scheme
        cells, whole = frame.part(frame.buffers), frame.part(frame.buffers + frame.ghosts)
        a, b = self._stages
        stages = [self.state, self.halfway or b, a, b, a]
        if self.plan.number:
            held = (a, b, *[self.halfway] * bool(self.halfway))
            with fw.region("boundary"):
                stepping.hold_ghosts(whole, held, self.state, frame)
        for n, (ahead, share) in enumerate(RK4):
            current, following = stages[n : n + 2]
            stage = Stage(
                start=self.state,
                current=current,
                following=following,
                so_far=self.evolved if n else self.state,
                total=self.evolved,
                ahead=ahead and ahead * dt,
                share=share * dt,
                halfway=None if ahead else self.halfway,
            )
            with fw.region("right-hand side"):
                if self._is_whole:
                    stepping.whole_stage(cells, stage, h, c, order)
                else:
                    stepping.right_hand_side(cells, following, current, h, c, order)
                    stepping.advect_and_step(cells, stage, h, c, order)
            with fw.region("boundary"):
                if not self.plan.number and not is_periodic:
                    stepping.sommerfeld_step(whole, stage, frame, *self.where)
                self.fill_ghosts(following if ahead else self.evolved)

    def restrict(self, coarser: Level, target: fw.Field) -> None:
        """`evolved` into the coarser level's variables at the same time."""
        frame, order, (thin, wide) = self.frame, self.scheme.order, self._passes
        (x, y, _), (_, half_y, half_z) = frame.shape, (n // 2 for n in frame.cells)
        inside = wide.lattice.box([0] * 3, [x, y, half_z])
        transfers.restrict_along(inside, wide, self.evolved, frame, 2, order)
        inside = thin.lattice.box([0] * 3, [x, half_y, half_z])
        transfers.restrict_along(inside, thin, wide, frame, 1, order)
        boxes = tuple(thin.member(box=box) for box in range(self.boxes))
        covered = coarser.frame.part(coarser.frame.buffers)
        transfers.restrict(covered, target, coarser.corners, boxes, self.corners, frame, order)
        coarser.fill_ghosts(target)

    def follow(self, positions: fw.Field) -> None:
        transfers.follow_punctures(
            fw.ONCE, self.corners, self._old_corners, positions, self.frame, *self.where[1:]
        )

    def prolong(self, coarser: Level, source: fw.Field) -> None:
        """The next `state`: `evolved` where the boxes now lie, and around it coarser values."""
        frame, order, (thin, wide) = self.frame, self.scheme.order, self._passes
        source = source if coarser.boxes > 1 else source.member(box=0)
        transfers.prolong_x(thin.domain, thin, source, coarser.corners, self.corners, order)
        transfers.prolong_y(wide.domain, wide, thin, self.corners, order)
        whole, before = frame.part(frame.buffers + frame.ghosts), (self.evolved, self._old_corners)
        transfers.prolong_and_move(whole, self.state, self.corners, *before, wide, frame, order)
        self.fill_ghosts(self.state)
