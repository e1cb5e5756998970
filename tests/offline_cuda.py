"""The cuda back end as far as it goes without a GPU: kernels compile, and launches do nothing."""

import re

import pytest

from fieldwright.backends.base import Backend, Executable, Launch
from fieldwright.backends.cuda import compiler
from fieldwright.backends.cuda.renderer import CudaRenderer
from fieldwright.backends.cuda.runtime import CudaBackend


class Compiled(Executable, Launch):
    def __init__(self, graph, schedule):
        renderer = CudaRenderer(graph, schedule)
        self.source = renderer.render()
        self.cubin, log = compiler.compile_cubin(self.source, "sm_90")
        report = log[log.index(f"Function properties for {renderer.mangled_symbol}") :]
        self.registers = int(re.search(r"Used (\d+) registers", report)[1])
        self.local_bytes = int(re.search(r"(\d+) bytes stack frame", report)[1])

    def bind(self, parameters, arrays, tasks):
        return self

    def start(self):
        pass


class OfflineCuda(Backend):
    name, is_gpu, concurrency = "cuda", True, 2**18
    width, _native_layout = CudaBackend.width, CudaBackend._native_layout
    _schedule = CudaBackend._schedule

    def __init__(self):
        pytest.importorskip("cuda.bindings", reason="the `nvrtc` extra is not installed")
        #: The last kernel compiled under each name.
        self.kernels = {}

    def describe(self):
        return {"device": "none"}

    def _build(self, graph, schedule):
        self.kernels[graph.name] = Compiled(graph, schedule)
        return self.kernels[graph.name]
