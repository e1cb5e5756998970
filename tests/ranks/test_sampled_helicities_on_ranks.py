"""Sampled helicities do not depend on how the trials are dealt to ranks."""

import json

import pytest
from helpers import COMMAND, assert_close, json_of
from test_ranks import job

from fieldwright.amplitudes import EventFile

INPUT = """
simulation = "events"
process = "g g > t t~"
helicities = "sampled"
events = 40
accuracy = 0.02
beams.energies = [300, 300]
"""


@pytest.mark.validation
def test_two_ranks_give_the_events_of_one(tmp_path):
    (path := tmp_path / "input.toml").write_text(INPUT)
    expected = json_of("run", path, "--out", tmp_path / "one")
    done = job(2, *COMMAND, "run", path, "--out", tmp_path / "two", "--json")
    assert done.returncode == 0, done.stderr
    assert_close(json.loads(done.stdout)["cross_section_pb"], expected["cross_section_pb"], 1e-10)
    files = (EventFile(tmp_path / name / "events.lhe") for name in ("one", "two"))
    for one, two in zip(*files, strict=True):
        assert (one.helicities == two.helicities).all()
        assert (one.colours == two.colours).all()
