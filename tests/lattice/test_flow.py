"""The Wilson flow as a statement, in a loop, and with long steps."""

import numpy as np
import pytest
from helpers import CONFIGURATIONS, assert_close, command

from fieldwright.lattice import plaquette, read_configuration, wilson_flow

FILE = CONFIGURATIONS / "su2_4x4x4x8.nersc"


def test_a_statement_flows_as_a_loop_does():
    U, V = read_configuration(FILE), read_configuration(FILE)
    start = plaquette(U)
    wilson_flow(U, 0.1)
    points = list(wilson_flow(V, 0.1, stepwise=True))
    assert points[0].plaquette == start < points[-1].plaquette
    assert_close(U.to_numpy(), V.to_numpy(), 0)


@pytest.mark.parametrize("stepwise", [False, True])
def test_in_a_loop_the_links_are_at_the_time_of_each_point(stepwise):
    U, V = read_configuration(FILE), read_configuration(FILE)
    for point in wilson_flow(U, 0.2, stepwise=stepwise):
        assert point.plaquette == plaquette(U)
        if point.time > 0.07:
            break
    wilson_flow(V, 0.08)
    assert_close(U.to_numpy(), V.to_numpy(), 1e-14)


@pytest.mark.parametrize("step", [0.125, 0.25, 1.0, 50.0])
def test_a_long_step_only_spaces_the_points(step):
    fine = np.array(list(wilson_flow(read_configuration(FILE), 1.0, 0.0125, stepwise=True)))
    coarse = np.array(list(wilson_flow(read_configuration(FILE), 1.0, step, stepwise=True)))
    assert_close(coarse, fine[:: round(80 * min(step, 1))], 1e-4)


def test_a_flow_step_needs_a_flow():
    done = command("lattice", "measure", FILE, "--flow-step", 0.01)
    assert done.returncode == 2
    assert "needs" in done.stderr
