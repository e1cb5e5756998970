"""Means, errors and plots from the histories of a gauge ensemble."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fieldwright import runs
from fieldwright.lattice.flow import flow_scales, flow_steps
from fieldwright.lattice.inputs import FlowSection, GaugeInput

#: A chain shorter than this many autocorrelation times tends to underestimate its error.
MIN_AUTOCORRELATION_TIMES = 20


def summarise(
    settings: GaugeInput, history: runs.History, flow: runs.History | None, folder: Path
) -> dict[str, Any]:
    lattice, plan = settings.lattice, settings.run
    results: dict[str, Any] = {
        "simulation": settings.simulation,
        "group": lattice.group,
        "shape": lattice.shape,
        "action": settings.gauge.action,
        "beta": settings.gauge.beta,
        "trajectories": plan.trajectories,
    }
    title = f"{lattice.group}, {'x'.join(map(str, lattice.shape))}, β = {settings.gauge.beta}"
    series = {name: history.column(name) for name in history.columns}
    number, accepted = series.pop("trajectory"), series.pop("accepted", None)
    measured = {name: values[plan.thermalise :] for name, values in series.items()}
    results |= {name: runs.estimate(values)._asdict() for name, values in measured.items()}
    if accepted is not None:
        with np.errstate(over="ignore"):
            results["exp_minus_dh"] = runs.estimate(np.exp(-measured["dh"]))._asdict()
        results["acceptance"] = float(accepted[plan.thermalise :].mean())
        if results["acceptance"] < 0.5:
            message = f"the acceptance is only {results['acceptance']:.0%}; use more steps"
            warnings.warn(message, stacklevel=1)
    tau = results["plaquette"]["tau_int"]
    if plan.trajectories < MIN_AUTOCORRELATION_TIMES * tau:
        message = f"the run is short beside tau_int = {tau:.1f}, so its errors may be too small"
        warnings.warn(message, stacklevel=1)
    if len(number) > 1:
        runs.plot_curves(
            folder / "history.svg", "trajectory", number, series, title, plan.thermalise
        )
    if flow and settings.flow and plan.trajectories >= settings.flow.every:
        results["flow"] = _summarise_flow(settings.flow, flow, folder, title)
    return results


def summarise_actions(settings: GaugeInput, history: runs.History) -> dict[str, Any]:
    """The quarks, and each action's mean force and iterations and its extreme eigenvalues."""
    actions: dict[str, dict[str, float]] = {}
    for column in history.columns[1:]:
        name, _, key = column.rpartition(".")
        reduce: Any = {"lowest": np.min, "highest": np.max}.get(key, np.mean)
        measured = history.column(column)[settings.run.thermalise :]
        actions.setdefault(name, {})[key] = float(reduce(measured))
    keys = {"action", "representation", "flavours", "mass"}
    quarks = {f.name: f.model_dump(include=keys) for f in settings.fermions}
    return {"fermions": quarks, "actions": actions}


def _summarise_flow(
    settings: FlowSection, history: runs.History, folder: Path, title: str
) -> dict[str, Any]:
    def table(column: str) -> np.ndarray:
        return history.column(column).reshape(-1, flow_steps(settings.time, settings.step) + 1)

    times, number = table("time")[0].copy(), table("trajectory")[:, 0].copy()
    charge, energy = table("topological_charge")[:, -1].copy(), table("energy_density")
    scales = flow_scales(times, energy, settings.reference)
    for name in (name for name, scale in scales.items() if scale is None):
        warnings.warn(
            f"the flow ends at t = {settings.time}, before {name} is reached", stacklevel=1
        )
    t2E = times**2 * energy
    runs.plot_curves(folder / "flow.svg", "flow time", times, {"t² E": t2E.mean(axis=0)}, title)
    at_end = {"topological_charge": charge, "t2_energy": t2E[:, -1]}
    runs.plot_curves(folder / "flow_history.svg", "trajectory", number, at_end, title)
    at_end["topological_charge_squared"] = charge**2
    return {
        "time": settings.time,
        "configurations": len(number),
        **{name: scale and scale._asdict() for name, scale in scales.items()},
        **{name: runs.estimate(values)._asdict() for name, values in at_end.items()},
    }
