"""Generating a gauge ensemble from an input: updates, measurements and checkpoints."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright import runs
from fieldwright.lattice import observables
from fieldwright.lattice.actions import Action, GaugeAction
from fieldwright.lattice.analysis import summarise, summarise_actions
from fieldwright.lattice.flow import FlowPoint, wilson_flow
from fieldwright.lattice.formats import read_links
from fieldwright.lattice.formats.nersc import write_nersc
from fieldwright.lattice.formats.stored import project_rounded
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.heatbath import HeatBath
from fieldwright.lattice.hmc import HMC
from fieldwright.lattice.inputs import GaugeInput, HmcSection, LevelSection
from fieldwright.lattice.integrators import Level

#: Far from equilibrium dH is large and of one sign, so the first trajectories skip the Metropolis
#: step: half of the thermalisation, but no more than this many.
MAX_WARM_UP = 20


def generate(settings: GaugeInput, out: str | Path, resume: bool = False) -> dict[str, Any]:
    """Run the simulation in the folder `out`, and return what it writes to results.json."""
    with runs.open_run(out, settings, resume) as run:
        chain = _Chain(settings, run)
        chain.advance()
        with fw.region("analysis"):
            results = summarise(settings, chain.history, chain.flow_history, run.path)
            if chain.action_history:
                results |= summarise_actions(settings, chain.action_history)
        return run.write_results(results)


def _levels(settings: GaugeInput, hmc: HmcSection, U: GaugeField) -> list[Level]:
    gauge = settings.gauge
    sections: list[HmcSection | LevelSection] = [hmc, *hmc.inner]
    action = GaugeAction.named(gauge.action, gauge.beta)
    level = len(hmc.inner) if gauge.level is None else gauge.level
    actions: dict[int, list[Action]] = {level: [action]}
    if action.rectangle and gauge.rectangle_level not in (None, level):
        actions = {
            level: [GaugeAction(action.plaquette)],
            gauge.rectangle_level or 0: [GaugeAction(0.0, action.rectangle)],
        }
    for quarks in settings.fermions:
        for k, factor in quarks.actions(U):
            actions.setdefault(k, []).append(factor)
    return [Level(actions.get(k, []), s.steps, s.integrator) for k, s in enumerate(sections)]


class _Chain:
    """The Markov chain of one run. It refuses all that it can before it writes a file."""

    def __init__(self, settings: GaugeInput, run: runs.Run) -> None:
        self.settings, self.run = settings, run
        lattice, plan = settings.lattice, settings.run
        self.total = plan.thermalise + plan.trajectories
        options = {"precision": lattice.precision, "layout": lattice.layout}
        self.U = GaugeField(fw.Lattice(lattice.shape), lattice.group, **options)
        saved = run.restore({"links": self.U})
        self.done: int = saved["trajectories"] if saved else 0
        self._saved = self.done
        if self.done > self.total:
            raise fw.FieldwrightError(
                f"{run.path} has {self.done - plan.thermalise} measured trajectories already, "
                f"more than the {plan.trajectories} asked for"
            )
        if not saved:
            self._start(options)

        self.algorithm: HMC | HeatBath
        if hmc := settings.hmc:
            with fw.region("set up"):
                levels, monitor = _levels(settings, hmc, self.U), bool(settings.fermions)
                self.algorithm = HMC(
                    self.U, levels, length=hmc.length, seed=plan.seed, monitor=monitor, stream="hmc"
                )
        else:
            sweeps = settings.heatbath.overrelaxation if settings.heatbath else 0
            self.algorithm = HeatBath(
                self.U,
                settings.gauge.beta,
                overrelaxation=sweeps,
                seed=plan.seed,
                stream="heat bath",
            )
        self.algorithm.random.counter = saved["random_counter"] if saved else 0
        self.flowed = self.U.copy() if settings.flow else None

        columns = ["trajectory", "plaquette"] + ["dh", "accepted"] * bool(hmc)
        columns += ["rectangle"] * ("rectangle" in plan.observables)
        columns += ["polyakov_re", "polyakov_im"] * ("polyakov" in plan.observables)
        run.begin()
        self.history = run.history("history", columns)
        self.action_history = None
        if settings.fermions and isinstance(self.algorithm, HMC):
            names = [
                f"{a.name}.{key}" for a in self.algorithm.actions for key in ("force", *a._told)
            ]
            self.action_history = run.history("actions", ["trajectory", *names])
        self.flow_history = (
            run.history("flow", ["trajectory", *FlowPoint._fields]) if settings.flow else None
        )

    def _start(self, options: dict[str, Any]) -> None:
        lattice, plan = self.settings.lattice, self.settings.run
        if lattice.file:
            stored = read_links(lattice.file, lattice.group, False, lattice.shape, options)
            if stored.lattice != self.U.lattice:
                raise fw.FieldwrightError(
                    f"{lattice.file} has shape {list(stored.lattice.shape)}, "
                    f"but `lattice.shape` is {lattice.shape}"
                )
            self.U = stored
            project_rounded(stored, lattice.file)
            return
        if lattice.start == "hot":
            self.U.randomise(plan.seed)
        if not plan.thermalise:
            warnings.warn(
                f"measuring from a {lattice.start} start without thermalising biases the means",
                stacklevel=1,
            )

    def advance(self) -> None:
        plan = self.settings.run
        with runs.Progress("trajectory", self.total, self.done) as progress:
            while self.done < self.total:
                row = self._update()
                self.done += 1
                self._measure(row)
                shown = (f"{key} {row[key]:.6f}" for key in ("plaquette", "dh") if key in row)
                progress.update(self.done, "  ".join(shown))
                last, stop = self.done == self.total, self.run.stop_requested
                if last or self._is_due(plan.save_every, self.done - plan.thermalise):
                    self._save_configuration()
                on_count = self._is_due(plan.checkpoint_every, self.done)
                on_time = self.run.checkpoint_is_due(plan.checkpoint_minutes)
                if last or stop or on_count or on_time:
                    self._checkpoint()
                if stop and not last:
                    raise runs.Interrupted(
                        f"stopped at trajectory {self.done} of {self.total}; continue with --resume"
                    )

    def _checkpoint(self) -> None:
        state = {"trajectories": self.done, "random_counter": self.algorithm.random.counter}
        self.run.checkpoint(state, {"links": self.U})
        self._saved = self.done

    @staticmethod
    def _is_due(every: int, count: int) -> bool:
        return every > 0 and count > 0 and count % every == 0

    def _update(self) -> dict[str, Any]:
        if isinstance(self.algorithm, HeatBath):
            self.algorithm.sweep()
            return {}
        warm_up = min(self.settings.run.thermalise // 2, MAX_WARM_UP)
        try:
            dh, accepted = self.algorithm.trajectory(metropolis=self.done >= warm_up)
        except fw.FieldwrightError as error:
            fw.world.share(error)
            if self.done > self._saved:
                self._checkpoint()
            kept = f"; the checkpoint holds trajectory {self.done}" * bool(self.done)
            error.args = (f"trajectory {self.done + 1}: {error}{kept}",)
            raise
        if self.action_history:
            told = [value for entry in self.algorithm.statistics() for value in entry.values()]
            self.action_history.append([self.done + 1, *told])
        return {"dh": dh, "accepted": int(accepted)}

    def _measure(self, row: dict[str, Any]) -> None:
        plan, flow = self.settings.run, self.settings.flow
        with fw.region("measurements"):
            row |= {"trajectory": self.done, "plaquette": observables.plaquette(self.U)}
            if "rectangle" in plan.observables:
                row["rectangle"] = observables.rectangle(self.U)
            if "polyakov" in plan.observables:
                loop = observables.polyakov_loop(self.U)
                row |= {"polyakov_re": loop.real, "polyakov_im": loop.imag}
            self.history.append([row[column] for column in self.history.columns])
            if flow and self._is_due(flow.every, self.done - plan.thermalise):
                assert self.flowed and self.flow_history
                points = wilson_flow(
                    self.flowed.assign(self.U), flow.time, flow.step, stepwise=True
                )
                self.flow_history.append(*[(self.done, *point) for point in points])

    def _save_configuration(self) -> None:
        folder = self.run.path / "configurations"
        fw.world.first(lambda: folder.mkdir(exist_ok=True))
        # A resumed run may write again what it had saved after its last checkpoint.
        path = folder / f"{self.done:06d}.nersc"
        write_nersc(self.U, path, sequence_number=self.done, overwrite=True)
