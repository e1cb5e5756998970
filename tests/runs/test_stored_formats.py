"""What earlier releases stored still opens."""

import json
import shutil

import numpy as np
import pytest
from helpers import DATA, assert_close

from fieldwright import commands
from fieldwright.profiling.table import profile_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_gauge_run_of_version_1_resumes_as_if_unbroken(tmp_path):
    old = shutil.copytree(DATA / "formats" / "gauge_1", tmp_path / "old")
    stored = json.loads((old / "results.json").read_text())
    assert "gauge_kick" in profile_table(json.loads((old / "profile.json").read_text()))
    again = commands.run(old / "input.toml", old, resume=True)
    assert again.keys() >= stored.keys()
    assert again["plaquette"] == pytest.approx(stored["plaquette"])

    longer = ["run.trajectories=6"]
    commands.run(old / "input.toml", old, overrides=longer, resume=True)
    commands.run(old / "input.toml", tmp_path / "new", overrides=longer)
    for name in ("history.csv", "flow.csv"):
        tables = (np.loadtxt(f / name, delimiter=",", skiprows=1) for f in (old, tmp_path / "new"))
        assert_close(*tables, 1e-10)
