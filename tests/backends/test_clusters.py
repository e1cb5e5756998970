"""Nodes without a compiler, what `doctor` says of a machine, and systems other than Linux."""

import json
import os
import platform
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import COMMAND, DATA, noisy_field

import fieldwright as fw
from fieldwright import commands
from fieldwright.backends import diagnosis, registry
from fieldwright.backends.build import finish_builds
from fieldwright.backends.cpu import compiler, processor
from fieldwright.backends.cpu.preparing import PreparingBackend
from fieldwright.backends.cpu.runtime import CpuBackend
from fieldwright.backends.toolchain import open_library
from fieldwright.geometry.schedule import Schedule

EXAMPLES = DATA.parents[1] / "examples"
on_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64" or processor.level() == "x86-64", reason="this needs AVX2"
)


def smooth(x, out, f):
    out[x] = sum(f[x + mu] for mu in x.directions) / 3


def smoothed(backend):
    with fw.use(backend):
        f = noisy_field(fw.Lattice((8, 8)))[0]
        fw.kernel(smooth)(f.lattice, out := f.like(), f)
        return out.to_numpy()


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """An empty cache. Calling it moves to a node without a compiler."""
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(registry, "_created", {})

    def log_in_to_a_bare_node():
        finish_builds()
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CC", raising=False)
        compiler._system_compiler.cache_clear()

    return log_in_to_a_bare_node


def with_features(monkeypatch, features):
    monkeypatch.setattr(processor, "_told", lambda key: features if key == "flags" else None)


def test_a_warm_cache_serves_without_a_compiler_and_a_missing_kernel_is_named(cluster, monkeypatch):
    expected = smoothed(CpuBackend(1))
    cluster()
    bare = CpuBackend(1)
    assert not bare.describe()["has_compiler"]
    assert (smoothed(bare) == expected).all()
    monkeypatch.setattr(bare, "default_schedule", lambda footprint: Schedule(prefetch=True))
    assert (smoothed(bare) == expected).all()
    with fw.use(bare), pytest.raises(fw.FieldwrightError, match=r"`smooth`.*fieldwright compile"):
        f = fw.Field(fw.Lattice((8, 8)), precision="single")
        fw.kernel(smooth)(f.lattice, f.like(), f)
    assert "only kernels in the cache run" in diagnosis.diagnosis()["c_compiler"]


def test_without_a_compiler_an_empty_cache_is_explained(cluster):
    cluster()
    with pytest.raises(fw.FieldwrightError, match=r"needs a C compiler.*fieldwright compile"):
        CpuBackend(1)


@on_x86
def test_a_login_node_compiles_for_a_processor_whose_code_it_cannot_run(cluster, monkeypatch):
    old, new = "sse4_2", "sse4_2 avx avx2 fma bmi2"
    with_features(monkeypatch, old)
    monkeypatch.setattr(compiler, "target_flags_for", {"native": "-march=nehalem"}.get)
    expected = smoothed(login := PreparingBackend(1, "haswell"))
    assert login.publish()["vector_bits"] == 256

    cluster()
    with_features(monkeypatch, new)
    node = CpuBackend(1)
    assert "-march=haswell" in node.describe()["flags"]
    assert (smoothed(node) == expected).all()
    monkeypatch.setattr(processor, "_told", lambda key: "sse2")
    with pytest.raises(fw.FieldwrightError, match=r"need sse4_2, avx.*--cpu NAME.*x86-64"):
        CpuBackend(1)


@on_x86
def test_flags_for_another_processor_are_refused_before_they_crash(monkeypatch):
    with_features(monkeypatch, "sse4_2 avx avx2 fma bmi2")
    monkeypatch.setenv("FIELDWRIGHT_CFLAGS", "-march=skylake-avx512")
    with pytest.raises(fw.FieldwrightError, match=r"avx512f.*which this processor lacks"):
        CpuBackend(1)


def assert_runs_without_a_compiler(tmp_path, source, *changes):
    """Fill an empty cache, run with no program in reach, and give the results."""
    environment = os.environ | {"FIELDWRIGHT_CACHE": str(tmp_path / "cache")}
    options = [source, "--json", *(word for change in changes for word in ("--set", change))]

    def command(*words):
        line = [*COMMAND, *words, *options]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert command("compile")["backend"] == "cpu"
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    environment["PATH"] = str(tmp_path)
    environment.pop("CC", None)
    results = command("run", "--out", "out")
    (backend, *_) = json.loads((tmp_path / "out/profile.json").read_text())["backends"]
    assert not backend["has_compiler"]
    return results


def test_a_chain_runs_from_a_filled_cache(tmp_path):
    changes = "lattice.group='SU(2)'", "lattice.shape=[4,4,4,4]", "gauge.beta=2.3", "hmc.steps=4"
    changes += "run.thermalise=4", "run.trajectories=12", "run.save_every=5"
    results = assert_runs_without_a_compiler(tmp_path, EXAMPLES / "sp4_hmc.toml", *changes)
    assert results["plaquette"]["mean"] == pytest.approx(0.6, abs=0.04)


@pytest.mark.validation
@pytest.mark.parametrize(
    ("source", "changes"),
    [
        (DATA / "small_binary.toml", ["output.slices_every=3", "output.volumes_every=6"]),
        (EXAMPLES / "higgs_factory.toml", ["accuracy=0.02"]),
        (DATA / "formats/dynamical_1/input.toml", ["run.trajectories=4"]),
    ],
    ids=["merger", "events", "quarks"],
)
def test_what_a_run_needs_late_is_compiled_too(tmp_path, source, changes):
    assert assert_runs_without_a_compiler(tmp_path, source, *changes)["version"] == 1


def test_compile_refuses_what_it_cannot_do():
    source = EXAMPLES / "sp4_hmc.toml"
    with pytest.raises(fw.FieldwrightError, match="no-such-cpu"):
        commands.compile_kernels(source, cpu="no-such-cpu")
    with fw.use("numpy"), pytest.raises(fw.FieldwrightError, match="compiles nothing"):
        commands.compile_kernels(source)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of such mounts")
def test_a_noexec_mount_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path / "not yet made"))
    assert "programs may run" in diagnosis._cache()
    monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(f_flag=os.ST_NOEXEC))
    assert "mounted noexec" in diagnosis._cache()
    with pytest.raises(fw.FieldwrightError, match="mounted `noexec`"):
        open_library(tmp_path / "kernel.so")


def test_doctor_never_fails(tmp_path, monkeypatch):
    def broken(*arguments):
        raise OSError(5, "a broken driver")

    (tmp_path / "file").touch()
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setenv("FIELDWRIGHT_NVRTC", str(tmp_path / "file"))
    monkeypatch.setattr(registry, "get_backend", broken)
    monkeypatch.setattr(diagnosis.presence, "driver_release", broken)
    report = commands.doctor()
    assert all("a broken driver" in backend["reason"] for backend in report["backends"])
    checks = report["checks"]
    assert "is not a folder" in checks["cache"]
    assert "cannot use the kernel cache" in checks["c_compiler"]
    assert "cannot load NVRTC" in checks["nvrtc"]
    assert "a broken driver" in checks["cuda_driver"]


#: Linux with the calls and files taken away that macOS lacks.
AS_ON_MACOS = """
import fcntl, os, pathlib, runpy, sys
import fieldwright.files.claims as claims
claims.sys = type(sys)("sys"); claims.sys.platform = "darwin"
for module, name in [(os, "sched_getaffinity"), (os, "ST_NOEXEC"), (os, "O_TMPFILE"),
                     (os, "posix_fallocate"), (os, "fdatasync"),
                     (fcntl, "F_OFD_SETLK"), (fcntl, "F_OFD_GETLK")]:
    delattr(module, name)
def no_proc(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        raise FileNotFoundError(2, "No such file or directory")
sys.addaudithook(no_proc)
runpy.run_module("fieldwright", run_name="__main__")
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="there is nothing to take away")
def test_a_run_needs_no_call_that_only_linux_has(tmp_path):
    source = DATA / "formats/gauge_1/input.toml"
    line = [sys.executable, "-c", AS_ON_MACOS, "run", source, "--out", tmp_path / "a", "--json"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = commands.run(source, tmp_path / "b")
    assert json.loads(done.stdout)["plaquette"] == expected["plaquette"]


def test_openmp_is_asked_for_in_the_way_of_apples_clang_too(tmp_path, monkeypatch):
    """This compiler takes OpenMP's flag only behind -Xpreprocessor, and its library as -lomp."""
    script = """#!/bin/sh
    case " $* " in *" -Xpreprocessor -fopenmp -lomp "*) ;; *" -fopenmp "*) exit 1;; esac
    for word; do shift; case $word in -Xpreprocessor|-lomp) ;; *) set -- "$@" "$word";; esac; done
    exec gcc "$@"
    """
    (wrapper := tmp_path / "apple").write_text(script)
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path / "cache"))
    backend = CpuBackend(2)
    assert backend.describe()["openmp"]
    np.testing.assert_array_equal(smoothed(backend), smoothed("numpy"))
