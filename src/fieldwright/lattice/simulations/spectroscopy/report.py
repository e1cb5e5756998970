"""The results of a campaign's analysis as JSON, tables and plots."""

from __future__ import annotations

import csv
import io
import json
import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.lattice.analysis import Measurements, Resampled
from fieldwright.lattice.analysis.resampling import with_error
from fieldwright.lattice.simulations.spectroscopy.ensemble import Ensemble, analysed_rows
from fieldwright.lattice.simulations.spectroscopy.findings import Curve, Result
from fieldwright.lattice.simulations.spectroscopy.inputs import SpectroscopyInput
from fieldwright.lattice.simulations.spectroscopy.plan import Plan
from fieldwright.lattice.simulations.spectroscopy.spectrum import Spectrum

_COLUMNS = ("mean", "error", "tau_int", "first", "last", "chi2", "dof", "p_value")


def report(settings: SpectroscopyInput, path: Path, folder: Path | None) -> dict[str, Any]:
    """Analyse the measurements in `path`, and write the tables and plots to `folder`."""
    stored = Measurements(path)
    plan = Plan(settings, stored._contents.definitions)
    rows = analysed_rows(settings, stored, plan)
    numbers = stored.trajectories[rows].tolist()
    results = {
        "simulation": settings.simulation,
        "group": stored._contents.lattice["group"],
        "shape": stored._contents.lattice["shape"],
        "configurations": len(numbers),
        "trajectories": numbers[:1] + numbers[-1:],
    }
    names = (f"{group}/true_residual" for group in plan.groups)
    if residuals := [stored[name][rows].max() for name in names if name in stored._names]:
        results["true_residual"] = float(max(residuals))
    if len(numbers) < 2:
        warnings.warn(f"errors and fits need two configurations; see {path}", stacklevel=1)
        return results | {"spectrum": {}}

    ensemble = Ensemble(settings, stored, plan, rows)
    spectrum = Spectrum(settings, plan, ensemble)
    results["bin_size"] = ensemble.bootstrap.bin_size
    if plan.signs:
        results["negative_signs"] = int((ensemble.signs < 0).sum())
    table: dict[str, dict[str, Any]] = {}
    for result in spectrum.results:
        own = table.setdefault(result.name, {})
        own[result.quantity] = _numbers(result.value) | _quality(result)
        if (scaled := _times_w0(result, spectrum)) is not None:
            own[f"{result.quantity}_w0"] = _numbers(scaled)
    for name, problem in spectrum.problems.items():
        warnings.warn(f"{name}: {problem}", stacklevel=1)
    if folder:
        _write_files(spectrum, table, folder)
    return results | {"spectrum": table, "problems": spectrum.problems}


def report_again(
    path: Path,
    edit: Callable[[dict[str, Any]], SpectroscopyInput],
    out: Path | None,
    overwrite: bool,
) -> dict[str, Any]:
    """Analyse with the input that `edit` makes of the stored one. `out` gets results.json too."""
    if out and (out / "checkpoint.zip").exists():
        raise fw.FieldwrightError(
            f"{out} belongs to a run; give another folder, or analyse in place with `run --resume`"
        )
    if out and not overwrite and out.is_dir() and any(out.iterdir()):
        raise fw.FieldwrightError(f"{out} is not empty; give another folder, or --overwrite")
    results = report(edit(Measurements(path)._contents.input), path, out)
    results = {"format": "fieldwright-results", "version": 1} | results
    if out:
        _make(out)
        _write(out / "results.json", json.dumps(results, indent=1))
    return results


def _finite(numbers: Mapping[str, float]) -> dict[str, float | None]:
    return {key: float(x) if math.isfinite(x) else None for key, x in numbers.items()}


def _numbers(quantity: Resampled) -> dict[str, Any]:
    return _finite({"mean": quantity.value, "error": quantity.error, "tau_int": quantity.tau_int})


def _quality(result: Result) -> dict[str, Any]:
    if not (fit := result.fit):
        return {}
    times = {"first": fit.times[0], "last": fit.times[1], "dof": fit.dof}
    return times | _finite({"chi2": fit.chi2, "p_value": fit.p_value})


def _times_w0(result: Result, spectrum: Spectrum) -> Resampled | None:
    return result.value * spectrum.w0 if result.is_mass and spectrum.w0 is not None else None


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise fw.FieldwrightError(f"cannot make the folder {folder}: {error.strerror}") from error


def _write(path: Path, text: str) -> None:
    with fw.atomic_write(path) as file:
        file.write(text.encode())


def _write_files(spectrum: Spectrum, table: Mapping[str, Any], folder: Path) -> None:
    _make(folder / "plots")
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["name", "quantity", *_COLUMNS])
    for name, quantities in table.items():
        writer.writerows([name, key, *map(x.get, _COLUMNS)] for key, x in quantities.items())
    _write(folder / "spectrum.csv", text.getvalue())
    _write(folder / "spectrum.tex", _latex(spectrum))
    for curve in spectrum.curves:
        _plot(curve, folder / "plots" / f"{curve.name.replace('/', '.')}.svg")


def _latex(spectrum: Spectrum) -> str:
    def number(quantity: Resampled | None) -> str:
        if quantity is None:
            return ""
        digits, _, power = with_error(quantity.value, quantity.error).partition("e")
        return f"${digits} \\times 10^{{{int(power)}}}$" if power else f"${digits}$"

    rows = [["", "", "lattice units", r"$\times\, w_0$", "range", r"$\chi^2/\mathrm{dof}$"]]
    for result in spectrum.results:
        fit, words = result.fit, [text.replace("_", " ") for text in result[:2]]
        times = "{}--{}".format(*fit.times) if fit else ""
        chi2 = f"{fit.chi2:.1f}/{fit.dof}" if fit and math.isfinite(fit.chi2) else ""
        rows.append(
            [*words, number(result.value), number(_times_w0(result, spectrum)), times, chi2]
        )
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [r"\begin{tabular}{llcccc}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _plot(curve: Curve, path: Path) -> None:
    """The points, and the result as a band over the range of its fit."""
    figure = runs.new_figure(6, 3.6)
    panel = figure.subplots(gridspec_kw={"left": 0.14, "right": 0.97, "bottom": 0.14, "top": 0.9})
    y, errors = curve.y.value, np.nan_to_num(curve.y.error)
    panel.errorbar(curve.x, y, errors, fmt="o", markersize=3, linewidth=0.9, capsize=2)
    panel.set(xlabel=curve.x_label, ylabel=curve.y_label, title=curve.name)
    if curve.result and curve.result.fit and math.isfinite(curve.result.value.error):
        (first, last), mass = curve.result.fit.times, curve.result.value
        band = mass.value - mass.error, mass.value + mass.error
        panel.fill_between([first, last], *band, color="C1", alpha=0.4, label=str(mass))
        panel.legend()
        reach = max(12 * mass.error, 0.08 * abs(mass.value))
        panel.set_ylim(mass.value - reach, mass.value + 2 * reach)
    with fw.atomic_write(path) as file:
        figure.savefig(file, format="svg")
