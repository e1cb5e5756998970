"""What earlier releases stored still opens."""

import json
import shutil

import h5py
import numpy as np
import pytest
from helpers import CONFIGURATIONS, DATA, assert_close

from fieldwright import commands
from fieldwright.profiling.profile import profile_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("sample", ["gauge_1", "dynamical_1"])
def test_a_gauge_run_of_version_1_resumes_as_if_unbroken(sample, tmp_path):
    old = shutil.copytree(DATA / "formats" / sample, tmp_path / "old")
    stored = json.loads((old / "results.json").read_text())
    assert "gauge_kick" in profile_table(json.loads((old / "profile.json").read_text()))
    again = commands.run(old / "input.toml", old, resume=True)
    assert again.keys() >= stored.keys()
    assert again["plaquette"] == pytest.approx(stored["plaquette"])

    longer = ["run.trajectories=6"]
    commands.run(old / "input.toml", old, overrides=longer, resume=True)
    commands.run(old / "input.toml", tmp_path / "new", overrides=longer)
    for name in (table.name for table in old.glob("*.csv")):
        tables = (np.loadtxt(f / name, delimiter=",", skiprows=1) for f in (old, tmp_path / "new"))
        assert_close(*tables, 1e-10)


def test_a_meson_run_of_version_1_resumes_where_its_files_have_moved(tmp_path):
    old = shutil.copytree(DATA / "formats" / "mesons_1", tmp_path / "old")
    stored = json.loads((old / "results.json").read_text())
    assert commands.run(old / "input.toml", old, resume=True) == stored

    files = [str(CONFIGURATIONS / f"su3_4x4x4x8{end}") for end in (".nersc", ".ildg")]
    more = [f"configurations.files={files}"]
    commands.run(old / "input.toml", old, overrides=more, resume=True)
    table = np.loadtxt(old / "correlators.csv", delimiter=",", skiprows=1)
    assert_close(table[8:, 1:], table[:8, 1:], 1e-10)  # Both files hold the same links.


def test_a_run_of_events_of_version_1_resumes(tmp_path):
    """It was stopped after its integration and its first 16 events."""
    old = shutil.copytree(DATA / "formats" / "events_1", tmp_path / "old")
    begun = (old / "events.lhe.unfinished").read_text()
    results = commands.run(old / "input.toml", old, resume=True)
    text = (old / "events.lhe").read_text()
    assert text.startswith(begun)
    assert (begun.count("<event>"), text.count("<event>")) == (16, 20)
    assert f"{results['cross_section_pb']:.10e} {results['error_pb']:.10e}" in begun
    assert sum(results["histograms"][0]["cross_section_pb"]) == pytest.approx(
        results["cross_section_pb"]
    )


def test_a_run_of_black_holes_of_version_1_resumes_as_if_unbroken(tmp_path):
    old = shutil.copytree(DATA / "formats" / "black_holes_1", tmp_path / "old")
    with h5py.File(old / "data.h5") as file:
        stored = {name: (table.dtype, table.shape[1:]) for name, table in file.items()}
    commands.run(old / "input.toml", old, overrides=["end_time=1.5"], resume=True)
    commands.run(old / "input.toml", tmp_path / "new", overrides=["timing=true", "end_time=1.5"])
    for name in (table.name for table in old.glob("*.csv")):
        tables = (np.loadtxt(f / name, delimiter=",", skiprows=1) for f in (old, tmp_path / "new"))
        assert_close(*tables, 1e-10)
    with h5py.File(old / "data.h5") as file:
        assert stored == {name: (file[name].dtype, file[name].shape[1:]) for name in stored}


@pytest.mark.filterwarnings("ignore:detectors from")
def test_a_hole_with_matter_of_version_2_has_the_same_horizon(uncompiled, tmp_path):
    """Its mass counts its charge, so it is found anew from the metric and from Maxwell's field."""
    old = shutil.copytree(DATA / "formats" / "black_holes_2", tmp_path / "old")
    (before,) = json.loads((old / "results.json").read_text())["horizons"]
    (after,) = commands.run(old / "input.toml", old, resume=True)["horizons"]
    assert after["mass"] == pytest.approx(before["mass"], rel=1e-8)
    assert after["mass"] > 1.05 * after["irreducible_mass"]


def moved_project(folder, sample):
    """The samples of version 2 were made in a project with the folders of tests/data."""
    (folder / "configurations").symlink_to(CONFIGURATIONS)
    return shutil.copytree(DATA / "formats" / sample, folder / "formats" / sample)


def test_a_gauge_run_of_version_2_resumes_as_if_unbroken(tmp_path):
    old, longer = moved_project(tmp_path, "gauge_2"), ["run.trajectories=6"]
    commands.run(old / "input.toml", tmp_path / "new", overrides=longer)
    commands.run(old / "input.toml", old, overrides=longer, resume=True)
    files = (folder / "history.csv" for folder in (old, tmp_path / "new"))
    assert_close(*(np.loadtxt(file, delimiter=",", skiprows=1) for file in files), 1e-10)


def test_an_open_run_that_changed_its_integrator_remembers_both(uncompiled, tmp_path):
    old = shutil.copytree(DATA / "formats" / "gauge_open_2", tmp_path / "old")
    results = commands.run(old / "input.toml", old, overrides=["run.trajectories=3"], resume=True)
    rows = [(row["last_trajectory"], row["levels"][0]["steps"]) for row in results["integrators"]]
    assert rows == [(1, 6), (3, 8)]
    kept = commands.measure_file(old / "configurations/000002.nersc")["plaquette"]
    assert_close(kept, np.loadtxt(old / "history.csv", delimiter=",", skiprows=1)[1, 1])


def test_a_meson_run_of_version_2_resumes(tmp_path):
    old = moved_project(tmp_path, "mesons_2")
    stored = json.loads((old / "results.json").read_text())
    assert commands.run(old / "input.toml", old, resume=True) == stored


def test_a_run_of_events_of_version_2_resumes_with_its_copy_of_the_card(uncompiled, tmp_path):
    old = moved_project(tmp_path, "events_2")
    begun = (old / "events.lhe.unfinished").read_text()
    commands.run(old / "input.toml", old, resume=True)
    text = (old / "events.lhe").read_text()
    assert text.startswith(begun)
    assert (begun.count("<event>"), text.count("<event>")) == (16, 20)
