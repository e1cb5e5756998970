"""State belongs to its thread, a forked worker never hangs, and long scripts do not grow."""

import gc
import re
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fieldwright as fw

PLANE = fw.Lattice((16, 16))


@fw.kernel
def increase(x, f, step):
    f[x] += step
    return f[x]


def python(program, shell="true"):
    command = [
        "sh",
        "-c",
        f'{shell} && exec "$0" -c "$1"',
        sys.executable,
        textwrap.dedent(program),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_recordings_and_profiles_belong_to_their_threads(uncompiled):
    f = fw.Field(PLANE)
    with ThreadPoolExecutor(1) as pool, fw.profile() as profile, fw.record():
        assert pool.submit(increase, PLANE, f, 1.0).result() == 256
    assert not profile.to_dict()["kernels"]


def test_threads_share_a_kernel(backend):
    def work(step):
        f = fw.Field(PLANE, backend=backend)
        return [increase(PLANE, f, step) for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(1, 5)))
    assert found == [[256 * step * n for n in range(1, 51)] for step in range(1, 5)]


def test_a_forked_worker_works_or_refuses(backend):
    printed = python(f"""
        import multiprocessing
        import fieldwright as fw

        def job(_):
            try:
                return bound() + square(lattice, fw.Field(lattice).assign(2.0))
            except fw.FieldwrightError as error:
                return str(error)

        fw.use("{backend.name}", threads=2)
        square, lattice = fw.kernel(lambda x, f: f[x] ** 2), fw.Lattice((256, 256))
        bound = square.bind(lattice, fw.Field(lattice).assign(1.0))
        job(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(job, [0]).get(120))
    """)
    assert printed == str(5.0 * 256**2) if backend.name in ("cpu", "numpy") else "spawn" in printed


def test_large_local_arrays_do_not_overflow_a_stack(backend):
    if backend.name == "numpy":
        pytest.skip("the interpreter has no threads")
    program = f"""
        import fieldwright as fw

        @fw.kernel
        def large(x):
            (i,) = x.coordinates
            arrays = [fw.Local([1.0 * i], 2**14) for _ in range(count)]
            for array in arrays:
                array[i] += 1
            return sum(array[i] - array[i + 1] for array in arrays)

        count = {20 if backend.name == "cpu" else 2}
        fw.use("{backend.name}", threads=2)
        try:
            print(large(fw.Lattice([4096])) / count)
        except fw.FieldwrightError as error:
            print(error)
    """
    printed = python(program, shell="ulimit -s $(ulimit -H -s)")
    if backend.is_gpu and "no room for the local arrays" in printed:
        pytest.skip("these arrays take 70 GB on an H100, and the GPU has less free")
    if backend.name == "cpu" or backend.is_gpu:
        assert printed == "4096.0"
    else:
        (advice,) = re.findall(r"`(ulimit -s \d+)`", printed)
        assert python(program, shell=advice) == "4096.0"


def test_dropped_kernels_are_freed_and_unloaded():
    def library_count():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return len({line.split()[-1] for line in lines if "short_lived" in line})

    with fw.use("cpu"), fw.region("outside a profile"):

        @fw.kernel
        def short_lived(x, f):
            return fw.function(lambda y: y * y)(f[x])

        fw.Gradient(lambda f: short_lived(PLANE, f), fw.Field(PLANE))()
        compiled = weakref.ref(short_lived.bind(PLANE, fw.Field(PLANE))._binding.compiled)
        assert library_count()
        short_lived = None
        gc.collect()
        gc.collect()
        assert compiled() is None
        assert library_count() == 0


def test_a_profile_does_not_grow_with_kernels_that_are_made_anew(uncompiled, monkeypatch):
    monkeypatch.setattr("fieldwright.launch.kernel.MAX_KINDS", 5)
    apply, f = fw.kernel(lambda x, f, rule: rule(f[x])), fw.Field(PLANE)
    with fw.profile() as profile:
        for _ in range(20):
            apply(PLANE, f, lambda y: y + 1)
    assert len(profile._root.kernels) == 1
    assert len(apply._compiled) == 5
