"""The commands that are not runs, and what they say when a machine lacks something."""

import subprocess
import sys

import pytest
from helpers import COMMAND, CONFIGURATIONS, error_of, json_of

from fieldwright.lattice import read_configuration

FILE = CONFIGURATIONS / "su2_4x4x4x8.nersc"


def test_doctor():
    report = json_of("doctor", "--backend", "auto", env={"CUDA_VISIBLE_DEVICES": ""})
    found = {backend["name"]: backend for backend in report["backends"]}
    assert found["cpu"]["bandwidth_gb_s"] > 0
    assert found["cpu"]["peak_gflops"]["double"] > 0
    assert "GPU" in found["cuda"]["reason"]


def test_bench(compiled):
    results = json_of("bench", "axpy", "sp4", "--shape", "4x4x4x4", "--backend", compiled.name)
    assert {"axpy", "gauge_kick_sp4", "hmc_sp4"} <= {result["name"] for result in results}
    for result in results:
        assert (result["backend"], result["precision"]) == (compiled.name, "double")
        assert result["size"] == "4x4x4x4"
        assert min(result[key] for key in ("seconds", "gflops", "roofline_fraction")) > 0


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        ([FILE, "--backend", "cpu"], {"CC": "no-such-compiler"}, "needs a C compiler"),
        ([FILE, "--backend", "cuda"], {"CUDA_VISIBLE_DEVICES": ""}, "GPU"),
        ([FILE, "--threads", "0"], {}, "number of threads"),
        ([FILE], {"FIELDWRIGHT_CACHE": str(FILE)}, "FIELDWRIGHT_CACHE"),
        (["missing.nersc"], {}, "cannot read missing.nersc"),
    ],
)
def test_one_clear_error(arguments, env, message):
    assert message in error_of("lattice", "measure", *arguments, env=env)


def test_a_file_sent_to_standard_output_has_it_to_itself(tmp_path):
    line = [*COMMAND, "lattice", "convert", FILE, "/dev/stdout", "--format", "ildg"]
    done = subprocess.run(line, capture_output=True, check=True)
    (copy := tmp_path / "copy").write_bytes(done.stdout)
    assert (read_configuration(copy).to_numpy() == read_configuration(FILE).to_numpy()).all()
    assert b"plaquette" in done.stderr


def imported_by(*arguments, **options):
    """The modules that a command loads."""
    line = [sys.executable, "-X", "importtime", *COMMAND[1:], *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, check=True, **options)
    return {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}


APPLICATIONS = {f"fieldwright.{name}" for name in ("lattice", "amplitudes", "relativity")}
HEAVY = {"h5py", "jinja2", "matplotlib", "mpi4py", "scipy", "fieldwright.profiling.importers"}


def test_the_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"numpy", "pydantic", *HEAVY, *APPLICATIONS}
