"""Mistakes in an input get one message with the place, before anything is written."""

import pytest

import fieldwright as fw
from fieldwright import commands
from fieldwright.runs import read_input

INPUT = """simulation = "gauge"
[lattice]
group = "SU(2)"
shape = [4, 4, 4, 4]
[gauge]
beta = 2.4
[run]
trajectories = 8
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("beta", "betta", r":6: unknown key `gauge.betta`; did you mean `gauge.beta`"),
        ("[run]", "[rnu]", r":7: unknown key `rnu`; did you mean `run`"),
        ("beta = 2.4", "beta = 2.4\nsteps = 3", "did you mean `hmc.steps`"),
        ("simulation", "simulaton", "`simulation` is missing"),
        ("2.4", '"2.4"', ":6: `gauge.beta` should be a valid number"),
        ("2.4", "nan", "finite"),
        ("2.4", "2,4", "not valid TOML.*line 6"),
        ("= 8", "= 0", "greater than or equal to 1"),
        ("SU(2)", "Sp(3)", ":3: .*unknown group"),
        ("4, 4]", "4]", "four extents"),
        ("4, 4]", "40000, 40000]", "at most"),
        ("4]\n", "5]\n[heatbath]\n", "even extents"),
        ("2.4", "[" * 5000, "nested too deeply"),
        ("2.4", "2.4" + " " * 2**20, "at most 1,048,576 bytes"),
        ("simulation", "format = 2\nsimulation", "`format`"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(tmp_path, old, new, message):
    (tmp_path / "input.toml").write_text(INPUT.replace(old, new))
    with pytest.raises(fw.FieldwrightError, match=f"input.toml.*{message}"):
        commands.run(tmp_path / "input.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "plain").write_text(INPUT)
    (tmp_path / "windows").write_text(INPUT, encoding="utf-8-sig", newline="\r\n")
    assert read_input(tmp_path / "windows") == read_input(tmp_path / "plain")
