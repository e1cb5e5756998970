"""AMSS_NCKU_Input.py, which is read as data."""

import tomllib

import numpy as np
import pytest
from helpers import DATA, command

import fieldwright as fw
from fieldwright.commands.simulations import read_simulation
from fieldwright.relativity import quasi_circular
from fieldwright.relativity.inputs import BlackHoleInput

SAMPLE = DATA / "small_AMSS_NCKU_Input.py"


def read(folder, *lines):
    """The sample, with lines that come after its own."""
    path = folder / "AMSS_NCKU_Input.py"
    path.write_text("\n".join([*SAMPLE.read_text().splitlines(), *lines]))
    return read_simulation(path, ())[1]


def test_it_means_what_the_drivers_input_par_does(amss, tmp_path):
    ours, theirs = read(tmp_path), read_simulation(amss / "reduced_input.par", ())[1]
    assert (ours.timing, ours.end_time, ours.waves) == (True, theirs.end_time, theirs.waves)
    assert (theirs.timing, theirs.plans, theirs.evolution) == (True, ours.plans, ours.evolution)
    assert np.allclose(*([hole[1:4] for hole in own.holes] for own in (ours, theirs)))


def test_its_import_is_the_same_input(tmp_path):
    assert command("relativity", "import", SAMPLE, tmp_path / "in.toml").returncode == 0
    imported = BlackHoleInput.from_dict(tomllib.loads((tmp_path / "in.toml").read_text()))
    assert imported.model_dump() == read(tmp_path).model_dump()


def test_its_choices(tmp_path):
    z4c = read(tmp_path, 'Equation_Class = "Z4C"', "grid_level = 3", "moving_grid_level = 0")
    assert (z4c.evolution.formulation, len(z4c.plans)) == ("z4c", 3)
    finer = "static_grid_number = 96", "moving_grid_number = 48", "grid_level = 9"
    finer += "moving_grid_level = 4", "static_grid_level = 5"
    sixth = read(tmp_path, *finer, 'Finite_Diffenence_Method = "6th-order"')
    assert (sixth.plans[0].order, sixth.timing, sixth.grid.radii[5]) == (6, False, [2.5] * 3)
    charged = read(tmp_path, 'Equation_Class = "BSSN-EM"', "parameter_BH[0, 1] = 0.5")
    assert [hole.charge for hole in charged.punctures] == pytest.approx([18 / 65, 0])
    scalar = read(tmp_path, 'Equation_Class = "BSSN-EScalar"').scalar
    assert (scalar.mass, scalar.amplitude, scalar.width) == pytest.approx((1 / 3, 4.5e-5, 3))
    tilted = read(tmp_path, 'Symmetry = "no-symmetry"').holes[0]
    assert np.divide(tilted.spin, tilted.mass**2) == pytest.approx([0.1, 0, 0.3])
    automatic = read(tmp_path, 'puncture_data_set = "Automatically-BBH"', "Distance = 9").holes
    expected = quasi_circular(9, 36 / 29, [(0, 0, 0.31), (0, 0, -0.46)])
    assert np.allclose(*([hole[1:4] for hole in own] for own in (automatic, expected)))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import os", "never run"),
        ("print(grid_level)", "never run"),
        ("for i in range(2): grid_level = i", "never run"),
        ("x = open('made', 'w')", "cannot be read"),
        ("x = numpy.load('a.npy')", "cannot be read"),
        ("x = numpy.zeros((10**5, 10**5))", "at most|1 to 1000"),
        ("x = 9**9**9", "overflow"),
        ("x = 1 / 0", "divide by zero"),
        ("x = " + "-" * 5000 + "1", "plain assignments|recursion"),
        ("largest_box_xyz_max = [160] * 3", "put it in numpy.array"),
        ("Dissipation = 0,15", "should be a number"),
        ("Dissipation = ", "invalid syntax"),
        ("position_BH[2] = [0, 0, 0]", "out of bounds"),
        ("position_BH[0, 0] = 1", "should lie on the y axis"),
        ("Courant_factor = 0.2", "did you mean `Courant_Factor`"),
        ("gauge_choice = 2", "`gauge_choice = 2` should be 0"),
        ('basic_grid_set = "Shell-Patch"', "only boxes without shells"),
        ('Finite_Diffenence_Method = "2nd-order"', "should be '4th-order' or"),
        ('Initial_Data_Method = "Lousto-Analytical"', "does not solve the constraints"),
        ("parameter_BH[0, 1] = 0.5", "has charges"),
        ("moving_grid_level = 2", "from 1 to 1"),
    ],
    ids=lambda text: text[:30],
)
def test_a_line_is_refused(tmp_path, line, message):
    with pytest.raises(fw.FieldwrightError, match=message) as refusal:
        read(tmp_path, line)
    number = len(SAMPLE.read_text().splitlines()) + 1
    assert f"Input.py:{number}: " in str(refusal.value) or len(line) > 1000
