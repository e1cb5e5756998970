import json

import numpy as np
import pytest

from fieldwright.relativity.punctures import Puncture, solve_punctures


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
