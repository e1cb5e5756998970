"""The nodes of a cluster may have processors of different generations."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
STENCILS = """
import numpy as np
import fieldwright as fw

@fw.kernel
def ahead(x, out, f):
    out[x] = f[x + x.directions[-1]]

fw.Field(fw.Lattice([8], ranks=1))
for space in fw.Lattice((8, 8, 8), ranks=(1, 1, 2)), fw.Grid((10, 3, 8)):
    values = np.arange(space.volume, dtype=float).reshape(space.shape)
    f = fw.Field(space).assign(values)
    inside = space.box((0, 0, 0), (10, 3, 7)) if isinstance(space, fw.Grid) else space
    ahead(inside, out := f.like(), f)
    assert np.array_equal(out.to_numpy()[..., :7], values[..., 1:])
print("passed")
"""


def two_ranks(setting):
    """The second has the setting in its environment."""
    if not MPIEXEC:
        pytest.skip("there is no mpiexec")
    program = [sys.executable, "-c", STENCILS]
    line = [MPIEXEC, "-n", "1", *program, ":", "-n", "1", "env", setting, *program]
    return subprocess.run(line, capture_output=True, text=True, timeout=600)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 processor")
def test_ranks_with_different_vector_widths_agree():
    done = two_ranks("FIELDWRIGHT_CFLAGS=-march=x86-64")
    assert done.stdout.count("passed") == 2, done.stderr


def test_ranks_with_different_back_ends_are_refused():
    done = two_ranks("FIELDWRIGHT_BACKEND=numpy")
    assert done.returncode and "different back ends: cpu on a CPU, numpy on a CPU" in done.stderr
