"""The kernel cache, as separate processes see it."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import fieldwright as fw
from helper import term

@fw.kernel
def total(x, f):
    return sum(term(f[x + mu]) for mu in x.directions)

lattice = fw.Lattice((4, 4))
print(total(lattice, fw.Field(lattice)))
"""


@pytest.fixture
def project(tmp_path, compiled):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helper.py").write_text("def term(value):\n    return value + 1\n")

    def start(**variables):
        variables |= {"FIELDWRIGHT_CACHE": "cache", "FIELDWRIGHT_BACKEND": compiled.name}
        return subprocess.Popen(
            [sys.executable, "-B", "script.py"],
            cwd=tmp_path,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            text=True,
        )

    return start


def result(process):
    return float(process.communicate()[0])


def entries(folder):
    return {path: path.stat().st_ino for path in (folder / "cache").iterdir()}


def test_four_cold_processes_share_one_entry_whatever_their_hash_seed(project, tmp_path):
    processes = [project(PYTHONHASHSEED=str(seed)) for seed in range(4)]
    assert list(map(result, processes)) == [32] * 4
    built = entries(tmp_path)
    assert sum("total" in path.name for path in built) == 1
    assert result(project()) == 32
    assert entries(tmp_path) == built


def test_editing_a_helper_recompiles(project, tmp_path):
    assert result(project()) == 32
    (tmp_path / "helper.py").write_text("def term(value):\n    return value + 2\n")
    assert result(project()) == 64


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_entry_is_rebuilt(project, tmp_path, kept):
    result(project())
    for path in entries(tmp_path):
        os.truncate(path, int(kept * path.stat().st_size))
    assert result(project()) == 32
