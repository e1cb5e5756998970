"""Three runs that differ only in their spacing, and the order and the error that they show.

The three are whole multiples of one base grid. Each box is whole cells of that grid, so it is the
same box in all three, and all three reach the end of each of the base grid's steps.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.files import log
from fieldwright.mesh import plan_levels
from fieldwright.relativity.diagnostics.eccentricity import orbital_phase
from fieldwright.relativity.inputs import BlackHoleInput
from fieldwright.relativity.simulation import plots
from fieldwright.relativity.studies.series import Series

#: The multiples of the base grid that are tried in turn, each after that of the input's own grid.
_LADDERS = [
    (6, (4, 5, 6)), (8, (5, 6, 8)), (4, (2, 3, 4)), (4, (3, 4, 5)), (5, (4, 5, 6)),
    (4, (4, 5, 6)), (2, (2, 3, 4)), (1, (1, 2, 3)),
]  # fmt: skip
#: In total masses, how long the first burst of waves takes to pass.
_BURST = 60


def _inputs(settings: BlackHoleInput, cells: Sequence[int]) -> list[dict[str, Any]]:
    """Return the tables of the three runs, or refuse if one of them cannot run."""
    base, grid, e = math.gcd(*cells), settings.grid, settings.evolution
    if len(cells) != 3 or not 0 < cells[0] < cells[1] < cells[2] or base % 2:
        raise fw.FieldwrightError("give three rising, even numbers of cells")
    plans = plan_levels(
        [plan.radii for plan in settings.plans],
        base,
        symmetry=grid.symmetry,
        moving=grid.moving,
        order=e.order,
        courant=e.courant,
        subcycle_after=settings.subcycle_after,
    )
    dt = plans[0].dt

    def whole_steps(time: float) -> float:
        return dt * math.ceil(time / dt - 1e-9)

    tables = settings.model_dump(exclude_none=True)
    tables["end_time"] = whole_steps(settings.end_time)
    for key, value in tables["output"].items():
        if key.endswith("_every"):
            tables["output"][key] = whole_steps(value)
    radii = [plan.radii.tolist() for plan in plans]
    boxes: dict[str, Any] = {"subcycle_after": settings.subcycle_after}
    if not np.allclose(radii, grid.radii, rtol=1e-9, atol=0):
        boxes["radii"] = radii
    inputs = [tables | {"grid": tables["grid"] | boxes | {"cells": n}} for n in cells]
    for n, own in zip(cells, inputs, strict=True):
        try:
            BlackHoleInput.from_dict(own).refuse_a_coarse_grid()
        except fw.FieldwrightError as error:
            raise fw.FieldwrightError(
                f"with {n} cells, and boxes that are whole cells of a grid of {base}: {error}"
            ) from None
    return inputs


def _ladders(settings: BlackHoleInput) -> Iterator[list[int]]:
    """Yield numbers of cells that include the input's. Those that keep its boxes come first."""
    cells = settings.grid.cells
    ladders = [
        [cells // own * k for k in three] for own, three in _LADDERS if cells % (2 * own) == 0
    ]
    for keeps_boxes in (True, False):
        for ladder in ladders:
            try:
                radii = _inputs(settings, ladder)[0]["grid"]["radii"]
            except fw.FieldwrightError:
                continue
            is_same = np.allclose(radii, [plan.radii for plan in settings.plans])
            if (is_same and ladder[2] <= 2 * cells) or not keeps_boxes:
                yield ladder


class _Curve(NamedTuple):
    """How a quantity differs between the first two resolutions, and between the last two."""

    time: np.ndarray
    coarse: np.ndarray
    fine: np.ndarray


def order_of(cells: Sequence[int], coarse: float, fine: float) -> float | None:
    """Return the p for which an error of h^p gives these two differences, if one is positive."""
    from scipy.optimize import brentq

    def excess(p: float) -> float:
        a, b, c = (cells[2] / np.array(cells)) ** p
        return float(fine * (a - b) - coarse * (b - c))

    return float(brentq(excess, 0.1, 30)) if excess(0.1) * excess(30) < 0 else None


def _error(cells: Sequence[int], fine: float, order: float | None, nominal: int) -> float | None:
    """Return that of the finest run by Richardson's estimate, trusting no more than the scheme."""
    return None if order is None else fine / ((cells[2] / cells[1]) ** min(order, nominal) - 1)


def _curves(series: Series, cells: Sequence[int], results: Sequence[Any]) -> dict[str, _Curve]:
    """Compare the runs at the times that all have, and their phases only until the first merger."""
    import h5py

    t, tracks, psi4, strain = [], [], [], []
    finest = results[2]
    detector = finest["infinity"] or (finest["detectors"] or [None])[-1]
    for n in cells:
        shared = slice(None, None, n // math.gcd(*cells))
        with h5py.File(series.folder / f"cells{n}" / "data.h5") as file:
            t.append(file["time"][shared])
            track = file["track"][()]
            between = track[:, 0] - track[:, -1]
            tracks.append([orbital_phase(between)[shared], np.linalg.norm(between, axis=1)[shared]])
            if detector:
                radius = file["radii"][()].tolist().index(detector["radius"])
                mode = file["modes"][()].tolist().index(detector["mode"])
                psi4.append(file["psi4"][shared, radius, mode])
                strain.append(file["strain"][shared, radius, mode])
    time = min(t, key=len)
    merger = min(own["merger_time"] or math.inf for own in results)

    def curve(values: Sequence[np.ndarray], start: float, stop: float, of_phase: bool) -> _Curve:
        kept = np.flatnonzero((time >= start) & (time <= stop))
        pairs = [(values[n][kept], values[n + 1][kept]) for n in (0, 1)]
        found = (np.unwrap(np.angle(b / a)) if of_phase else np.abs(a - b) for a, b in pairs)
        return _Curve(time[kept], *found)

    curves = {}
    if detector and detector["mode"][1] and finest["binary"]:
        start = detector["radius"] + _BURST * finest["adm_mass"]
        # Not that of Psi4, in which echoes of the first burst can be as loud as the wave.
        curves["wave_phase"] = curve(strain, start, merger + detector["radius"], True)
    if finest["binary"] and tracks[2][0][time.searchsorted(min(merger, time[-1])) - 1] > 1e-6:
        curves["orbital_phase"] = curve([own[0] for own in tracks], 0, merger, False)
    if detector:
        curves["psi4"] = curve(psi4, 0, math.inf, False)
    if finest["binary"]:
        curves["separation"] = curve([own[1] for own in tracks], 0, merger, False)
    return {name: own for name, own in curves.items() if len(own.time) and own.fine.any()}


def converge(
    settings: BlackHoleInput, series: Series, cells: Sequence[int] | None
) -> dict[str, Any]:
    """Run three resolutions, and write convergence.json with a plot."""
    # If none can run, the last one says why.
    cells = cells or next(_ladders(settings), [k * settings.grid.cells for k in (1, 2, 3)])
    inputs = _inputs(settings, cells)
    if not np.allclose(inputs[0]["grid"]["radii"], [plan.radii for plan in settings.plans]):
        log("the boxes are enlarged to ones that are whole cells at all three resolutions")
    results = [series.run(f"cells{n}", own) for n, own in zip(cells, inputs, strict=True)]
    curves, nominal = (
        fw.world.first(lambda: _curves(series, cells, results)),
        settings.evolution.order,
    )

    found: dict[str, Any] = {}
    for name, (time, coarse, fine) in curves.items():
        order = order_of(cells, float(np.linalg.norm(coarse)), float(np.linalg.norm(fine)))
        error = _error(cells, float(np.abs(fine).max()), order, nominal)
        found[name] = {"order": order, "error": error, "from": time[0], "to": time[-1]}
    numbers = {"merger_time": [own["merger_time"] for own in results]}
    for key in ("mass", "spin"):
        numbers[f"remnant_{key}"] = [own["remnant"] and own["remnant"][key] for own in results]
    for name, (a, b, c) in numbers.items():
        if None not in (a, b, c):
            order = order_of(cells, a - b, b - c)
            error = _error(cells, abs(b - c), order, nominal)
            found[name] = {"order": order, "error": error, "values": [a, b, c]}

    warnings = [
        f"cells{n}: {text}"
        for n, own in zip(cells, results, strict=True)
        for text in own["warnings"]
    ]
    main = next(iter(found), None)
    if main is None or found[main]["order"] is None:
        warnings.append("the three runs show no convergence, so there is no estimate of the error")
    if main in curves:
        time, *differences = curves[main]
        path, label = series.folder / "convergence.svg", f"Difference in {main.replace('_', ' ')}"
        fw.world.first(lambda: plots.plot_convergence(path, time, differences, cells, label))
    summary = {
        "cells": list(cells),
        "judged_by": main,
        "order": found[main]["order"] if main else None,
        "phase_error": found[main]["error"] if main and main.endswith("phase") else None,
    }
    return series.finish("convergence", {**summary, **found, "warnings": warnings})
