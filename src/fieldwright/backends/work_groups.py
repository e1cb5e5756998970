"""What OpenCL and SYCL share: work-groups, a queue of commands, and memory beyond NumPy."""

from __future__ import annotations

import resource
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import numpy as np

from fieldwright.backends.base import Device, MessageBuffer, Round
from fieldwright.backends.gpu import LANES, SUM_WORDS, GpuBackend, GpuRenderer
from fieldwright.backends.program import (
    Code,
    Launch,
    Launcher,
    LoadedCode,
    Replay,
    Tally,
    Workload,
    block_packer,
)
from fieldwright.geometry.layouts import Layout
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import DType, Graph, Memory, Node, all_nodes, kernel_error

SUMS = f"#define FW_WORDS {SUM_WORDS}\n" + files(__package__).joinpath("work_groups.h").read_text()
#: Puts one kernel into the queue, and gives its event.
Enqueue = Callable[[], Any]
#: The stack of a new thread where the shell sets no limit.
_DEFAULT_STACK_BYTES = 2**21


def _local_bytes(graph: Graph) -> int:
    """Those of one site's local arrays, with the functions that it calls."""
    called = {node.callee for node in all_nodes(graph.root) if node.op == "call"}
    own = sum(m.length * int(m.dtype[1:]) // 8 for m in graph.memories if m.kind == "local")
    return own + max(map(_local_bytes, called), default=0)


class WorkGroupRenderer(GpuRenderer):
    """The entry point supplies `item`, and for sums the local arrays `terms` and `slots`."""

    single_suffix = ""

    @property
    def group_size(self) -> int:
        return LANES * self.schedule.warps

    @abstractmethod
    def accumulators(self, memory: Memory) -> str: ...

    def task_body(self) -> None:
        self.write("const i32 lane = fw_local_id(item) % 32;")
        turn = f"fw_group_id(item) * {self.schedule.warps} + fw_local_id(item) / 32"
        if self.sums:  # Tasks past the end must reach the barriers too, so they repeat the last.
            self.write(f"const bool live = {turn} < p.tasks;")
            self.write(f"const i32 task = live ? {turn} : p.tasks - 1;")
        else:
            self.write(f"const i32 task = {turn};")
            self.write("if (task >= p.tasks) return;")
        self.body(self.graph)

    def stores_if(self, memory: Memory, mask: Node) -> str:
        return "live && " * bool(self.sums and memory.kind != "local") + self.name(mask)

    def sum(self, node: Node) -> None:
        offset, mask, *values = node.args
        for k, value in enumerate(values):
            place = f"{self.accumulators(node.access.memory)}, {self.slot(offset, k)}"
            term = f"live && {self.name(mask)} ? {self.name(value)} : 0.0"
            self.write(f"fw_sum(item, terms, slots, {place}, {int(offset.varying)}, {term});")


@dataclass(frozen=True)
class DeviceMemory:
    """A range of an allocation, with as much of NumPy's interface as the core needs."""

    backend: QueueBackend
    allocation: Any
    dtype: np.dtype[Any]
    start: int
    size: int

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __getitem__(self, part: slice) -> DeviceMemory:
        start, stop, _ = part.indices(self.size)
        return replace(self, start=self.start + start, size=stop - start)

    def __setitem__(self, part: slice, values: Any) -> None:
        host = self.backend.to_host(values)
        self.backend.copy(self[part], np.ascontiguousarray(host, self.dtype), to_device=True)


class _HostBuffer(MessageBuffer):
    def __init__(self, array: DeviceMemory) -> None:
        super().__init__(np.zeros(array.size, array.dtype))
        self._array = array

    def before_sending(self) -> None:
        self._array.backend.copy(self._array, self.memory, to_device=False)

    def after_receiving(self) -> None:
        self._array[:] = self.memory


class QueueBackend(GpuBackend):
    def __init__(self, is_gpu: bool, max_group_size: int) -> None:
        super().__init__()
        self.is_gpu, self._max_group_size = is_gpu, max_group_size
        if not is_gpu:
            self.streaming_bytes = Device.streaming_bytes
            self.benchmark_extent = Device.benchmark_extent

    @abstractmethod
    def _allocate(self, size: int) -> Any:
        """That many zero bytes, which are freed with the object."""

    @abstractmethod
    def copy(self, array: DeviceMemory, host: np.ndarray, to_device: bool) -> None:
        """After all that is in the queue, and before returning."""

    @abstractmethod
    def _event_seconds(self, event: Any) -> float:
        """Wait for a kernel. It is asked once for each event."""

    def native_layout(self, real: DType, itemsize: int, size: int) -> Layout:
        """On a CPU, work-items become SIMD lanes, which want each number by itself."""
        return super().native_layout(real, itemsize, size) if self.is_gpu else Layout(LANES)

    def schedule_rounds(self, points: int, batch: int, has_sums: bool) -> list[Round]:
        return super().schedule_rounds(points, batch, has_sums) if self.is_gpu else []

    def allows(self, schedule: Schedule) -> bool:
        hints = schedule.registers or schedule.streaming or schedule.streaming_stores
        return LANES * schedule.warps <= self._max_group_size and not hints

    def toolchain(self) -> list[str]:
        """The size of a work-group may depend on that of the stack."""
        return [*super().toolchain(), str(resource.getrlimit(resource.RLIMIT_STACK)[0])]

    def _within_the_stack(self, graph: Graph, schedule: Schedule) -> Schedule:
        """On a CPU, the local arrays of a whole work-group lie on the stack of one thread."""
        if self.is_gpu or not (needed := LANES * _local_bytes(graph)):
            return schedule
        limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
        room = (_DEFAULT_STACK_BYTES if limit == resource.RLIM_INFINITY else limit) * 3 // 4
        if needed > room:
            raise kernel_error(
                f"on a CPU the {self.name} back end needs a larger stack for these local arrays; "
                f"use the cpu back end, or `ulimit -s {2 * needed // 1024}`",
                graph.location,
            )
        return replace(schedule, warps=min(schedule.warps, room // needed))

    def zeros(self, count: int, dtype: Any) -> DeviceMemory:
        dtype = np.dtype(dtype)
        return DeviceMemory(self, self._allocate(count * dtype.itemsize), dtype, 0, count)

    def to_host(self, array: Any) -> np.ndarray:
        if not isinstance(array, DeviceMemory):
            return array  # type: ignore[no-any-return]
        self.copy(array, host := np.empty(array.size, array.dtype), to_device=False)
        return host

    @contextmanager
    def opened(self, array: Any, write: bool) -> Iterator[np.ndarray]:
        yield (host := self.to_host(array))
        if write:
            array[:] = host

    def message_buffer(self, array: Any) -> MessageBuffer:
        return _HostBuffer(array)

    def _seconds(self, events: Any) -> np.ndarray:
        return np.array([sum(map(self._event_seconds, of_launch)) for of_launch in events])

    def sequence(self, launches: Sequence[Any]) -> Replay:
        return lambda report: self.report_later([launch.enqueue() for launch in launches], report)

    def wait(self) -> None:
        self._report_until(0)


class QueueCode(LoadedCode):
    def __init__(self, device: QueueBackend, code: Code) -> None:
        self.device, self.code = device, code

    @abstractmethod
    def address(self, array: DeviceMemory) -> int:
        """What stands for the array among the parameters."""

    @abstractmethod
    def kernel(self, groups: int, block: bytes, arrays: list[DeviceMemory]) -> Enqueue:
        """`arrays` are those that the block names, and then the accumulators of the sums."""

    @abstractmethod
    def total(self, total: DeviceMemory, words: DeviceMemory, chunks: int) -> Enqueue: ...

    def launcher(self, work: Workload) -> Launcher:
        return _QueueLauncher(self, work)


class _QueueLauncher(Launcher):
    def __init__(self, program: QueueCode, work: Workload) -> None:
        self._program, self._groups = program, -(-work.tasks // program.code.schedule.warps)
        self._chunks, self._words = program.device.accumulators(work.sum_sizes)
        addresses = list(map(program.address, self._words))
        self._pack = block_packer(program.code, work, addresses, self._chunks)

    def bind(self, pointers: list[Any], numbers: list[Any]) -> Launch:
        program = self._program
        block = self._pack(list(map(program.address, pointers)), numbers)
        used = [*(pointers[array] for array in program.code.arrays), *self._words]
        steps = [program.kernel(self._groups, block, used)]
        for array, words in zip(program.code.sums, self._words, strict=True):
            steps.append(program.total(pointers[array], words, self._chunks))
        return _QueueLaunch(program.device, steps, keep_alive=(used, program))


@dataclass
class _QueueLaunch(Launch):
    backend: QueueBackend
    steps: list[Enqueue]
    keep_alive: Any

    def enqueue(self) -> list[Any]:
        return [step() for step in self.steps]

    def start(self) -> None:
        self.run(Tally())

    def run(self, tally: Tally) -> None:
        self.backend.report_later([self.enqueue()], tally.add)
