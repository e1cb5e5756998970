"""An evolution of black holes, from its input to its output folder."""

import math
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.files import log
from fieldwright.relativity.initial_data.punctures import puncture_data, solve_punctures
from fieldwright.relativity.inputs import BlackHoleInput
from fieldwright.relativity.mesh.boxes import LevelPlan
from fieldwright.relativity.mesh.level import memory_bytes
from fieldwright.relativity.mesh.spacetime import Spacetime
from fieldwright.relativity.simulation.measurements import Diagnostics, is_due
from fieldwright.relativity.simulation.results import write_results

#: A run takes about this many times as long as its Runge-Kutta steps.
_OVERHEAD = 1.25


def evolve(settings: BlackHoleInput, out: str | Path, resume: bool = False) -> dict[str, Any]:
    with runs.open_run(out, settings, resume) as run:
        settings = cast(BlackHoleInput, run.settings)
        evolution = _Evolution(settings, run)
        evolution.advance()
        with fw.region("results"):
            diagnostics = evolution.diagnostics
            return write_results(
                settings, run, evolution.data, diagnostics.histories, diagnostics.horizons()
            )


class _Evolution:
    """It refuses all that it can before it writes a file."""

    def __init__(self, settings: BlackHoleInput, run: runs.Run) -> None:
        self.settings, self.run, plans = settings, run, settings.plans
        self.total = math.ceil(settings.end_time / plans[0].dt - 1e-9)
        saved = run.restore({}) or {}
        if not saved:
            settings.refuse_idle_settings()
        reached = max(saved.get("steps", 0) * plans[0].dt, (run.last_row("track") or [0])[0])
        if round(reached / plans[0].dt) > self.total:
            raise fw.FieldwrightError(
                f"{run.path} has reached t = {reached:g} already, which is past `end_time`"
            )
        positions = saved.get("positions") or [hole.position for hole in settings.holes]
        self._check_memory(plans, len(positions))
        with fw.region("initial data"):
            self.data = solve_punctures(
                settings.holes, bare=settings.is_bare, resolution=settings.resolution
            )
            self.spacetime = Spacetime(plans, settings.scheme, positions, saved.get("corners"))
            if not saved:
                self.spacetime.fill(puncture_data, self.data.punctures, self.data._on_device())
        if saved:
            run.restore(self._fields())
            self.spacetime.steps = saved["steps"]
        run.begin()
        self.diagnostics = Diagnostics(settings, run, self.spacetime, self.data)
        self.diagnostics.has_merged = saved.get("has_merged", False)
        if not saved:
            self.diagnostics.measure()
        self._checkpointed: float | None = self.spacetime.time if saved else None

    def _check_memory(self, plans: list[LevelPlan], punctures: int) -> None:
        needed = memory_bytes(plans, punctures, self.settings.scheme.variables) / 1e9
        there = fw.current_backend().describe().get("memory_gb", math.inf)
        if needed > there:
            raise fw.FieldwrightError(
                f"this grid needs {needed:.1f} GB, and the device has {there:g} GB"
            )
        log(f"the fields need {needed:.2f} GB" + " on each rank" * (fw.world.size > 1))

    def _fields(self) -> dict[str, fw.Field]:
        return {f"level{level.plan.number}": level.state for level in self.spacetime.levels}

    def _seconds_left(self) -> float:
        """From a trial step of the finest level, which leaves its state as it is."""
        levels = self.spacetime.levels
        with fw.region("estimate"):
            with fw.record() as trial:
                levels[-1].step()
            for _ in range(2):
                start = time.perf_counter()
                trial()
                fw.current_backend().synchronise()
            seconds = time.perf_counter() - start
        work = [
            lv.boxes * lv.frame.part(lv.frame.buffers).volume * levels[0].plan.dt / lv.plan.dt
            for lv in levels
        ]
        each = seconds * levels[0].plan.dt / levels[-1].plan.dt * sum(work) / work[-1]
        return _OVERHEAD * each * (self.total - self.spacetime.steps)

    def advance(self) -> None:
        spacetime, output = self.spacetime, self.settings.output
        if spacetime.steps < self.total:
            left = timedelta(seconds=round(self._seconds_left()))
            log(f"the {self.total - spacetime.steps} steps will take about {left}")
        with runs.Progress("step", self.total, spacetime.steps) as progress:
            while spacetime.steps < self.total:
                self._step()
                apart = np.linalg.norm(np.ptp(spacetime.positions, axis=0))
                progress.update(
                    spacetime.steps,
                    f"t {spacetime.time:.2f}" + f"  separation {apart:.3f}" * bool(apart),
                )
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
        self.diagnostics.measure()

    def _checkpoint(self) -> None:
        spacetime = self.spacetime
        state = {
            "steps": spacetime.steps,
            "positions": spacetime.positions.tolist(),
            "corners": [corners.tolist() for corners in spacetime.corners],
            "has_merged": self.diagnostics.has_merged,
        }
        self.run.checkpoint(state, self._fields())
        self._checkpointed = spacetime.time
