"""Evolutions against AMSS-NCKU and against what a black hole conserves. They take minutes."""

from pathlib import Path

import numpy as np
import pytest

from fieldwright import commands

pytestmark = [pytest.mark.validation, pytest.mark.filterwarnings("ignore:detectors from")]
EXAMPLES = Path(__file__).parents[2] / "examples"


def within(name, found, allowed):
    print(f"{name}: {found:.3g} of {allowed:.3g}")
    assert abs(found) < allowed


def only_on_a_gpu(backend):
    if backend.name == "cpu":
        pytest.skip("a CPU would take hours")


@pytest.mark.parametrize(("name", "end"), [("qc0", 15), ("gw150914_production", 90)])
def test_the_tracks_of_amss_ncku(compiled, amss, tmp_path, name, end):
    if name != "qc0":
        only_on_a_gpu(compiled)
    commands.run(amss / f"{name}_input.par", tmp_path, overrides=[f"end_time={end}"])
    ours, theirs = np.loadtxt(tmp_path / "bssn_BH.dat"), np.loadtxt(amss / f"{name}_track.dat")
    theirs = theirs[theirs[:, 0] <= end]
    found = np.column_stack([np.interp(theirs[:, 0], ours[:, 0], own) for own in ours.T])
    distances = np.linalg.norm((found - theirs)[:, 1:].reshape(-1, 3), axis=1)
    within("track", distances.max(), 0.01 * np.linalg.norm(ours[0, 1:4] - ours[0, 4:]))


def test_a_spinning_hole_keeps_its_mass_and_spin(compiled, tmp_path):
    commands.run(EXAMPLES / "single_hole.toml", tmp_path)
    table = np.genfromtxt(tmp_path / "horizons.csv", delimiter=",", names=True)
    assert (len(table), table["time"][-1] >= 100) == (21, True)
    for name, values in ("mass", table["mass"]), ("spin", table["sz"] / table["mass"] ** 2):
        within(name, np.abs(values / values[0] - 1).max(), 0.005)


def test_a_head_on_collision_radiates_what_its_remnant_lacks(compiled, tmp_path):
    results = commands.run(EXAMPLES / "head_on.toml", tmp_path)
    remnant, detector = results["remnant"], results["detectors"][0]
    missing = results["adm_mass"] - remnant["mass"]
    within("energy", detector["radiated_energy"] / missing - 1, 0.1)
    within("ringdown", detector["ringdown"]["frequency"] / remnant["kerr"]["frequency"] - 1, 0.03)


def test_the_remnant_of_gw150914(compiled, tmp_path):
    """The Einstein Toolkit's gallery has a mass of 0.9527 and a spin of 0.6877."""
    only_on_a_gpu(compiled)
    results = commands.run(EXAMPLES / "gw150914.toml", tmp_path)
    remnant, fitted = results["remnant"], results["detectors"][-1]["ringdown"]
    within("mass", remnant["mass"] - 0.953, 0.005)
    within("spin", remnant["spin"] - 0.688, 0.01)
    within("ringdown", fitted["frequency"] / remnant["kerr"]["frequency"] - 1, 0.03)
