"""What OpenCL and SYCL share: work-groups, a queue of commands, and memory beyond NumPy."""

from __future__ import annotations

import resource
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import numpy as np

from fieldwright.backends.base import Backend, Executable, Launch, Mailbox, Replay, Round, Tally
from fieldwright.backends.gpu import LANES, SUM_WORDS, GpuBackend, GpuRenderer
from fieldwright.geometry.layouts import Layout
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import DType, Graph, Memory, Node, kernel_error, walk

SUMS = f"#define FW_WORDS {SUM_WORDS}\n" + files(__package__).joinpath("work_groups.h").read_text()
#: Puts one kernel into the queue, and gives its event.
Enqueue = Callable[[], Any]
#: The stack of a new thread where the shell sets no limit.
_DEFAULT_STACK_BYTES = 2**21


def _local_bytes(graph: Graph) -> int:
    """Those of one site's local arrays, with the functions that it calls."""
    called = {node.attr for node in walk(graph.root) if node.op == "call"}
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
            place = f"{self.accumulators(node.attr.memory)}, {self.slot(offset, k)}"
            term = f"live && {self.name(mask)} ? {self.name(value)} : 0.0"
            self.write(f"fw_sum(item, terms, slots, {place}, {int(offset.varying)}, {term});")


@dataclass(frozen=True)
class DeviceArray:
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

    def __getitem__(self, part: slice) -> DeviceArray:
        start, stop, _ = part.indices(self.size)
        return replace(self, start=self.start + start, size=stop - start)

    def __setitem__(self, part: slice, values: Any) -> None:
        host = self.backend._to_host(values)
        self.backend._copy(self[part], np.ascontiguousarray(host, self.dtype), to_device=True)


class _HostMailbox(Mailbox):
    def __init__(self, array: DeviceArray) -> None:
        super().__init__(np.zeros(array.size, array.dtype))
        self._array = array

    def before_sending(self) -> None:
        self._array.backend._copy(self._array, self.memory, to_device=False)

    def after_receiving(self) -> None:
        self._array[:] = self.memory


class QueueBackend(GpuBackend):
    def __init__(self, is_gpu: bool, max_group_size: int) -> None:
        super().__init__()
        self.is_gpu, self._max_group_size = is_gpu, max_group_size
        if not is_gpu:
            self.streaming_bytes = Backend.streaming_bytes
            self.benchmark_extent = Backend.benchmark_extent

    @abstractmethod
    def _allocate(self, size: int) -> Any:
        """That many zero bytes, which are freed with the object."""

    @abstractmethod
    def _copy(self, array: DeviceArray, host: np.ndarray, to_device: bool) -> None:
        """After all that is in the queue, and before returning."""

    @abstractmethod
    def _event_seconds(self, event: Any) -> float:
        """Wait for a kernel. It is asked once for each event."""

    def _native_layout(self, real: DType, itemsize: int, size: int) -> Layout:
        """On a CPU, work-items become SIMD lanes, which want each number by itself."""
        return super()._native_layout(real, itemsize, size) if self.is_gpu else Layout(LANES)

    def _schedule_choices(self, plain: Schedule, points: int, batch: int) -> list[Round]:
        return super()._schedule_choices(plain, points, batch) if self.is_gpu else []

    def _allows(self, schedule: Schedule) -> bool:
        hints = schedule.registers or schedule.streaming or schedule.streaming_stores
        return LANES * schedule.warps <= self._max_group_size and not hints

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

    def _zeros(self, count: int, dtype: Any) -> DeviceArray:
        dtype = np.dtype(dtype)
        return DeviceArray(self, self._allocate(count * dtype.itemsize), dtype, 0, count)

    def _to_host(self, array: Any) -> np.ndarray:
        if not isinstance(array, DeviceArray):
            return array  # type: ignore[no-any-return]
        self._copy(array, host := np.empty(array.size, array.dtype), to_device=False)
        return host

    @contextmanager
    def _opened(self, array: Any, write: bool) -> Iterator[np.ndarray]:
        yield (host := self._to_host(array))
        if write:
            array[:] = host

    def _mailbox(self, array: Any) -> Mailbox:
        return _HostMailbox(array)

    def _seconds(self, events: Any) -> np.ndarray:
        return np.array([sum(map(self._event_seconds, of_launch)) for of_launch in events])

    def _sequence(self, launches: Sequence[Any]) -> Replay:
        return lambda report: self._report_later([launch.enqueue() for launch in launches], report)

    def synchronise(self) -> None:
        self._report_until(0)


class QueueExecutable(Executable):
    def __init__(self, backend: QueueBackend, renderer: WorkGroupRenderer) -> None:
        self._backend, self._renderer, self.source = backend, renderer, renderer.render()

    @abstractmethod
    def _address(self, array: DeviceArray) -> int:
        """What stands for it among the parameters."""

    @abstractmethod
    def _kernel(self, groups: int, block: np.ndarray, arrays: list[DeviceArray]) -> Enqueue:
        """`arrays` are the renderer's memories, and then the accumulators of its sums."""

    @abstractmethod
    def _total(self, total: DeviceArray, words: DeviceArray, chunks: int) -> Enqueue: ...

    def bind(
        self, parameters: Mapping[Node, Any], arrays: Mapping[Memory, Any], tasks: int
    ) -> Launch:
        renderer = self._renderer
        chunks, words = self._backend._accumulators({m: arrays[m] for m in renderer.sums})
        block = renderer.parameter_block(
            {**parameters, **{memory: self._address(array) for memory, array in arrays.items()}},
            {
                memory: (self._address(array), arrays[memory].size)
                for memory, array in words.items()
            },
            tasks,
            chunks,
        )
        used = [*(arrays[memory] for memory in renderer.memories), *words.values()]
        steps = [self._kernel(-(-tasks // renderer.schedule.warps), block, used)]
        steps += [self._total(arrays[memory], array, chunks) for memory, array in words.items()]
        return _QueueLaunch(self._backend, steps, used)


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
        self.backend._report_later([self.enqueue()], tally.add)
