"""Whole commands on OpenCL and SYCL. The tests of the core run on them too."""

import pytest
from helpers import CONFIGURATIONS, DATA, assert_close, error_of, json_of

HMC = "lattice hmc --group Sp(4) --shape 4x4x4x6 --beta 6.9 --thermalise 2 --trajectories 3"


def test_a_dynamical_run_equals_that_on_the_cpu(portable, tmp_path):
    found, expected = (
        json_of(*f"{HMC} --flavours 2 --mass 0 --backend {name}".split(), "--out", tmp_path / name)
        for name in (portable.name, "cpu")
    )
    assert_close(found["plaquette"]["mean"], expected["plaquette"]["mean"], 1e-10)
    assert found["dh"]["mean"] == pytest.approx(expected["dh"]["mean"], abs=1e-8)


@pytest.mark.parametrize("action", ["hisq", "wilson --csw 1"])
def test_pions_equal_those_on_the_cpu(portable, action):
    pion = "lattice", "pion", CONFIGURATIONS / "su3_4x4x4x8.nersc", "--mass", 0.5, "--action"
    found, expected = (
        json_of(*pion, *action.split(), "--backend", name)["correlator"]
        for name in (portable.name, "cpu")
    )
    assert found == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("opencl", {"FIELDWRIGHT_OPENCL_DEVICE": "abacus"}, "OpenCL"),
        ("sycl", {"FIELDWRIGHT_SYCL": "no-such-compiler"}, "no-such-compiler"),
    ],
)
def test_a_missing_device_or_compiler_is_named(name, env, message):
    assert message in error_of("bench", "axpy", "--backend", name, env=env)


def test_a_grid_too_large_for_memory_is_refused(portable, tmp_path):
    run = "run", DATA / "small_binary.toml", "--out", tmp_path, "--backend", portable.name
    too_large = "--set", "grid.cells=1024", "--set", "grid.symmetry=none"
    assert "this grid needs" in error_of(*run, *too_large)
