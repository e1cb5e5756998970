"""The package as a user gets it: from a wheel or a git URL, in a new environment, elsewhere."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.validation
ROOT = Path(__file__).parents[1]
PYTHONS = os.environ.get("FIELDWRIGHT_TEST_PYTHONS", sys.executable).split()
#: The smallest example of each application, and the keys that shorten it.
EXAMPLES = {
    "sp4_hmc.toml": ["run.thermalise=20", "run.trajectories=20"],
    "higgs_factory.toml": ["accuracy=0.01", "events=1000"],
    "single_hole.toml": ["end_time=1"],
}


def output_of(*line, cwd):
    own = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(line, cwd=cwd, env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    commit = output_of("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    return {"wheel": next(folder.glob("*.whl")), "git": f"git+{ROOT.as_uri()}@{commit}"}


@pytest.fixture(scope="module", params=PYTHONS)
def environment(request, tmp_path_factory):
    """One for both sources, since binaries are kept by the place of the package's files."""
    folder = tmp_path_factory.mktemp("environment")
    output_of(request.param, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_each_application_runs(environment, sources, source, tmp_path):
    def command(*words):
        return json.loads(output_of(environment / "fieldwright", *words, "--json", cwd=tmp_path))

    output_of(environment / "pip", "uninstall", "--yes", "fieldwright", cwd=tmp_path)
    output_of(environment / "pip", "install", "--no-compile", sources[source], cwd=tmp_path)
    command("examples", *EXAMPLES)
    gauge, events, hole = (
        command("run", name, "--out", Path(name).stem, *(f"--set={key}" for key in changes))
        for name, changes in EXAMPLES.items()
    )
    profile = json.loads((tmp_path / "sp4_hmc/profile.json").read_text())
    assert Path(profile["kernels"][0]["file"]).is_relative_to(environment.parent)
    mass, spin = (hole["horizons"][0][key] for key in ("mass", "sz"))
    print(source, profile["versions"], gauge["plaquette"], events["cross_section_pb"], mass)
    assert gauge["plaquette"]["mean"] == pytest.approx(0.61, abs=0.02)
    assert events["cross_section_pb"] == pytest.approx(0.02205, rel=0.04)
    assert (tmp_path / "higgs_factory/events.lhe").read_text().count("<event>") == 1000
    assert (mass, spin) == pytest.approx((1, 0.6), abs=0.01)
