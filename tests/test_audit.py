"""The package's kernels with `checked=False` keep their word, in whole runs.

FIELDWRIGHT_CHECK=all makes them report an index out of range, a read beyond an edge or an integer
that wraps. Any test can be run so; these are the ones that always are.
"""

import pytest
from helpers import DATA, json_of

AUDIT = {"FIELDWRIGHT_CHECK": "all", "FIELDWRIGHT_BACKEND": "numpy"}


def test_black_holes_that_move(tmp_path):
    shortened = ["--set", "end_time=1"]
    results = json_of("run", DATA / "small_binary.toml", *shortened, "--out", tmp_path, env=AUDIT)
    assert results["simulation"] == "black_holes"


@pytest.mark.parametrize("phase_space", ["branchings", "rambo"])
def test_events_with_cuts_and_histograms(tmp_path, toy, phase_space):
    (tmp_path / "in.toml").write_text(f"""
        simulation = "events"
        process = "p p > e+ e- j"
        phase_space = "{phase_space}"
        accuracy = 0.2
        events = 5
        beams = {{ energies = [200, 200], pdf = "{toy}" }}
        cuts = {{ ptj = 20, mmll = 50 }}
        histograms = [{{ observable = "pt", particles = ["e-"], range = [20, 40], bins = 2 }}]
    """)
    results = json_of("run", tmp_path / "in.toml", "--out", tmp_path / "out", env=AUDIT)
    assert 0 < sum(results["histograms"][0]["cross_section_pb"]) < results["cross_section_pb"]
