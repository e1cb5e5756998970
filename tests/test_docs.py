"""The code in the manual and the example inputs work."""

import re
import runpy
from pathlib import Path

import pytest
from helpers import CONFIGURATIONS

from fieldwright import commands

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_manual_runs_and_prints(page, tmp_path, capsys):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    runpy.run_path(str(tmp_path / "page.py"))
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["sp4_hmc", "su3_flow_scale"])
def test_gauge_examples_on_a_small_lattice(name, tmp_path):
    smaller = ["lattice.shape=4x4x4x4", "run.thermalise=40", "run.trajectories=20"]
    results = commands.run(ROOT / "examples" / f"{name}.toml", tmp_path, overrides=smaller)
    assert 0.55 < results["plaquette"]["mean"] < 0.63


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_meson_example_on_a_small_lattice(tmp_path):
    files = [f"configurations.files=['{CONFIGURATIONS / 'su3_4x4x4x8.nersc'}']"]
    results = commands.run(ROOT / "examples" / "su3_mesons.toml", tmp_path, overrides=files)
    pions = [found for found in results["mesons"] if found["channel"] == "pseudoscalar"]
    assert pions[0]["effective_mass"][3] > pions[1]["effective_mass"][3] > 0


@pytest.mark.validation
@pytest.mark.parametrize("name", ["higgs_factory", "top_pair_jet"])
def test_event_examples(name, tmp_path, toy):
    fewer = ["events=10", "accuracy=0.02"] + [f"beams.pdf={toy}"] * (name == "top_pair_jet")
    results = commands.run(ROOT / "examples" / f"{name}.toml", tmp_path, overrides=fewer)
    assert (tmp_path / "events.lhe").read_text().count("<event>") == 10
    for histogram in results["histograms"]:
        assert 0.9 < sum(histogram["cross_section_pb"]) / results["cross_section_pb"] < 1 + 1e-12
