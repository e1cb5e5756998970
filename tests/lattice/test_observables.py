"""Gauge observables and the flow, against the peers' values."""

import numpy as np
import pytest
from helpers import LATTICE_REFERENCE, reference_file

import fieldwright as fw
from fieldwright.lattice import (
    GaugeField,
    energy_and_charge,
    flow_scales,
    measure,
    read_configuration,
    wilson_flow,
)

OUR_NAMES = {"E_clover": "energy_density", "Q_clover": "topological_charge"}


@pytest.mark.parametrize(
    "name", [name for name in LATTICE_REFERENCE["files"] if "_open." not in name]
)
def test_values_of_the_peers(compiled, name):
    reference, U = LATTICE_REFERENCE["files"][name], read_configuration(reference_file(name))
    assert (U.group.name, list(U.lattice.shape)) == (reference["group"], reference["dims_xyzt"])
    time, tolerance = 0.0, 1e-9 if "f32" in name else 1e-10
    for values in sorted(reference["gauge"], key=lambda values: values["flow_time"]):
        *_, last = wilson_flow(U, values["flow_time"] - time, step=0.02, stepwise=True)
        time, ours = values["flow_time"], measure(U)
        assert last.energy_density == ours["energy_density"]
        energy, charge = energy_and_charge(U, traceless=True)
        ours |= {"E_clover_traceless": energy, "Q_clover_traceless_txyz": -charge}
        for key in values.keys() - {"program", "flow_time"}:
            assert abs(ours[OUR_NAMES.get(key, key)] - values[key]) < tolerance, (key, time)


def test_unit_links():
    found = measure(GaugeField(fw.Lattice((2, 3, 4, 5)), "SU(3)"))
    for key in ("plaquette", "rectangle", "link_trace", "polyakov_re"):
        assert found[key] == pytest.approx(1, abs=1e-15)
    assert found["energy_density"] == found["topological_charge"] == 0


def test_scales_of_a_known_curve():
    """t^2 E = c t^2 has t0 = sqrt(0.3 / c) and w0^4 = 0.15 / c."""
    times, c = np.linspace(0, 2, 401), np.random.default_rng(0).normal(0.2, 0.01, 400)
    scales = flow_scales(times, np.outer(c, np.ones(401)))
    relative_error = c.std() / 20 / c.mean()
    for name, value, power in [("t0", 0.3, 1 / 2), ("w0", 0.15, 1 / 4)]:
        assert scales[name].mean == pytest.approx((value / c.mean()) ** power, rel=1e-4)
        assert scales[name].error == pytest.approx(scales[name].mean * power * relative_error, 0.2)
    assert flow_scales(times[:50], np.full(50, 0.2)) == {"t0": None, "w0": None}
