"""The cuda back end as far as it goes without a GPU: kernels compile, and launches do nothing."""

import os
import re

import pytest

from fieldwright.backends.base import Device
from fieldwright.backends.cuda import compiler
from fieldwright.backends.cuda.renderer import mangled
from fieldwright.backends.cuda.runtime import CudaBackend
from fieldwright.backends.program import Launch, Launcher, LoadedCode

# Beside a driver, NVRTC 13 keeps what it has compiled, and then gives no log of the registers.
os.environ.setdefault("CUDA_CACHE_DISABLE", "1")


class Compiled(LoadedCode, Launcher, Launch):
    def __init__(self, code, architecture="sm_90"):
        self.cubin, log = compiler.compile_cubin(code.source, architecture, code.schedule.registers)
        report = log[log.index(f"Function properties for {mangled(code.symbol)}") :]
        self.registers = int(re.search(r"Used (\d+) registers", report)[1])
        self.local_bytes = int(re.search(r"(\d+) bytes stack frame", report)[1])

    def launcher(self, work):
        return self

    def bind(self, pointers, numbers):
        return self

    def start(self, *arguments):
        pass


class OfflineCuda(Device):
    name, is_gpu, concurrency = "cuda", True, 2**18
    width, native_layout = CudaBackend.width, CudaBackend.native_layout
    default_schedule, generate = CudaBackend.default_schedule, CudaBackend.generate

    def __init__(self):
        pytest.importorskip("cuda.pathfinder", reason="the `nvrtc` extra is not installed")
        super().__init__()
        #: The last kernel compiled under each name.
        self.kernels = {}

    def describe(self):
        return {"device": "none"}

    def load(self, code, file, binary):
        self.kernels[code.symbol] = Compiled(code)
        return self.kernels[code.symbol]
