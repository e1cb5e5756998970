"""Keeping a set-up in step with the operator that is solved, with as little work as will do.

A set-up that is out of date gives no wrong result, only a slow one.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

import fieldwright as fw
from fieldwright.linalg.even_odd import EvenOddOperator
from fieldwright.linalg.multigrid.levels import Level
from fieldwright.linalg.multigrid.setup import aggregate, inverse_iteration, smooth, smooth_noise
from fieldwright.linalg.vectors import gaussian_vector
from fieldwright.linalg.workspace import current_solve, recorded

#: If the hops have changed by these fractions, the test vectors are smoothed, or start again.
_REFRESH_BEYOND, _RESTART_BEYOND = 0.05, 0.5
#: How many further passes slow solves may ask for, on the same links.
_MAX_EXTRA_PASSES = 3


@fw.kernel
def squared_change(x: fw.Site, new: Any, old: Any) -> tuple[fw.Scalar, fw.Scalar]:
    return fw.norm2(new[x] - old[x]), fw.norm2(new[x])


def _change(new: fw.Field, old: fw.Field) -> float:
    change, size = squared_change(new.domain, new, old)
    return math.sqrt(change / size) if size else 0.0


class Hierarchy:
    """All levels. It sees how an operator has changed from what that makes of one random vector."""

    def __init__(
        self, D: EvenOddOperator, blockings: Sequence[fw.Blocking], count: int, passes: int
    ) -> None:
        self.finest, self._passes = Level(D, blockings, count), passes
        self.kind = D.domain, D.element, D.backend
        self._probe = D.schur().field()
        #: The probe under the hops of the last pass, and under the operator last projected.
        self._hopped_then = self._probe.like(domain=D.domain.lattice.odd)
        self._image_then = self._probe.like()
        self._extra_passes, self._has_vectors = 0, False
        #: The solve and the operator that the levels were last made to fit.
        self._fitted: tuple[object, object] | None = None
        #: Whether the last solve was slow, and the seconds that have gone into setting up.
        self.was_slow, self.seconds = False, 0.0

    def forget(self) -> None:
        """Make the next set-up start from nothing, as the first did."""
        self._has_vectors = False

    def follow(self, D: EvenOddOperator) -> None:
        """Make the levels fit D, which is in their precision."""
        fitted = current_solve(), D._recording_key() or D
        wants_more = self.was_slow and self._extra_passes < _MAX_EXTRA_PASSES
        if self._has_vectors and fitted == self._fitted and not wants_more:
            return
        D.backend.synchronise()
        start, hopped, image = time.perf_counter(), self._hopped_then.like(), self._probe.like()
        with fw.region("multigrid set-up"):
            if not self._has_vectors:
                gaussian_vector(image.domain, self._probe, fw.Random(0, "probe", backend=D.backend))
            D.hop(hopped, self._probe)
            D.schur().apply(image, self._probe)
            moved = _change(hopped, self._hopped_then) if self._has_vectors else math.inf
            self._has_vectors = self.was_slow = False  # In case this is interrupted.
            if moved > _RESTART_BEYOND:
                random = fw.Random(0, "test vectors", backend=D.backend)
                self._adapt(D, recorded(smooth_noise, self.finest, D, random), self._passes)
                self._hopped_then, self._extra_passes = hopped, 0
            elif moved > _REFRESH_BEYOND or wants_more:
                self._adapt(D, recorded(smooth, self.finest, D), int(wants_more))
                self._hopped_then = hopped
                self._extra_passes = 0 if moved > _REFRESH_BEYOND else self._extra_passes + 1
            elif _change(image, self._image_then):
                recorded(self.finest.project, D)()
            self._has_vectors, self._image_then, self._fitted = True, image, fitted
        D.backend.synchronise()
        self.seconds += time.perf_counter() - start

    def _adapt(self, D: EvenOddOperator, start: fw.Recording, passes: int) -> None:
        """All steps are recorded before the first runs, so that they compile side by side."""
        steps = [start, rebuild := recorded(aggregate, self.finest, D)]
        if passes:
            steps += [recorded(inverse_iteration, self.finest, D), rebuild] * passes
        for step in steps:
            step()
