"""Kernels compile for a V100, an A100 and an H100, and processes share a node's cards.

No GPU is needed. These take the installed NVRTC, or the one in FIELDWRIGHT_NVRTC, and
`make test-cards` runs them with 12.2 and 13.
"""

import subprocess
import sys
import uuid
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import Mock

import pytest
from offline_cuda import Compiled, OfflineCuda

import fieldwright as fw
from fieldwright.backends.cuda import compiler, runtime
from fieldwright.benchmarks import catalogue


class Collecting(OfflineCuda):
    """It keeps the code of each kernel, and compiles nothing."""

    def __init__(self, **changes):
        super().__init__()
        self.codes, self._changes = {}, changes

    def default_schedule(self, footprint):
        return replace(super().default_schedule(footprint), **self._changes)

    def generate(self, graph, schedule):
        code = super().generate(graph, schedule)
        return self.codes.setdefault(code.source, code)

    def load(self, code, file, binary):
        return Compiled.__new__(Compiled)


def codes_of(name, precision="double", **changes):
    with fw.use(Collecting(**changes)) as backend:
        work = catalogue._KERNELS[name](fw.Lattice([8, 8, 8, 8]), precision)[0]
        try:
            work()
        except ValueError:  # The logarithm of a Metropolis number that no launch has drawn.
            assert "metropolis_number" in {code.symbol for code in backend.codes.values()}
    return list(backend.codes.values())


def architectures():
    """NVRTC 13 has dropped the V100."""
    return ["sm_80", "sm_90", *["sm_70"] * compiler.version().startswith("NVRTC 12")]


@pytest.fixture(scope="module")
def done():
    """Benchmarks share many kernels."""
    return set()


@pytest.mark.validation
@pytest.mark.parametrize("name", catalogue._KERNELS)
def test_a_benchmark_compiles_for_each_card(name, done):
    codes = codes_of(name)
    assert codes
    for code in (code for code in codes if code.source not in done):
        for architecture in architectures():
            assert Compiled(code, architecture).registers
        done.add(code.source)
    print(f"{name}: {len(codes)} kernels with {compiler.version()} for {architectures()}")


def test_half_precision_sums_and_a_tuned_schedule_compile_for_each_card():
    tuned = {"registers": 32, "streaming": True, "streaming_stores": True}
    codes = codes_of("hisq_cg_half_r13", **tuned)
    hop = [code for code in codes if code.symbol == "staggered_hop" and "i32x4 v" in code.source]
    sums = min((code for code in codes if code.sums), key=lambda code: len(code.source))
    for architecture in architectures():
        assert Compiled(hop[0], architecture).registers <= 32
        assert Compiled(sums, architecture).registers <= 32
    free = replace(hop[0], source=hop[0].source.replace("__maxnreg__(32)", ""))
    assert Compiled(replace(free, schedule=replace(free.schedule, registers=0))).registers > 32


@pytest.fixture
def node(monkeypatch):
    """Opens the cuda back end as a new process would, on a node with four cards."""
    cupy, name = Mock(), uuid.uuid4().hex
    cupy.cuda.runtime.getDeviceCount.return_value = 4
    monkeypatch.setitem(sys.modules, "cupy", cupy)

    def open_backend(capability=90, nvrtc=(13, 0), driver=13000, in_use=None, rank=None):
        def device(number=in_use):
            return Mock(id=number, pci_bus_id=f"{name}:{number}", compute_capability=capability)

        cupy.cuda.Device = device
        cupy.cuda.driver.ctxGetCurrent.return_value = in_use is not None
        cupy.cuda.runtime.driverGetVersion.return_value = driver
        known = {12: [70, 75, 80, 90], 13: [75, 80, 90, 120]}[nvrtc[0]]
        monkeypatch.setattr(compiler, "_release", lambda: nvrtc)
        monkeypatch.setattr(compiler, "capabilities", lambda: known)
        monkeypatch.setattr(runtime, "world", Mock(size=1 if rank is None else 16))
        monkeypatch.setattr(runtime, "process", Mock(rank_on_node=rank or 0))
        runtime._own_card.cache_clear()
        return runtime.CudaBackend(None)

    yield open_backend
    runtime._own_card.cache_clear()


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        ({"capability": 70}, "NVRTC 13.0 has dropped .*sm_70.* `cuda12` extra"),
        ({"driver": 12020}, "driver for CUDA 12 .* `cuda12` extra"),
        ({"capability": 120, "nvrtc": (12, 2)}, "older than .*sm_120.* `cuda13` extra"),
        ({"capability": 60, "nvrtc": (12, 2)}, "V100 or later"),
    ],
)
def test_a_card_that_nvrtc_cannot_serve_gets_one_error(node, machine, advice):
    with pytest.raises(fw.FieldwrightError, match=advice):
        node(**machine)


def test_the_cache_tells_compilers_and_cards_apart(node):
    machines = [(70, (12, 2)), (80, (12, 2)), (80, (12, 9)), (80, (13, 0))]
    assert len({tuple(node(*machine).toolchain()) for machine in machines}) == 4


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="CUDA runs on no other system")


@on_linux
def test_ranks_are_dealt_to_the_cards_of_their_node(node):
    cards = [node(rank=rank, in_use=0)._device.id for rank in (3, 0, 1, 2, 5, 4)]
    assert cards == [3, 0, 1, 2, 1, 0]


@on_linux
def test_a_program_stays_on_the_card_that_it_uses(node):
    cards = [node(in_use=in_use)._device.id for in_use in (1, 1, None, None)]
    assert cards == [1, 1, 0, 2]


@on_linux
def test_independent_processes_take_different_cards_and_free_them_when_killed():
    cards = [f"{uuid.uuid4().hex}:{k}" for k in range(2)]
    script = "from fieldwright.backends.cuda.cards import take_card\n"
    script += f"print(take_card({cards}), flush=True); input()"
    with ExitStack() as stack:

        def start():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            job = stack.enter_context(subprocess.Popen([sys.executable, "-c", script], **pipes))
            stack.callback(job.kill)
            return job

        jobs = {int(job.stdout.readline()): job for job in [start(), start()]}
        assert sorted(jobs) == [0, 1]
        jobs[1].kill()
        jobs[1].wait()
        assert [int(start().stdout.readline()) for _ in range(3)] == [1, 0, 1]
