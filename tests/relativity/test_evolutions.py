"""Whole runs of a binary on a grid that is far too coarse, so that they take seconds."""

import json
import os
import signal
from unittest.mock import patch

import h5py
import numpy as np
import pytest
from helpers import DATA, assert_close, contents

import fieldwright as fw
from fieldwright import commands, runs
from fieldwright.mesh import Mesh
from fieldwright.mesh.level import RefinementLevel
from fieldwright.relativity import solve_punctures
from fieldwright.relativity.initial_data.punctures import puncture_data, series_on_device
from fieldwright.relativity.inputs import BlackHoleInput

pytestmark = pytest.mark.filterwarnings("ignore:detectors from")
INPUT = DATA / "small_binary.toml"


def run(out, *overrides, resume=False):
    return commands.run(INPUT, out, overrides=overrides, resume=resume)


def before_step(monkeypatch, action):
    advance = Mesh.advance

    def changed(spacetime):
        action(spacetime)
        advance(spacetime)

    monkeypatch.setattr(Mesh, "advance", changed)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("whole"))
    return folder


def test_the_boxes_move_and_merge_and_the_files_agree(whole):
    results = json.loads((whole / "results.json").read_text())
    with h5py.File(whole / "data.h5") as file:
        data = {name: table[()] for name, table in file.items()}
    # Not exactly: where two boxes hold a cell equally deep, the first one gives it its value.
    assert_close(data["track"][:, 0], -data["track"][:, 1], 1e-4)
    assert data["track"][-1].tolist() == results["positions"]
    with np.load(whole / "checkpoint.zip") as checkpoint:
        assert checkpoint["level2"].shape[1:] == (1, 24)
    assert_close(np.loadtxt(whole / "bssn_BH.dat")[:, 1:], data["track"].reshape(-1, 6), 1e-7)
    assert_close(np.loadtxt(whole / "bssn_psi4.dat")[:, 1:], -data["psi4"][:, 0].view(float), 1e-7)
    assert {"tracks.svg", "waveform.svg", "constraints.svg"} < {p.name for p in whole.iterdir()}


def test_a_step_records_nothing_anew_and_reads_back_little():
    """On a GPU each read waits for the device. Moving boxes must not cost a new recording."""
    settings = BlackHoleInput.from_dict(runs.read_input(INPUT))
    data = solve_punctures(settings.holes, bare=True, resolution=settings.resolution)
    spacetime = Mesh(settings.system, settings.plans, [h.position for h in data.punctures])
    spacetime.fill(puncture_data, data.punctures, series_on_device(data))
    with patch.object(fw.Field, "to_numpy", autospec=True, side_effect=fw.Field.to_numpy) as read:
        while spacetime.levels[-1].boxes == 2:
            spacetime.advance()
        recording, start = spacetime.recorded_step(), spacetime.corners[-1]
        spacetime.advance()  # The merged box jumps to the middle of the punctures.
    assert read.call_count == spacetime.steps
    assert not np.array_equal(spacetime.corners[-1], start)
    assert spacetime.recorded_step() is recording
    assert np.array_equal(spacetime.corners[-1], spacetime.levels[-1].corners.to_numpy())


def test_a_stage_in_two_kernels_agrees_with_one(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(fw, "choice", lambda name, ways: "split")
    run(tmp_path, "end_time=1.5")
    assert "advect_and_step" in (tmp_path / "profile.json").read_text()
    for name in ("track.csv", "psi4.csv"):
        split, one = (np.loadtxt(f / name, delimiter=",", skiprows=1) for f in (tmp_path, whole))
        assert_close(split, one[: len(split)], 1e-11)


def test_a_run_that_is_stopped_resumes_to_the_same_bits(whole, tmp_path, monkeypatch):
    """Once with two boxes, and once with one."""
    run(tmp_path, "end_time=0.9")
    before_step(monkeypatch, lambda s: s.steps == 10 and os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(runs.Interrupted, match=r"stopped at t = 5\.5"):
        run(tmp_path, resume=True)
    run(tmp_path, resume=True)
    assert contents(tmp_path) == contents(whole)


def test_no_result_depends_on_what_ghosts_and_work_space_held(whole, tmp_path, monkeypatch):
    """All but `state` is NaN before each step, and all ghosts are before they are filled."""

    def poison(spacetime):
        for level in spacetime.levels:
            for field in filter(
                None, (level.evolved, level._halfway, *level._stages, *level._passes)
            ):
                field.assign(np.full(field.array_shape, np.nan))

    def poison_first(method, target):
        original = getattr(RefinementLevel, method)

        def changed(level, *arguments):
            field, layers = target(level, *arguments)
            spoil(field.domain.box([0] * 3, [*level.zones.shape[:2], layers]), field)
            original(level, *arguments)

        monkeypatch.setattr(RefinementLevel, method, changed)

    @fw.kernel
    def spoil(x, field):
        for slot in range(24):
            field[slot, x] = np.nan

    before_step(monkeypatch, poison)
    poison_first("_fill_images", lambda level, field: (field, level.zones.ghosts))
    poison_first("_prolong", lambda level, *_: (level._start, level.zones.shape[2]))
    run(tmp_path)
    assert contents(tmp_path) == contents(whole)


def test_a_nan_is_told_with_its_time_level_and_place(whole, tmp_path, monkeypatch):
    def spoil(spacetime):
        if spacetime.steps == 3:
            level = spacetime.levels[1]
            values = level.state.to_numpy()
            place = level.plan.in_cells([5.5, -4.5, 6.5]) - level.corners.to_numpy()[0]
            values[0, *place.round().astype(int), 9] = np.nan
            level.state.assign(values)

    before_step(monkeypatch, spoil)
    # The NaNs have spread, and the edges of the box cut them off, which moves their middle a cell.
    message = r"at t = 1\.75 on level 1, .* \(4\.5, -3\.5, 5\.5\); the checkpoint holds t = 1$"
    with pytest.raises(fw.FieldwrightError, match=message):
        run(tmp_path, "output.checkpoint_every=1")
    monkeypatch.undo()
    run(tmp_path, resume=True)
    assert contents(tmp_path) == contents(whole)


def tables(folder):
    names = "track", "psi4", "adm"
    return {name: np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1) for name in names}


@pytest.mark.parametrize("symmetry", ["octant", pytest.param("none", marks=pytest.mark.validation)])
def test_a_symmetry_changes_nothing(tmp_path, symmetry):
    holes = ", ".join(f"{{bare_mass = 1, position = [0, {y}, 0]}}" for y in (1, -1))
    head_on = f"punctures=[{holes}]", "grid.moving=0", "end_time=1.5", "output.constraints_every=0"
    run(tmp_path / "half", *head_on)
    run(tmp_path / "other", *head_on, f"grid.symmetry={symmetry}")
    for name, table in tables(tmp_path / "half").items():
        assert_close(tables(tmp_path / "other")[name][:, 2:], table[:, 2:], 1e-10)


def test_a_gpu_gives_what_the_cpu_does(compiled, whole, tmp_path):
    if compiled.name == "cpu":
        pytest.skip("it is the reference")
    run(tmp_path)
    for name, table in tables(whole).items():
        assert_close(tables(tmp_path)[name][:, 2:], table[:, 2:], 1e-9)


def test_a_common_horizon_is_timed_to_a_step_however_seldom_horizons_are_measured(tmp_path):
    apart = "punctures.0.position.1=1.1", "punctures.1.position.1=-1.1"
    formed = run(tmp_path / "all", *apart, "output.horizons_every=0.01")["common_horizon_time"]
    assert 0 < formed < 5
    seldom = *apart, "output.horizons_every=6"
    run(tmp_path / "few", *seldom, "end_time=5")
    assert run(tmp_path / "few", *seldom, resume=True)["common_horizon_time"] == formed
    rows = (tmp_path / "few" / "horizons.csv").read_text().splitlines()[1:]
    assert {float(row.split(",")[0]) for row in rows} <= {0, 6}
