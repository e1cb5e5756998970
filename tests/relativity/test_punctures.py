import json

import numpy as np
import pytest

from fieldwright.relativity import Puncture, quasi_circular, solve_punctures


@pytest.mark.parametrize("name", ["qc0", "gw150914"])
def test_the_solutions_of_amss_ncku(amss, name):
    data = json.loads((amss / f"twopuncture_{name}.json").read_text())
    given, best = data["input"], data["solutions"][0]
    masses = data.get("target_puncture_adm_mass", given["bare_mass"])
    places = [(0, given["b"], 0), (0, -given["b"], 0)]
    holes = list(map(Puncture, masses, places, given["momentum"], given["spin"]))
    found = solve_punctures(holes, bare=name == "qc0")
    u = found.u(data["points"]) - best["u"]
    errors = {
        "puncture_adm_mass": [
            *np.subtract(found.puncture_masses, best["puncture_adm_mass"]),
            *np.subtract(found.bare_masses, best["bare_mass"]),
        ],
        "total_adm_mass": found.adm_mass - best["total_adm_mass"],
        "u_at_punctures": u[:2],
        "u_elsewhere": u[2:],
    }
    for key, stated in data["difference_between_first_two_solutions"].items():
        error, allowed = np.abs(errors[key]).max(), max(3 * stated, 1e-7)
        print(f"{key}: {error:.2g} of {allowed:.2g}")
        assert error < allowed


def test_data_turn_with_the_holes():
    holes = [
        Puncture(0.6, (0, 1, 0), (0.2, 0, 0.05), (0.1, 0, 0.1)),
        Puncture(0.4, (0.5, -2, 1), (-0.2, 0.1, 0), (0, 0.05, 0)),
    ]
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    turn *= np.linalg.det(turn)
    turned = [Puncture(m, *(turn @ v for v in vectors)) for m, *vectors in holes]
    a, b = (solve_punctures(own, resolution=(24, 24, 16)) for own in (holes, turned))
    points = np.random.default_rng(2).normal(size=(5, 3))
    assert a.puncture_masses == pytest.approx([0.6, 0.4], rel=1e-9)
    assert b.adm_mass == pytest.approx(a.adm_mass, rel=1e-8)
    assert b.u(points @ turn.T) == pytest.approx(a.u(points), rel=1e-5)


def test_quasi_circular_momenta():
    """Far apart they are Kepler's, and for GW150914 those of the Einstein Toolkit's gallery."""
    assert quasi_circular(1e6, 3)[1].momentum[0] == pytest.approx(3 / 16 * 1e-3, rel=1e-5)
    heavy, light = quasi_circular(10, 36 / 29, [(0, 0, 0.31), (0, 0, -0.46)])
    assert light.momentum == pytest.approx([0.0953015, 0.0008454, 0], abs=2e-4)
    assert np.add(heavy.momentum, light.momentum).tolist() == [0, 0, 0]
    assert heavy.mass * heavy.position[1] == pytest.approx(-light.mass * light.position[1])
