"""Choosing an OpenCL device, and building and launching kernels on it."""

from __future__ import annotations

import os
import re
import threading
import uuid
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fieldwright.backends.base import HOST_MEMORY, BackendUnavailable, Executable
from fieldwright.backends.cache import cached
from fieldwright.backends.gpu import SUM_WORDS, GpuBackend
from fieldwright.backends.opencl.renderer import OpenClRenderer
from fieldwright.backends.work_groups import DeviceArray, Enqueue, QueueBackend, QueueExecutable
from fieldwright.comm import world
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
    return alike[world._rank_on_node % len(alike)]


class OpenClBackend(QueueBackend):
    name = "opencl"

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

    def _allows(self, schedule: Schedule) -> bool:
        """Only NVIDIA's compiler takes a limit on registers, and PTX."""
        return GpuBackend._allows(self, schedule) if self._is_nvidia else super()._allows(schedule)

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

    def _copy(self, array: DeviceArray, host: np.ndarray, to_device: bool) -> None:
        offset = array.start * array.itemsize
        if to_device:
            self._cl.enqueue_copy(self._queue, array.allocation, host, dst_offset=offset)
        else:
            self._cl.enqueue_copy(self._queue, host, array.allocation, src_offset=offset)

    def _event_seconds(self, event: Any) -> float:
        event.wait()
        return float(event.profile.end - event.profile.start) * 1e-9

    def _enqueue(self, kernel: Any, groups: int, size: int, *arguments: Any) -> Any:
        with self._launching:
            for position, argument in enumerate(arguments):
                kernel.set_arg(position, argument)
            event = self._cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * size,), (size,))
        self._queue.flush()
        return event

    def _build(self, graph: Graph, schedule: Schedule) -> Executable:
        if not self._is_nvidia:
            schedule = replace(schedule, streaming=False, streaming_stores=False)
        return _OpenClExecutable(
            self, OpenClRenderer(graph, self._within_the_stack(graph, schedule))
        )

    def _program(self, name: str, source: str, registers: int) -> tuple[Any, str]:
        """And the compiler's log."""
        cl, device = self._cl, self._device
        exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-w"] + ["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(exact)
        if self._is_nvidia:
            options += ["-cl-nv-verbose"] + [f"-cl-nv-maxrregcount={registers}"] * bool(registers)

        def built(*content: Any) -> Any:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                try:
                    return cl.Program(self._context, *content).build(options, cache_dir=False)
                except cl.Error as error:
                    raise FieldwrightError(
                        f"OpenCL cannot build {name}: {error!s:.2000}"
                    ) from error

        def build() -> bytes:
            # NVIDIA's driver tells nothing of a source that it finds in its own cache.
            program = built(f"{source}#define FW_BUILD_{uuid.uuid4().hex}\n")
            log = program.get_build_info(device, cl.program_build_info.LOG)
            return b"\0".join([log.encode(), program.binaries[0]])

        key = [source, str(self.describe()), *options]
        log, _, binary = cached(name, ".clbin", key, build)[1].partition(b"\0")
        return built([device], [binary]), log.decode()


class _OpenClExecutable(QueueExecutable):
    def __init__(self, backend: OpenClBackend, renderer: OpenClRenderer) -> None:
        super().__init__(backend, renderer)
        program, log = backend._program(renderer.symbol, self.source, renderer.schedule.registers)
        self._enqueue, self._main = backend._enqueue, backend._cl.Kernel(program, renderer.symbol)
        self._last = renderer.sums and backend._cl.Kernel(program, renderer.total_symbol)
        report = rf"properties for {renderer.symbol}\b.*?(\d+) bytes stack.*?Used (\d+) registers"
        if told := re.search(report, log, re.DOTALL):
            self.local_bytes, self.registers = map(int, told.groups())

    def _address(self, array: DeviceArray) -> int:
        return array.start

    def _kernel(self, groups: int, block: np.ndarray, arrays: list[DeviceArray]) -> Enqueue:
        arguments = block.tobytes(), *(array.allocation for array in arrays)
        return partial(self._enqueue, self._main, groups, self._renderer.group_size, *arguments)

    def _total(self, total: DeviceArray, words: DeviceArray, chunks: int) -> Enqueue:
        arguments = total.allocation, words.allocation, np.int32(chunks)
        return partial(self._enqueue, self._last, total.size, SUM_WORDS, *arguments)
