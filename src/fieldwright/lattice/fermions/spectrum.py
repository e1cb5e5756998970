"""Measuring mesons on a list of configurations, and their effective masses."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.lattice.fermions.inputs import MesonInput
from fieldwright.lattice.fermions.mesons import meson_correlators
from fieldwright.lattice.formats import read_configuration
from fieldwright.lattice.gauge_field import GaugeField


def _fingerprint(path: str) -> str:
    def digest() -> str:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return fw.world.first(digest)


def _is_same(path: str, measured: dict[str, str]) -> bool:
    """A measured file may since have been deleted, or moved."""
    if path == measured["file"]:
        return True
    return Path(path).is_file() and _fingerprint(path) == measured["fingerprint"]


def measure_mesons(settings: MesonInput, out: str | Path, resume: bool = False) -> dict[str, Any]:
    """Run the measurements in the folder `out`, and return what they write to results.json."""
    files = settings.configurations.files
    with runs.open_run(out, settings, resume) as run:
        state = run.restore({}) or {"measured": []}
        done = len(state["measured"])
        if len(files) < done or not all(map(_is_same, files, state["measured"])):
            raise fw.FieldwrightError(
                f"cannot resume {run.path}: `configurations.files` must start with the {done} "
                "files that are measured already"
            )
        if missing := [file for file in files[done:] if not Path(file).is_file()]:
            raise fw.FieldwrightError(f"`configurations.files`: there is no file {missing[0]}")
        run.begin()
        correlators = run.history(
            "correlators", ["configuration", "mass", "t", *settings.measure.channels]
        )
        solves = run.history("solves", ["configuration", "mass", "iterations", "true_residual"])
        run.checkpoint(state, {})
        with runs.Progress("configuration", len(files), done) as progress:
            for number, file in enumerate(files[done:], done):
                U = read_configuration(file, settings.configurations.group, reunitarise=True)
                found = {"group": U.group.name, "shape": list(U.lattice.shape)}
                if state.setdefault("lattice", found) != found:
                    raise fw.FieldwrightError(
                        f"{file} has {found}, but the earlier files have {state['lattice']}"
                    )
                _measure(settings, U, number, correlators, solves)
                state["measured"].append({"file": file, "fingerprint": _fingerprint(file)})
                run.checkpoint(state, {})
                progress.update(number + 1, Path(file).name)
                if run.stop_requested and number + 1 < len(files):
                    raise runs.Interrupted(
                        f"stopped after {number + 1} of {len(files)} files; continue with --resume"
                    )
        with fw.region("analysis"):
            mesons = _summarise(settings, correlators, run.path)
        return run.write_results(
            {
                "simulation": settings.simulation,
                **state["lattice"],
                "action": settings.fermions.action,
                "configurations": len(files),
                "true_residual": float(solves.column("true_residual").max()),
                "mesons": mesons,
            }
        )


def _measure(
    settings: MesonInput,
    U: GaugeField,
    number: int,
    correlators: runs.History,
    solves: runs.History,
) -> None:
    source = settings.source
    for mass in settings.fermions.mass:
        found = meson_correlators(
            settings.fermions.operator(U, mass),
            settings.solver.for_lattice(U.lattice),
            settings.measure.channels,
            source=source.kind,
            position=source.position,
            random=fw.Random(source.seed, f"source {number}", backend=U.backend),
            samples=source.samples,
        )
        table = np.transpose(list(found.channels.values())).tolist()
        correlators.append(*[(number, mass, t, *row) for t, row in enumerate(table)])
        solves.append((number, mass, found.iterations, found.true_residual))


@np.errstate(all="ignore")
def effective_mass(samples: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """m(t) and its error from cosh(m step) = (C(t - step) + C(t + step)) / 2 C(t).

    `samples` has a row for each configuration. m is NaN where there is no solution, and where the
    three times would span the source.
    """
    C = samples.mean(axis=0)
    around = (np.roll(samples, step, axis=1) + np.roll(samples, -step, axis=1)) / 2
    cosh, t = around.mean(axis=0) / C, np.arange(len(C))
    mass = np.where((t >= step) & (t <= len(C) - step), np.arccosh(cosh) / step, np.nan)
    linear_effects = (around - cosh * samples) / (C * step * np.sinh(mass * step))
    return mass, np.array([runs.estimate(column).error for column in linear_effects.T])


def _summarise(settings: MesonInput, history: runs.History, folder: Path) -> list[dict[str, Any]]:
    masses, channels = settings.fermions.mass, settings.measure.channels
    shape = len(settings.configurations.files), len(masses), -1
    tables = {channel: history.column(channel).reshape(shape) for channel in channels}
    # A staggered correlator has a second state that alternates in sign.
    step, mesons = 2 if settings.fermions.is_staggered else 1, []
    for k, mass in enumerate(masses):
        curves, errors = {}, {}
        for channel, table in tables.items():
            estimates = [runs.estimate(column) for column in table[:, k].T]
            curves[channel], errors[channel] = effective_mass(table[:, k], step)
            mesons.append(
                {
                    "mass": mass,
                    "channel": channel,
                    "correlator": [found.mean for found in estimates],
                    "correlator_error": [found.error for found in estimates],
                    "effective_mass": curves[channel].tolist(),
                    "effective_mass_error": errors[channel].tolist(),
                }
            )
        title = f"Effective masses: {settings.fermions.action} quarks of mass {mass}"
        times = np.arange(len(estimates))
        runs.plot_curves(
            folder / f"effective_mass_{k}.svg", "t", times, curves, title, errors=errors
        )
    return mesons
