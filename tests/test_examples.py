"""The examples can be copied, and those with physics of their own get it right."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, error_of, gauge_transformed, json_of

import fieldwright as fw
from fieldwright.lattice import GaugeField, plaquette, rectangle
from fieldwright.runs import estimate

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, function):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))[function]


def names_in(profile):
    return {kernel["name"] for kernel in profile.to_dict()["kernels"]}


def test_examples_are_listed_and_copied_but_replace_nothing(tmp_path):
    listed = json_of("examples")
    assert listed["qc0.toml"].startswith("Two equal holes merge")
    assert json_of("examples", "qc0", cwd=tmp_path) == ["qc0.toml"]
    assert len(json_of("examples", "--out", tmp_path)) == len(listed)
    assert all((tmp_path / name).read_bytes() == (EXAMPLES / name).read_bytes() for name in listed)
    (tmp_path / "qc0.toml").write_text("mine")
    assert "qc0.toml exists" in error_of("examples", "--out", tmp_path)
    assert (tmp_path / "qc0.toml").read_text() == "mine"
    assert "no example 'qc1'" in error_of("examples", "qc1")


def test_phi_four_has_the_same_chain_on_each_back_end(backend):
    sample = example("phi_four", "sample")
    with fw.profile() as profile:
        chain = list(sample(fw.Lattice((8, 8)), 3))
    with fw.use("numpy"):
        assert_close(chain, list(sample(fw.Lattice((8, 8)), 3)), 1e-11)
    assert {"action", "action_adjoint_phi"} <= names_in(profile)


def test_phi_four_obeys_the_schwinger_dyson_equation():
    virials = [virial for _, virial in example("phi_four", "sample")(fw.Lattice((16, 16)), 1000)]
    mean, error, _ = estimate(virials[100:])
    assert abs(mean - 1) < 3 * error < 0.03


def test_the_wave_converges_at_second_order(backend):
    with fw.profile() as profile:
        coarse, fine = map(example("wave_equation", "error_after_one_crossing"), (16, 32))
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.05)
    assert "wave_step" in names_in(profile)


def test_wilson_loops_are_invariant_and_extend_the_plaquette(backend):
    W = example("creutz_ratios", "wilson_loop")
    U = GaugeField(fw.Lattice((4, 4, 4, 4)), "SU(2)").randomise(seed=1)
    with fw.profile() as profile:
        assert_close([W(U, 1, 1), W(U, 2, 1)], [plaquette(U), rectangle(U)], 1e-12)
        assert_close(W(gauge_transformed(U)[0], 3, 2), W(U, 3, 2), 1e-11)
    assert "wilson_loops" in names_in(profile)
