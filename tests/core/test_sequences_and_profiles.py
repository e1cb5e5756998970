"""Recorded sequences, counts and profiles."""

import json
import re

import numpy as np
import pytest
from helpers import assert_close, noisy_field

import fieldwright as fw

LATTICE = fw.Lattice((8, 8))


@fw.kernel
def smooth(x, out, f, random, norm):
    out[x] = value = f[x] + f[x + x.directions[0]] + random.uniform()
    norm.add(value * value)


@fw.kernel
def normalise(x, f, source, norm):
    f[x] = source[x] / fw.sqrt(norm[...])


@fw.kernel
def count(x, counter):
    counter[...] += 1


def power_iteration():
    (f, _), scratch, random = noisy_field(LATTICE), fw.Field(LATTICE), fw.Random(1)
    norm, counter = fw.Buffer(), fw.Buffer((), fw.INTEGER)

    def step():
        with fw.region("apply"):
            smooth(LATTICE, scratch, f, random, norm)
        normalise(LATTICE, f, scratch, norm)
        count(fw.ONCE, counter)

    return step, f, counter


def test_replay_equals_direct_calls_with_live_scalars_and_random_numbers(backend):
    direct, expected, _ = power_iteration()
    step, f, counter = power_iteration()
    with fw.record() as replay:
        step()
    assert counter.to_numpy() == 0
    for _ in range(5):
        direct()
        replay()
    assert counter.to_numpy() == 5
    assert_close(f.to_numpy(), expected.to_numpy(), 0)


def test_results_cannot_be_taken_while_recording():
    _, f, _ = power_iteration()
    with pytest.raises(fw.FieldwrightError, match="being recorded"), fw.record():
        f.to_numpy()
    assert np.isfinite(f.to_numpy()).all()


def test_a_profile_counts_direct_and_replayed_calls_in_their_regions(compiled, tmp_path):
    step, _, _ = power_iteration()
    with fw.record() as replay:
        step()
        step()
    with fw.profile() as profile, fw.region("solve"):
        step()
        for _ in range(3):
            replay()
    profile.save(tmp_path / "profile.json")
    saved = json.loads((tmp_path / "profile.json").read_text())
    (solve,) = saved["root"]["regions"]
    (apply,) = solve["regions"]
    assert (solve["name"], solve["calls"], apply["name"], apply["calls"]) == (
        "solve",
        1,
        "apply",
        7,
    )
    row = next(row for row in saved["kernels"] if row["name"] == "normalise")
    assert (row["file"], row["line"]) == (__file__, normalise.formula.__code__.co_firstlineno)
    assert (row["calls"], row["bytes"]) == (7, 7 * 64 * 16)
    assert 0 < row["seconds"] < solve["seconds"]
    if compiled.name != "opencl":  # There it depends on the driver.
        assert (row["registers"] is not None) == (compiled.name == "cuda")
    assert all(word in str(profile) for word in ("    apply", "normalise", "GFlop/s", "Roofline"))


def test_flops_and_bytes_of_a_stencil():
    @fw.kernel
    def laplace(x, out, f, unused, repeats):
        around = fw.sum_over(x.directions, lambda mu: f[x + mu] + f[x - mu])
        out[x] = fw.fold(repeats, lambda _, value: value * value, around - 4 * f[x])

    bound = laplace.bind(LATTICE, *(fw.Field(LATTICE) for _ in range(3)), 5)
    assert bound.flops == 64 * (2 * 2 + 2 + 5)
    assert bound.bytes == 64 * 2 * 8


def test_generated_source_has_the_python_name_and_lines(compiled):
    source = normalise.bind(LATTICE, fw.Field(LATTICE), fw.Field(LATTICE), fw.Buffer()).source
    assert "normalise" in source
    assert __file__ in source
    assert f"#line {normalise.formula.__code__.co_firstlineno + 2}" in source


def test_generated_source_is_the_same_wherever_the_kernel_is_called(compiled):
    def formula(x, f):
        return f[x]

    first = fw.kernel(formula).bind(LATTICE, fw.Field(LATTICE))
    second = fw.kernel(formula).bind(LATTICE, fw.Field(LATTICE))
    assert first.source == second.source
    assert set(re.findall(r'#line \d+ "(.*)"', first.source)) == {__file__}


@pytest.mark.parametrize(
    "name", ["double", "exp", "norm", "main", "größe", "fw_launch", "p", "step"]
)
def test_names_that_c_has_its_own_use_for(compiled, name):
    def formula(x, int, lane):
        return fw.exp(int[x]) + lane

    formula.__name__ = name
    assert fw.kernel(formula)(LATTICE, fw.Field(LATTICE), 1.0) == 128


@fw.kernel
def powers_from_a_table(x, f, count):
    f[x] = fw.fold(count[...], lambda _, y: y * f[x], f[x], turns=7)


def test_a_loop_of_computed_length_is_counted_by_its_mean():
    f, count = fw.Field(fw.Lattice([10])), fw.Buffer((), fw.INTEGER)
    assert powers_from_a_table.bind(f.domain, f, count).flops == 70
