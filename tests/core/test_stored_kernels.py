"""A warm process traces none of the package's kernels, and is never served stale code."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from helpers import CONFIGURATIONS, DATA

import fieldwright as fw
from fieldwright.compiler.compiled import CompiledKernel
from fieldwright.compiler.description import NotCovered, description
from fieldwright.lattice import Group
from fieldwright.launch import variants

SU3 = CONFIGURATIONS / "su3_4x4x4x8.nersc"
COUNT_TRACES = """
import json
import fieldwright as fw
from fieldwright.compiler import store

traced, compile_kernel = [], store.compile_kernel

def counted(request):
    if request.device.name != "numpy":  # The interpreter runs the graph itself.
        traced.append(request.formula.__name__)
    return compile_kernel(request)

store.compile_kernel = counted
"""

#: It goes into a copy of the package, and so counts as the package's own.
PROBE = """
import fieldwright as fw
from fieldwright.probe_helper import helper

MASS = 2.0

@fw.kernel
def probe(x, f, rule):
    return rule(f[x]) + helper(MASS)

def unchanged(value):
    return value
"""


def in_a_process(program, **variables):
    """Gives `result`, and the names of the kernels that were traced."""
    ending = "\nprint(json.dumps([result, traced]))"
    command = [sys.executable, "-c", COUNT_TRACES + textwrap.dedent(program) + ending]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return tuple(json.loads(done.stdout))


@pytest.fixture
def package(tmp_path, compiled):
    """A copy of the core with the probe in it, and a function that calls the probe there."""
    folder = tmp_path / "fieldwright"
    ignored = shutil.ignore_patterns("lattice", "amplitudes", "relativity", "profiling", "runs")
    shutil.copytree(Path(fw.__file__).parent, folder, ignore=ignored)
    (folder / "probe.py").write_text(PROBE)
    (folder / "probe_helper.py").write_text("def helper(mass):\n    return 10 * mass\n")

    def call(before="", rule="probe.unchanged"):
        program = f"""
            from fieldwright import probe, probe_helper
            {before}
            f = fw.Field(fw.Lattice([1])).assign(1.0)
            result = probe.probe(f.lattice, f, {rule})
        """
        path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
        return in_a_process(program, PYTHONPATH=path, FIELDWRIGHT_BACKEND=compiled.name)

    assert call() == (21, ["probe"])
    return folder, call


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_edit_to_a_constant_a_helper_or_the_core_is_never_missed(package):
    folder, call = package
    assert call() == (21, [])
    edit(folder / "probe.py", "MASS = 2.0", "MASS = 30.0")
    assert call() == (301, ["probe"])
    edit(folder / "probe_helper.py", "10 * mass", "100 * mass")
    assert call() == (3001, ["probe"])
    edit(folder / "compiler" / "trace.py", "handle.add(value)", "handle.add(2 * value)")
    assert call() == (6002, ["probe"])
    assert call() == (6002, [])


def test_what_a_program_replaces_or_passes_in_is_seen_and_harms_no_other(package):
    _, call = package
    assert call("probe.MASS = 4.0") == (41, ["probe"])
    for factor in 5, 6:
        assert call(f"probe.helper = lambda mass: {factor} * mass") == (1 + 2 * factor, ["probe"])
        assert call(f"FACTOR = {factor}", "lambda value: FACTOR * value") == (
            20 + factor,
            ["probe"],
        )
    assert call() == (21, [])


def test_a_process_that_runs_older_code_stores_nothing(package):
    folder, call = package
    file = str(folder / "compiler" / "trace.py")
    change = f"text = open({file!r}).read().replace('handle.add(value)', 'handle.add(-value)')"
    assert call(f"{change}; print(text, file=open({file!r}, 'w'), flush=True)")[0] == 21
    assert call() == (-21, ["probe"])


@pytest.mark.parametrize(
    ("source", "overrides"),
    [
        ("formats/gauge_1/input.toml", []),
        ("formats/dynamical_1/input.toml", []),
        ("formats/mesons_1/input.toml", [f"configurations.files=['{SU3}']"]),
        ("formats/events_1/input.toml", []),
        ("small_binary.toml", ["end_time=1"]),
    ],
    ids=["gauge", "dynamical", "mesons", "events", "black holes"],
)
def test_a_warm_run_traces_nothing_and_gives_the_same(source, overrides, tmp_path):
    def run(name):
        arguments = f"{str(DATA / source)!r}, {str(tmp_path / name)!r}, overrides={overrides}"
        return in_a_process(f"from fieldwright import commands; result = commands.run({arguments})")

    first, _ = run("first")
    assert run("second") == (first, [])


def test_a_stored_kernel_launches_like_a_new_one(compiled, monkeypatch):
    @fw.kernel
    def everything(x, f, table, n, random):
        f[x] = fw.fold(n, lambda k, y: y + table[k], f[x]) + 0 * random.uniform()
        return f[x], fw.Vector([f[x], 1j])

    def through_json(request, options):
        return CompiledKernel.from_json(compile_kernel(request, options).to_json())

    compile_kernel = variants.compiled_kernel
    monkeypatch.setattr(variants, "compiled_kernel", through_json)
    f, table = fw.Field(fw.Lattice((4, 4)), batch={"k": 2}), fw.Buffer(3).assign([1, 2, 4])
    box = f.lattice.box((1, 1), (3, 4))
    total, vector = everything(box, f, table, 3, fw.Random(1))
    assert total.tolist() == [42, 42]
    assert vector.tolist() == [[42, 6j]] * 2
    flops = [everything.bind(box, f, table, n, fw.Random(1)).flops for n in (1, 3)]
    assert flops[1] - flops[0] == 2 * 12
    with pytest.raises(fw.KernelError, match=r"test_stored_kernels.py:\d+: an index of `table`"):
        everything(box, f, table, 4, fw.Random(1))


def test_a_description_tells_constants_apart_and_refuses_a_users_code():
    class Own(fw.Element):
        pass

    constants = [1, 1.0, True, "1", (1,), [1], 0.0, -0.0, np.ones(1), np.ones((1, 1)), {1}, {1: 1}]
    constants += [Group("SU(2)"), Group("Sp(2)"), fw.Lattice([2]), fw.Grid([2]), fw.sin, fw.cos]
    assert len({description(None, own) for own in constants}) == len(constants)
    used = Group("SU(3)")
    assert len(used.generators) == 8
    assert description(None, used) == description(None, Group("SU(3)"))
    for users in Own(), lambda: 0, (1, [Own]), np.random.default_rng(), open:
        with pytest.raises(NotCovered):
            description(None, users)
