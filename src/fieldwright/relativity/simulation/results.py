"""What a finished run leaves: results.json, data.h5, AMSS-NCKU's files, and plots."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.relativity.amss_ncku.dat_files import write_dat_files
from fieldwright.relativity.diagnostics import ringdown, waves
from fieldwright.relativity.diagnostics.harmonics import modes
from fieldwright.relativity.diagnostics.horizons import Horizon
from fieldwright.relativity.initial_data.punctures import PunctureData
from fieldwright.relativity.inputs import BlackHoleInput
from fieldwright.relativity.simulation import plots
from fieldwright.relativity.simulation.measurements import COMMON

FORMAT, VERSION = "fieldwright-black-holes", 1


class _Waves(NamedTuple):
    """The modes at the detectors. Both arrays are of times by radii by modes."""

    radii: list[float]
    modes: list[tuple[int, int]]
    psi4: np.ndarray
    strain: np.ndarray
    #: The index of the loudest of the modes (2, 0), (2, 1) and (2, 2).
    loudest: int
    #: The entries of `detectors` in results.json.
    summaries: list[dict[str, Any]]


def write_results(
    settings: BlackHoleInput,
    run: runs.Run,
    data: PunctureData,
    histories: Mapping[str, runs.History],
    horizons: Mapping[int, Horizon],
) -> dict[str, Any]:
    """Analyse the histories and the last horizons, write all files, and return results.json."""
    tables = {name: history.rows() for name, history in histories.items()}
    t = tables["track"][:, 0]
    track = tables["track"][:, 1:].reshape(-1, len(data.punctures), 3)
    separation = np.linalg.norm(np.ptp(track, axis=1), axis=1)
    common_times = tables["horizons"][tables["horizons"][:, 1] == COMMON, 0]
    found = _analyse_waves(settings, t, tables["psi4"], data.adm_mass, separation[0])
    remnant = horizons.get(COMMON if len(data.punctures) > 1 else 1)

    def write() -> None:
        arrays = {
            "time": t,
            "track": track,
            "radii": found.radii,
            "modes": found.modes,
            "psi4": found.psi4,
            "strain": found.strain,
        }
        for name in ("adm", "constraints", "horizons"):
            record = [(column, float) for column in histories[name].columns]
            arrays[name] = tables[name].view(record)[:, 0]
        _write_hdf5(run.path / "data.h5", arrays)
        write_dat_files(run.path, tables, len(found.radii), settings.waves.l_max, data)
        plots.plot_tracks(run.path / "tracks.svg", t, track, separation)
        plots.plot_constraints(run.path / "constraints.svg", tables["constraints"])
        if found.summaries:
            _plot_best_detector(run.path / "waveform.svg", settings, t, found)

    results = {
        "time": float(t[-1]),
        **data.summary(),
        "positions": track[-1].tolist(),
        "merger_time": _crossing(t, separation, sum(data.puncture_masses)),
        "common_horizon_time": float(common_times[0]) if len(common_times) else None,
        "horizons": [
            {"hole": n, **h._asdict(), "spin": h.dimensionless_spin} for n, h in horizons.items()
        ],
        "remnant": None if remnant is None else _remnant(remnant, found.modes[found.loudest][1]),
        "detectors": found.summaries,
    }
    fw.world.first(write)
    return run.write_results(results)


def _analyse_waves(
    settings: BlackHoleInput, t: np.ndarray, table: np.ndarray, mass: float, separation: float
) -> _Waves:
    """Integrate the rows of psi4.csv, for holes of this total mass and initial separation."""
    radii, l_max = sorted(set(settings.waves.radii)), settings.waves.l_max
    all_modes = modes(2, l_max)
    psi4 = table[:, 2:].copy().view(complex).reshape(len(t), len(radii), len(all_modes))
    peaks = np.abs(psi4).max(axis=(0, 1), initial=0)
    loudest = max((all_modes.index((2, m)) for m in (2, 1, 0)), key=lambda mode: peaks[mode])
    cutoff = settings.waves.cutoff
    if cutoff is None:  # Three quarters of the first waves' frequency, by Kepler's law.
        cutoff = 1.5 * np.sqrt(mass / max(separation, 4 * mass) ** 3)

    strain, summaries = np.zeros_like(psi4), []
    if len(t) > 2:  # Fewer times leave nothing between the tapered ends.
        for n, radius in enumerate(radii):
            news, strain[:, n] = waves.integrals(t, psi4[:, n], l_max, cutoff)
            summaries.append(
                {
                    "radius": radius,
                    **waves.radiated(t, news, strain[:, n], l_max),
                    "mode": list(all_modes[loudest]),
                    "peak_time": float(t[np.abs(psi4[:, n, loudest]).argmax()]),
                    "ringdown": ringdown.fit(t, psi4[:, n, loudest], mass),
                }
            )
    return _Waves(radii, all_modes, psi4, strain, loudest, summaries)


def _remnant(horizon: Horizon, m: int) -> dict[str, Any]:
    """Describe the last hole, with the mode (2, m) at which a Kerr hole like it rings."""
    mass, spin = horizon.mass, horizon.dimensionless_spin
    kerr = {"mode": [2, m], **ringdown.kerr_mode(mass, spin, m)}
    return {"mass": mass, "spin": spin, "kerr": kerr}


def _plot_best_detector(path: Path, settings: BlackHoleInput, t: np.ndarray, found: _Waves) -> None:
    """Plot the loudest mode at the farthest of the detectors that read the finest level."""
    plans = [settings.detector_level(radius) for radius in found.radii]
    _, n = max((plan.number, n) for n, plan in enumerate(plans) if plan is not None)
    ell, m = found.modes[found.loudest]
    title = f"The ({ell}, {m}) mode at r = {found.radii[n]:g}"
    psi4, strain = found.psi4[:, n, found.loudest], found.strain[:, n, found.loudest]
    plots.plot_waveform(path, t, psi4, strain, title)


def _crossing(t: np.ndarray, separation: np.ndarray, limit: float) -> float | None:
    """Return when the separation first fell below the limit, unless it never did or began so."""
    n = int((separation < limit).argmax())
    if n == 0:
        return None
    return float(np.interp(limit, separation[[n, n - 1]], t[[n, n - 1]]))


def _write_hdf5(path: Path, arrays: Mapping[str, Any]) -> None:
    try:
        import h5py
    except ImportError:
        warnings.warn(f"{path} needs h5py; install it, and --resume will write it", stacklevel=1)
        return
    with fw.atomic_write(path) as file, h5py.File(file, "w") as root:
        root.attrs.update({"format": FORMAT, "version": VERSION})
        root.update(arrays)
