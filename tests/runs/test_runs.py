"""Whole runs: their outputs, and stopping and resuming them."""

import json
import os
import resource
import signal
import subprocess
import time
import tomllib

import numpy as np
import pytest
from helpers import COMMAND, CONFIGURATIONS, command, contents, error_of, json_of

import fieldwright as fw
from fieldwright import commands

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INPUT = """
simulation = "gauge"
[lattice]
group = "SU(2)"
shape = [4, 4, 4, 8]
[gauge]
beta = 2.4
[run]
thermalise = 2
trajectories = 8
checkpoint_every = 5
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "input.toml").write_text(INPUT)
    return tmp_path / "input.toml"


def started(rows, source, out, *options):
    """A run in another process that has done at least `rows` trajectories."""
    process = subprocess.Popen([*COMMAND, "run", source, "--out", out, *options])
    history = out / "history.csv"
    while not history.exists() or history.read_text().count("\n") <= rows:
        assert process.poll() is None
        time.sleep(0.002)
    return process


def test_the_short_form_and_its_folder(compiled, tmp_path):
    options = f"--group Sp(4) --shape 4x4x4x8 --beta 7.2 --trajectories 6 --backend {compiled.name}"
    start = CONFIGURATIONS / "sp4_4x4x4x8.nersc"
    results = json_of("lattice", "hmc", *options.split(), "--start", start, "--out", tmp_path)
    assert results == json.loads((tmp_path / "results.json").read_text())
    history = np.genfromtxt(tmp_path / "history.csv", delimiter=",", names=True)
    assert results["plaquette"]["mean"] == pytest.approx(history["plaquette"].mean())
    assert results["exp_minus_dh"]["mean"] == pytest.approx(np.exp(-history["dh"]).mean())
    assert results["acceptance"] == history["accepted"].mean() > 0
    last = json_of("lattice", "measure", tmp_path / "configurations" / "000006.nersc")
    assert (last["group"], last["shape"]) == ("Sp(4)", [4, 4, 4, 8])
    assert last["plaquette"] == pytest.approx(history["plaquette"][-1], abs=1e-14)
    calls = {
        k["name"]: k["calls"]
        for k in json.loads((tmp_path / "profile.json").read_text())["kernels"]
    }
    assert (calls["gauge_kick"], calls["link_update"]) == (6 * 21, 6 * 20)
    assert "<svg" in (tmp_path / "history.svg").read_text()
    assert "fieldwright" in tomllib.loads((tmp_path / "input.toml").read_text())["versions"]


def test_ten_trajectories_equal_five_a_kill_and_five_on_other_threads(compiled, source, tmp_path):
    settings = ["--set", "hmc.steps=300", "--backend", compiled.name]
    json_of("run", source, "--out", tmp_path / "whole", "--threads", 1, *settings)
    process = started(6, source, tmp_path / "killed", "--threads", "1", *settings)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert not (tmp_path / "killed" / "results.json").exists()
    json_of("run", source, "--out", tmp_path / "killed", "--resume", "--threads", 2, *settings)
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    "settings",
    [
        ["heatbath.overrelaxation=1", "run.observables=['polyakov', 'rectangle']"],
        ["flow.time=0.1", "flow.every=2"],
        ["gauge.action=symanzik", "gauge.rectangle_level=0", "hmc.inner=[{steps=2}]"],
    ],
)
def test_a_finished_run_can_be_extended(source, tmp_path, settings):
    commands.run(source, tmp_path / "whole", overrides=settings)
    commands.run(source, tmp_path / "parts", overrides=[*settings, "run.trajectories=3"])
    commands.run(source, tmp_path / "parts", overrides=settings, resume=True)
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")
    commands.run(tmp_path / "whole" / "input.toml", tmp_path / "again")
    assert contents(tmp_path / "again") == contents(tmp_path / "whole")


def test_ctrl_c_leaves_a_checkpoint_and_a_running_folder_is_locked(source, tmp_path):
    out, endless = tmp_path / "out", ["run.trajectories=1000000", "run.checkpoint_every=0"]
    process = started(1, source, out, *(f"--set={setting}" for setting in endless))
    try:
        with pytest.raises(fw.FieldwrightError, match="another process"):
            commands.run(source, out, resume=True)
    finally:
        process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    before = (out / "history.csv").read_text()
    commands.run(source, out, overrides=[f"run.trajectories={before.count(chr(10))}"], resume=True)
    assert (out / "history.csv").read_text().startswith(before)


def test_a_full_disk_keeps_the_last_checkpoint(source, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    out = tmp_path / "out"
    commands.run(source, tmp_path / "whole")
    commands.run(source, out, overrides=["run.trajectories=1"])
    before = (out / "checkpoint.zip").read_bytes()
    message = error_of("run", source, "--out", out, "--resume", preexec_fn=limit_files)
    assert "checkpoint.zip" in message
    assert "previous version is intact" in message
    assert (out / "checkpoint.zip").read_bytes() == before
    assert not list(out.glob(".*"))
    commands.run(source, out, resume=True)
    assert contents(out) == contents(tmp_path / "whole")


def test_an_earlier_run_is_never_overwritten(source, tmp_path):
    out = tmp_path / "out"
    commands.run(source, out)
    before = contents(out)
    for overrides, resume, message in [
        ([], False, "not empty"),
        (["gauge.beta=2.5"], True, "`gauge.beta` was 2.4 and is now 2.5"),
        (["run.trajectories=3"], True, "8 measured trajectories already"),
    ]:
        with pytest.raises(fw.FieldwrightError, match=message):
            commands.run(source, out, overrides=overrides, resume=resume)
        assert contents(out) == before


@pytest.mark.parametrize("truncate", [False, True])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(source, tmp_path, truncate):
    def damage(name):
        with (out / name).open("r+b") as file:
            file.seek(70_000)
            flipped = file.read(1)[0] ^ 1
            file.seek(-1, os.SEEK_CUR)
            file.truncate() if truncate else file.write(bytes([flipped]))

    commands.run(source, out := tmp_path / "out")
    before = contents(out)
    for _ in range(2):  # The damaged one must not take the place of the sound one.
        damage("checkpoint.zip")
        commands.run(source, out, resume=True)
        assert contents(out) == before
    damage("checkpoint.zip")
    damage("checkpoint.previous.zip")
    with pytest.raises(fw.FieldwrightError, match=r"checkpoint\.zip is damaged"):
        commands.run(source, out, resume=True)


def test_a_run_ends_with_its_profile(source, tmp_path):
    done = command("run", source, "--out", tmp_path / "out")
    assert "trajectory 10/10" in done.stderr
    for word in ("plaquette", "molecular dynamics", "gauge_kick", "GFlop/s", "Roofline"):
        assert word in done.stdout
