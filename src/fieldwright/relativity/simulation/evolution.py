"""An evolution of black holes, from its input to its output folder."""

import math
import time
import warnings
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.files import log
from fieldwright.mesh import Mesh
from fieldwright.mesh.boxes import LevelPlan
from fieldwright.mesh.level import memory_bytes
from fieldwright.relativity.initial_data.punctures import (
    solve_punctures,
)
from fieldwright.relativity.inputs import BlackHoleInput
from fieldwright.relativity.simulation import health
from fieldwright.relativity.simulation.measurements import Measurements, is_due
from fieldwright.relativity.simulation.results import write_results

#: A run takes about this many times as long as its Runge-Kutta steps.
_OVERHEAD = 1.25


def evolve(settings: BlackHoleInput, out: str | Path, resume: bool = False) -> dict[str, Any]:
    """Run or resume an evolution in the folder `out`, and return the content of results.json."""
    with runs.open_run(out, settings, resume) as run:
        evolution = _Evolution(cast(BlackHoleInput, run.settings), run)
        with run.in_background():
            evolution.advance()
        with fw.region("results"):
            return write_results(evolution.settings, run, evolution.data, evolution.measurements)


class _Evolution:
    """An evolution in progress. Its set-up refuses all that it can before it writes a file."""

    def __init__(self, settings: BlackHoleInput, run: runs.Run) -> None:
        saved = run.restore({}) or {}
        if saved:
            settings = settings.as_begun(saved.get("choices"))
        else:
            settings.refuse_idle_settings()
        self.settings, self.run = settings, run
        plans, holes = settings.plans, settings.holes
        dt = self._dt = plans[0].dt
        #: When the punctures first came within their total mass of each other.
        self._merged_at: float | None = saved.get("merged_at")
        reached = saved.get("steps", 0) * dt
        if last_row := run.last_row("track"):  # A killed run has rows beyond its checkpoint.
            reached = max(reached, last_row[0])
        if round(reached / dt) > self._steps_until(settings.end_time):
            raise fw.FieldwrightError(
                f"{run.path} has reached t = {reached:g} already, which is past `end_time`"
            )
        positions = saved.get("positions") or [hole.position for hole in holes]
        self._check_memory(plans, len(positions))
        if not saved:
            settings.refuse_a_coarse_grid()
        with fw.region("initial data"):
            self.data = solve_punctures(
                holes,
                bare=settings.is_bare,
                resolution=settings.resolution,
                matter=settings.system.matter,
            )
            self.spacetime = Mesh(
                settings.system,
                plans,
                positions,
                dissipation=settings.evolution.dissipation,
                corners=saved.get("corners"),
            )
        self.spacetime.steps = saved.get("steps", 0)
        if self.spacetime.steps < self.total:
            with fw.region("evolution"):
                self.spacetime.recorded_step()  # Its kernels can compile during the rest of this.
        if saved:
            run.restore(self._fields())
        else:
            with fw.region("initial data"):
                self.data.fill(self.spacetime)
        run.begin()
        self.measurements = Measurements(settings, run, self.spacetime, self.data)
        self.measurements.has_merged = saved.get("has_merged", False)
        self.measurements.formed_at = saved.get("formed_at")
        self.measurements.empty_searches = saved.get("empty_searches", [])
        for doubt in health.doubts_about_the_grid(settings, self.data):
            log(f"warning: {doubt}")
        for doubt in health.doubts_about_the_waves(settings, self.data.adm_mass):
            warnings.warn(doubt, stacklevel=1)
        if not saved:
            self.measurements.measure()
        self._checkpointed: float | None = self.spacetime.time if saved else None

    def _steps_until(self, end: float) -> int:
        return math.ceil(end / self._dt - 1e-9)

    @property
    def total(self) -> int:
        """The number of steps of level 0 at the end, which a merger may bring forward."""
        end, after = self.settings.end_time, self.settings.after_merger
        if after is not None and self._merged_at is not None:
            end = min(end, self._merged_at + after)
        return self._steps_until(end)

    def _separation(self) -> float:
        return float(np.linalg.norm(np.ptp(self.spacetime.positions, axis=0)))

    def _check_memory(self, plans: list[LevelPlan], punctures: int) -> None:
        needed = memory_bytes(self.settings.system, plans, punctures) / 1e9
        there = fw.current_backend().describe().get("memory_gb", math.inf)
        if needed > there:
            raise fw.FieldwrightError(
                f"this grid needs {needed:.1f} GB, and the device has {there:g} GB"
            )
        where = " on each rank" if fw.world.size > 1 else ""
        log(f"the fields need {needed:.2f} GB{where}")

    def _fields(self) -> dict[str, fw.Field]:
        return {f"level{level.plan.number}": level.state for level in self.spacetime.levels}

    def _seconds_left(self) -> float:
        """Estimate the time left from a trial step of the finest level, which keeps its state."""
        levels = self.spacetime.levels
        with fw.region("estimate"):
            with fw.record() as trial:
                levels[-1].step()
            for _ in range(2):  # Only the second counts, since the first loads the kernels.
                start = time.perf_counter()
                trial()
                fw.current_backend().synchronise()
            seconds = time.perf_counter() - start
        cells = [level.boxes * level.zones.with_buffers.volume for level in levels]
        substeps = [levels[0].plan.dt / level.plan.dt for level in levels]
        seconds_per_step = seconds / cells[-1] * float(np.dot(cells, substeps))
        return _OVERHEAD * seconds_per_step * (self.total - self.spacetime.steps)

    def _status(self) -> str:
        status = f"t {self.spacetime.time:.2f}"
        separation = self._separation()
        return f"{status}  separation {separation:.3f}" if separation > 0 else status

    def advance(self) -> None:
        """Step to the end time, with checkpoints on the way and after the last step."""
        spacetime, output = self.spacetime, self.settings.output
        if spacetime.steps < self.total:
            left = timedelta(seconds=round(self._seconds_left()))
            unless = "" if self.settings.after_merger is None else ", unless a merger ends them"
            log(f"the {self.total - spacetime.steps} steps will take about {left}{unless}")
        with runs.Progress("step", self.total, spacetime.steps) as progress:
            while spacetime.steps < self.total:
                self._step()
                progress.update(spacetime.steps, self._status())
                if spacetime.steps == self.total:
                    break
                stop = self.run.stop_requested
                on_time = self.run.checkpoint_is_due(output.checkpoint_minutes)
                if stop or on_time or is_due(spacetime, output.checkpoint_every):
                    self._checkpoint()
                if stop:
                    raise runs.Interrupted(
                        f"stopped at t = {spacetime.time:g}; continue with --resume"
                    )
        self._checkpoint()

    def _step(self) -> None:
        try:
            with fw.region("evolution"):
                self.spacetime.advance()
        except fw.FieldwrightError as error:
            if self._checkpointed is not None:
                error.args = (f"{error}; the checkpoint holds t = {self._checkpointed:g}",)
            raise
        if self._merged_at is None and self._separation() < sum(self.data.puncture_masses):
            self._merged_at = self.spacetime.time
        self.measurements.measure()

    def _checkpoint(self) -> None:
        spacetime = self.spacetime
        state = {
            "steps": spacetime.steps,
            "positions": spacetime.positions.tolist(),
            "corners": [corners.tolist() for corners in spacetime.corners],
            "has_merged": self.measurements.has_merged,
            "formed_at": self.measurements.formed_at,
            "merged_at": self._merged_at,
            "empty_searches": list(self.measurements.empty_searches),
            "choices": self.settings.choices,
        }
        self.run.checkpoint(state, self._fields())
        self._checkpointed = spacetime.time
