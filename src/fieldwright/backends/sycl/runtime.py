"""Compiling, loading and launching SYCL kernels."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import weakref
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from fieldwright.backends.base import BackendUnavailable
from fieldwright.backends.gpu import LANES
from fieldwright.backends.program import Code, LoadedCode
from fieldwright.backends.sycl.renderer import SyclRenderer
from fieldwright.backends.toolchain import compile_library, library_file, open_library, run_compiler
from fieldwright.backends.work_groups import DeviceMemory, Enqueue, QueueBackend, QueueCode
from fieldwright.comm import process
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import Graph

_COMPILERS = {"icpx": "icpx -fsycl", "acpp": "acpp"}
# icpx relaxes arithmetic unless it is told not to.
_FLAGS = (
    "-O2",
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-w",
    "-fno-fast-math",
    "-ffp-contract=off",
    "-fwrapv",
    "-fno-strict-aliasing",
)
_TEXT_BYTES = 2000


class _Allocation:
    def __init__(self, address: int) -> None:
        self.address = address


class SyclBackend(QueueBackend):
    name = "sycl"
    binary_suffix = ".so"
    compiles_in_threads = True

    def __init__(self, threads: int | None) -> None:
        found = (command for name, command in _COMPILERS.items() if shutil.which(name))
        command = shlex.split(os.environ.get("FIELDWRIGHT_SYCL") or next(found, ""))
        if not command:
            raise BackendUnavailable(
                "the sycl back end needs icpx or acpp, or another command in FIELDWRIGHT_SYCL"
            )
        self._command, self._error = [*command, *_FLAGS], ctypes.create_string_buffer(_TEXT_BYTES)
        name, facts = ctypes.create_string_buffer(_TEXT_BYTES), np.zeros(3, np.int64)
        try:
            self._version = run_compiler([*command, "--version"]).partition("\n")[0]
            source = files(__package__).joinpath("queue.cpp").read_text()
            file = library_file("fw_queue", source, ".cpp", self._command, self._version)
            self._library = open_library(file)
            arguments = process.rank_on_node, ctypes.addressof(name), facts.ctypes.data
            self._queue = self.call(self._library.fw_open, *arguments)
        except (OSError, FieldwrightError) as error:
            raise BackendUnavailable(f"the sycl back end does not work: {error}") from error
        self._device = name.value.decode(errors="replace").strip()
        is_gpu, max_group_size, units = facts.tolist()
        super().__init__(bool(is_gpu), max_group_size)
        self.threads = 1 if is_gpu else units

    def describe(self) -> dict[str, Any]:
        return {
            "device": self._device,
            "compiler": self._version,
            "flags": " ".join(self._command[1:]),
        }

    def call(self, function: Any, *words: int, gives: Any = ctypes.c_void_p) -> Any:
        """All arguments are addresses or sizes."""
        function.restype = gives
        result = function(self._error, *map(ctypes.c_void_p, words))
        if reason := self._error.value:
            self._error.value = b""
            raise FieldwrightError(f"SYCL failed: {reason.decode(errors='replace')}")
        return result

    def _allocate(self, size: int) -> _Allocation:
        if not (address := self.call(self._library.fw_allocate, self._queue, size)):
            raise FieldwrightError(f"{self._device} has no room for a field of {size / 1e9:.1f} GB")
        allocation = _Allocation(address)
        free = weakref.finalize(allocation, self.call, self._library.fw_free, self._queue, address)
        free.atexit = False
        return allocation

    def copy(self, array: DeviceMemory, host: np.ndarray, to_device: bool) -> None:
        ends = [_address(array), host.ctypes.data][:: 1 if to_device else -1]
        self.call(self._library.fw_copy, self._queue, *ends, array.nbytes)

    def _event_seconds(self, event: Any) -> float:
        return self.call(self._library.fw_seconds, event, gives=ctypes.c_double)  # type: ignore[no-any-return]

    def generate(self, graph: Graph, schedule: Schedule) -> Code:
        schedule = self._within_the_stack(graph, schedule)
        return SyclRenderer(graph, schedule).code(schedule, LANES)

    def compile(self, code: Code) -> bytes:
        return compile_library(code.source, ".cpp", self._command)

    def load(self, code: Code, file: Path, binary: bytes) -> LoadedCode:
        return _SyclCode(self, code, open_library(file))


def _address(array: DeviceMemory) -> int:
    return int(array.allocation.address + array.start * array.itemsize)


class _SyclCode(QueueCode):
    address = staticmethod(_address)

    def __init__(self, device: SyclBackend, code: Code, library: ctypes.CDLL) -> None:
        super().__init__(device, code)
        self._library, self._call, self._queue = library, device.call, device._queue

    def kernel(self, groups: int, block: bytes, arrays: list[DeviceMemory]) -> Enqueue:
        octets = np.frombuffer(block, np.uint8)
        return lambda: self._call(self._library.fw_launch, self._queue, groups, octets.ctypes.data)

    def total(self, total: DeviceMemory, words: DeviceMemory, chunks: int) -> Enqueue:
        arguments = total.size, _address(total), _address(words), chunks
        return partial(self._call, self._library.fw_launch_total, self._queue, *arguments)
