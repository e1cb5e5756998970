"""Choosing an OpenCL device, and building and launching kernels on it."""

from __future__ import annotations

import os
import re
import threading
import uuid
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fieldwright.backends.base import HOST_MEMORY, BackendUnavailable
from fieldwright.backends.gpu import LANES, SUM_WORDS, GpuBackend, total_symbol
from fieldwright.backends.opencl.renderer import OpenClRenderer
from fieldwright.backends.program import Code, LoadedCode
from fieldwright.backends.work_groups import DeviceMemory, Enqueue, QueueBackend, QueueCode
from fieldwright.comm import process
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import Graph

_NEEDED = ("cl_khr_fp64", "cl_khr_int64_base_atomics")


def _choose_device(cl: Any) -> Any:
    """A GPU if there is one. The ranks of a node take turns among the devices of that model."""
    wanted = os.environ.get("FIELDWRIGHT_OPENCL_DEVICE", "")
    try:
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error as error:
        raise BackendUnavailable(f"the opencl back end found no OpenCL driver: {error}") from error
    names = {device: f"{device.platform.name}: {device.name}" for device in found}
    usable = [
        device
        for device in found
        if wanted.lower() in names[device].lower() and all(x in device.extensions for x in _NEEDED)
    ]
    if not usable:
        named = f" named like {wanted!r}" * bool(wanted)
        raise BackendUnavailable(
            f"no OpenCL device{named} has {' and '.join(_NEEDED)}; there are {list(names.values())}"
        )
    best = max(usable, key=lambda device: bool(device.type & cl.device_type.GPU))
    alike = [device for device in usable if names[device] == names[best]]
    return alike[process.rank_on_node % len(alike)]


class OpenClBackend(QueueBackend):
    name = "opencl"
    binary_suffix = ".clbin"

    def __init__(self, threads: int | None) -> None:
        try:
            import pyopencl as cl
        except ImportError as error:
            raise BackendUnavailable("the opencl back end needs the `opencl` extra") from error
        self._cl, self._device = cl, (device := _choose_device(cl))
        super().__init__(bool(device.type & cl.device_type.GPU), device.max_work_group_size)
        self._context = cl.Context([device])
        timed = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(self._context, properties=timed)
        #: A kernel object holds its arguments, and all threads share it.
        self._launching = threading.Lock()
        self._is_nvidia = "cl_nv_compiler_options" in device.extensions
        self.threads = 1 if self.is_gpu else device.max_compute_units

    def describe(self) -> dict[str, Any]:
        device = self._device
        # What a CPU's driver reports changes with the free memory, and this is part of cache keys.
        memory = device.global_mem_size if self.is_gpu else HOST_MEMORY
        return {
            "device": device.name,
            "memory_gb": round(memory / 1e9, 1),
            "compiler": f"{device.platform.version}, driver {device.driver_version}",
        }

    def allows(self, schedule: Schedule) -> bool:
        """Only NVIDIA's compiler takes a limit on registers, and PTX."""
        return GpuBackend.allows(self, schedule) if self._is_nvidia else super().allows(schedule)

    def _allocate(self, size: int) -> Any:
        cl = self._cl
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            cl.enqueue_fill_buffer(self._queue, buffer, np.uint32(0), 0, size)
        except cl.Error as error:
            raise FieldwrightError(
                f"{self._device.name} has no room for a field of {size / 1e9:.1f} GB: {error}"
            ) from error
        return buffer

    def copy(self, array: DeviceMemory, host: np.ndarray, to_device: bool) -> None:
        offset = array.start * array.itemsize
        if to_device:
            self._cl.enqueue_copy(self._queue, array.allocation, host, dst_offset=offset)
        else:
            self._cl.enqueue_copy(self._queue, host, array.allocation, src_offset=offset)

    def _event_seconds(self, event: Any) -> float:
        event.wait()
        return float(event.profile.end - event.profile.start) * 1e-9

    def enqueue(self, kernel: Any, groups: int, size: int, *arguments: Any) -> Any:
        with self._launching:
            for position, argument in enumerate(arguments):
                kernel.set_arg(position, argument)
            event = self._cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * size,), (size,))
        self._queue.flush()
        return event

    def generate(self, graph: Graph, schedule: Schedule) -> Code:
        if not self._is_nvidia:
            schedule = replace(schedule, streaming=False, streaming_stores=False)
        schedule = self._within_the_stack(graph, schedule)
        return OpenClRenderer(graph, schedule).code(schedule, LANES)

    def compile(self, code: Code) -> bytes:
        """The binary comes after the compiler's log, which tells of registers."""
        # NVIDIA's driver tells nothing of a source that it finds in its own cache.
        program = self._built(code, f"{code.source}#define FW_BUILD_{uuid.uuid4().hex}\n")
        log = program.get_build_info(self._device, self._cl.program_build_info.LOG)
        return b"\0".join([log.encode(), program.binaries[0]])

    def load(self, code: Code, file: Path, binary: bytes) -> LoadedCode:
        log, _, binary = binary.partition(b"\0")
        return _OpenClCode(self, code, self._built(code, [self._device], [binary]), log.decode())

    def _built(self, code: Code, *content: Any) -> Any:
        cl, options = self._cl, ["-w"]
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if self._is_nvidia:
            options.append("-cl-nv-verbose")
        if self._is_nvidia and code.schedule.registers:
            options.append(f"-cl-nv-maxrregcount={code.schedule.registers}")
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            try:
                return cl.Program(self._context, *content).build(options, cache_dir=False)
            except cl.Error as error:
                message = f"OpenCL cannot build {code.symbol}: {error!s:.2000}"
                raise FieldwrightError(message) from error


class _OpenClCode(QueueCode):
    def __init__(self, device: OpenClBackend, code: Code, program: Any, log: str) -> None:
        super().__init__(device, code)
        self._enqueue, self._kernel = device.enqueue, device._cl.Kernel(program, code.symbol)
        self._total = device._cl.Kernel(program, total_symbol(code.symbol)) if code.sums else None
        report = rf"properties for {code.symbol}\b.*?(\d+) bytes stack.*?Used (\d+) registers"
        if told := re.search(report, log, re.DOTALL):
            self.local_bytes, self.registers = map(int, told.groups())

    def address(self, array: DeviceMemory) -> int:
        return array.start

    def kernel(self, groups: int, block: bytes, arrays: list[DeviceMemory]) -> Enqueue:
        size, allocations = LANES * self.code.schedule.warps, [a.allocation for a in arrays]
        return partial(self._enqueue, self._kernel, groups, size, block, *allocations)

    def total(self, total: DeviceMemory, words: DeviceMemory, chunks: int) -> Enqueue:
        arguments = total.allocation, words.allocation, np.int32(chunks)
        return partial(self._enqueue, self._total, total.size, SUM_WORDS, *arguments)
