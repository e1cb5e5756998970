"""What a finished run leaves: results.json, data.h5, AMSS-NCKU's files, and plots."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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

FORMAT, VERSION = "fieldwright-black-holes", 1


def write_results(
    settings: BlackHoleInput,
    run: runs.Run,
    data: PunctureData,
    histories: Mapping[str, runs.History],
    horizons: Mapping[int, Horizon],
) -> dict[str, Any]:
    tables = {name: history.rows() for name, history in histories.items()}
    t, track = tables["track"][:, 0], tables["track"][:, 1:].reshape(-1, len(data.punctures), 3)
    separation = np.linalg.norm(np.ptp(track, axis=1), axis=1)
    common = tables["horizons"][tables["horizons"][:, 1] == 0, 0]
    results: dict[str, Any] = {
        "time": float(t[-1]),
        **data.summary(),
        "positions": track[-1].tolist(),
        "merger_time": _crossing(t, separation, sum(data.puncture_masses)),
        "common_horizon_time": float(common[0]) if len(common) else None,
        "horizons": [
            {"hole": n, **h._asdict(), "spin": h.dimensionless_spin} for n, h in horizons.items()
        ],
        "remnant": None,
    }

    radii, l_max = sorted(set(settings.waves.radii)), settings.waves.l_max
    psi4 = (
        tables["psi4"][:, 2:].copy().view(complex).reshape(len(t), len(radii), len(modes(2, l_max)))
    )
    strain, results["detectors"] = np.zeros_like(psi4), []
    # Three quarters of the first waves' frequency, by Kepler's law.
    cutoff = settings.waves.cutoff or 1.5 * np.sqrt(
        data.adm_mass / max(separation[0], 4 * data.adm_mass) ** 3
    )
    loudest = 4 - int(np.abs(psi4[..., 4:1:-1]).max((0, 1), initial=0).argmax())  # Of l = 2.
    if last := horizons.get(0 if len(data.punctures) > 1 else 1):
        mass, spin, m = last.mass, last.dimensionless_spin, loudest - 2
        kerr = {"mode": [2, m], **ringdown.kerr_mode(mass, spin, m)}
        results["remnant"] = {"mass": mass, "spin": spin, "kerr": kerr}
    for n, radius in enumerate(radii if len(t) > 2 else []):
        news, strain[:, n] = waves.integrals(t, psi4[:, n], l_max, cutoff)
        results["detectors"].append(
            {
                "radius": radius,
                **waves.radiated(t, news, strain[:, n], l_max),
                "mode": list(modes(2, l_max)[loudest]),
                "peak_time": float(t[np.abs(psi4[:, n, loudest]).argmax()]),
                "ringdown": ringdown.fit(t, psi4[:, n, loudest], data.adm_mass),
            }
        )

    def write() -> None:
        arrays = {
            "time": t,
            "track": track,
            "radii": radii,
            "modes": modes(2, l_max),
            "psi4": psi4,
            "strain": strain,
        }
        records = {
            name: tables[name].view([(column, float) for column in histories[name].columns])[:, 0]
            for name in ("adm", "constraints", "horizons")
        }
        _write_hdf5(run.path / "data.h5", arrays | records)
        write_dat_files(run.path, tables, len(radii), l_max, data)
        plots.plot_tracks(run.path / "tracks.svg", t, track, separation)
        plots.plot_constraints(run.path / "constraints.svg", tables["constraints"])
        if results["detectors"]:
            # The farthest of the best resolved detectors.
            n = max(
                range(len(radii)),
                key=lambda n: (getattr(settings.detector_level(radii[n]), "number", 0), n),
            )
            title = "The ({}, {}) mode at r = {:g}".format(*modes(2, l_max)[loudest], radii[n])
            plots.plot_waveform(
                run.path / "waveform.svg", t, psi4[:, n, loudest], strain[:, n, loudest], title
            )

    fw.world.first(write)
    return run.write_results(results)


def _crossing(t: np.ndarray, separation: np.ndarray, limit: float) -> float | None:
    """When the separation first fell below the limit."""
    if not (n := int((separation < limit).argmax())):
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
