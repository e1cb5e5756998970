"""The tables of a run in the layouts of AMSS-NCKU, for the scripts that read those."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import fieldwright as fw
from fieldwright.relativity.diagnostics.harmonics import modes
from fieldwright.relativity.initial_data.punctures import PunctureData


def _write(path: Path, columns: Sequence[str], rows: np.ndarray) -> None:
    header = f"# File created by Fieldwright {fw.__version__}\n#\n# time {' '.join(columns)}"
    with fw.atomic_write(path) as file:
        np.savetxt(file, rows, "%-15.8g", header=header, comments="")


def _farthest_first(table: np.ndarray) -> np.ndarray:
    """Sort the rows of each time by falling radius, and drop the column of the radius."""
    time, radius = table[:, 0], table[:, 1]
    return np.delete(table[np.lexsort((-radius, time))], 1, axis=1)


def write_dat_files(
    folder: Path, tables: Mapping[str, np.ndarray], detectors: int, l_max: int, data: PunctureData
) -> None:
    """Write bssn_*.dat and puncture_parameters_new.txt, from the rows of the histories."""
    _write(folder / "bssn_BH.dat", [], tables["track"])
    # It has no row for t = 0, and no columns for the level or for the norms outside the holes.
    norms = tables["constraints"][tables["constraints"][:, 0] > 0]
    norms = np.delete(norms, [1, -2, -1], axis=1)
    _write(folder / "bssn_constraint.dat", "Ham Px Py Pz Gx Gy Gz".split(), norms)
    if detectors:
        names = [f"{part}{ell:02d}m{m:03d}" for ell, m in modes(2, l_max) for part in "RI"]
        psi4 = _farthest_first(tables["psi4"])
        psi4[:, 1:] *= -1  # Its Psi4 has the other sign.
        _write(folder / "bssn_psi4.dat", names, psi4)
        names = [f"ADM{name}" for name in "mass Px Py Pz Sx Sy Sz".split()]
        _write(folder / "bssn_ADMQs.dat", names, _farthest_first(tables["adm"]))
    rows: list[Sequence[float]] = []
    for hole, mass in zip(data.punctures, data.puncture_masses, strict=True):
        rows += [(hole.mass, mass, data.adm_mass), hole.position, hole.momentum, hole.spin]
    with fw.atomic_write(folder / "puncture_parameters_new.txt") as file:
        np.savetxt(file, rows, "%18.10g", delimiter="")
