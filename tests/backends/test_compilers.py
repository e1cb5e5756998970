"""Whatever the C compiler and its flags, arithmetic is IEEE's or the compiler is refused."""

import json
import math
import os
import platform
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from helpers import COMMAND, DATA

import fieldwright as fw
from fieldwright.backends.cpu.runtime import CpuBackend


@fw.kernel
def delicate(x, out, f, big: float):
    out[0, x] = (f[x] + big) - big
    out[1, x] = f[x] / 10
    out[2, x] = fw.where(f[x] == f[x], 1.0, 2.0)


@pytest.fixture
def backend_of(tmp_path, monkeypatch):
    def create(command, last_flags="", target_flags=""):
        """The `last_flags` prevail over ours, as the defaults of some compilers would."""
        if not shutil.which(name := command.split()[0]):
            pytest.skip(f"there is no {name}")
        (wrapper := tmp_path / "cc").write_text(f'#!/bin/sh\nexec {command} "$@" {last_flags}\n')
        wrapper.chmod(0o755)
        monkeypatch.setenv("CC", str(wrapper))
        monkeypatch.setenv("FIELDWRIGHT_CFLAGS", target_flags)
        monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path / "cache"))
        return CpuBackend(1)

    return create


@pytest.mark.parametrize(
    ("command", "last_flags", "target_flags"),
    [
        ("gcc -ffast-math", "", ""),
        ("gcc -funsafe-math-optimizations", "", ""),
        ("gcc", "", "-Ofast"),
        ("gcc", "-std=gnu2x", ""),
        ("clang -ffast-math", "", ""),
        ("clang", "-std=gnu2x", ""),
    ],
)
def test_flags_change_no_result(backend_of, command, last_flags, target_flags):
    values = np.array([3.0, math.nan, 1e-310, 1.0] * 4)
    expected = np.stack([values + 1e16 - 1e16, values / 10, 1.0 + np.isnan(values)], axis=-1)
    with fw.use(backend_of(command, last_flags, target_flags)):
        f = fw.Field(fw.Lattice([16])).assign(values)
        delicate(f.lattice, out := fw.Field(f.lattice, indices=3), f, 1e16)
    np.testing.assert_array_equal(out.to_numpy(), expected)
    assert sys.float_info.min / 4 > 0  # The process does not flush tiny numbers to zero.


@pytest.mark.parametrize(
    ("flag", "liberty"),
    [
        ("-ffast-math", "reorders sums"),
        ("-ffinite-math-only", "ignores NaN"),
        ("-freciprocal-math", "multiplies by reciprocals"),
        ("-fno-signed-zeros", "ignores the sign of zero"),
        ("-fsingle-precision-constant", "shortens constants"),
        ("-mfpmath=387", "keeps extra digits"),
    ],
)
def test_a_compiler_that_takes_liberties_is_refused(backend_of, flag, liberty):
    if "387" in flag and platform.machine() != "x86_64":
        pytest.skip("this processor has no x87")
    with pytest.raises(fw.FieldwrightError, match=liberty):
        backend_of("gcc", flag)
    assert sys.float_info.min / 4 > 0


def test_a_compiler_of_another_language_is_refused(backend_of):
    with pytest.raises(fw.FieldwrightError, match="and not of C"):
        backend_of("g++")


@pytest.mark.validation
@pytest.mark.parametrize("other", os.environ.get("FIELDWRIGHT_TEST_COMPILERS", "clang").split())
def test_the_main_job_gives_the_same_bits_with_another_compiler(other, main_job):
    if not shutil.which(other):
        (pytest.fail if "FIELDWRIGHT_TEST_COMPILERS" in os.environ else pytest.skip)(f"no {other}")
    (ours, history), (theirs, other_history) = main_job("cc"), main_job(other)
    print(f"{ours['compiler']} and {theirs['compiler']}: {history.splitlines()[-1]}")
    assert ours["vector_bits"] == theirs["vector_bits"]  # Or sums would have another order.
    assert history == other_history


@pytest.fixture(scope="module")
def main_job(tmp_path_factory):
    """Gives the back end and the history of `make run` with a compiler."""

    @cache
    def run(compiler):
        out, source = tmp_path_factory.mktemp("job"), DATA.parents[1] / "examples/sp4_hmc.toml"
        line = [*COMMAND, "run", source, "--out", out]
        subprocess.run(line, env=os.environ | {"CC": compiler}, check=True, capture_output=True)
        backend = json.loads((out / "profile.json").read_text())["backends"][0]
        return backend, (out / "history.csv").read_text()

    return run
