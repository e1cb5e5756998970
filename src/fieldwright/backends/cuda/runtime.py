"""Loading, launching and timing CUDA kernels."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fieldwright.backends.base import (
    BackendUnavailable,
    Cache,
    Executable,
    Launch,
    Mailbox,
    Replay,
    Tally,
)
from fieldwright.backends.cuda import compiler
from fieldwright.backends.cuda.renderer import CudaRenderer
from fieldwright.backends.gpu import SUM_WORDS, GpuBackend
from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import Graph, Memory, Node

#: One replay in this many runs kernel by kernel, to learn how the time of the graph divides.
_SAMPLE_EVERY = 64


class CudaBackend(GpuBackend):
    name = "cuda"

    def __init__(self, threads: int | None) -> None:
        try:
            import cupy

            if world.size > 1:
                cupy.cuda.Device(
                    world._rank_on_node % max(1, cupy.cuda.runtime.getDeviceCount())
                ).use()
            self._architecture = f"sm_{cupy.cuda.Device().compute_capability}"
            self._compiler_version = compiler.version()
        except ImportError as error:
            raise BackendUnavailable(
                "the cuda back end needs an NVIDIA GPU and the package's `cuda` extra; "
                f"{error.name or 'cupy'} cannot be imported"
            ) from error
        except RuntimeError as error:
            raise BackendUnavailable(f"the cuda back end found no usable GPU: {error}") from error
        super().__init__()
        self._xp, self._device = cupy, cupy.cuda.Device()

    def _attach(self) -> None:
        super()._attach()
        if threading.current_thread() is not threading.main_thread():
            self._device.use()  # Each new thread starts on the first GPU.

    def describe(self) -> dict[str, Any]:
        cuda = self._xp.cuda
        properties = cuda.runtime.getDeviceProperties(cuda.Device().id)
        return {
            "device": properties["name"].decode(),
            "architecture": self._architecture,
            "memory_gb": round(properties["totalGlobalMem"] / 1e9, 1),
            "compiler": self._compiler_version,
        }

    def _zeros(self, count: int, dtype: Any) -> Any:
        try:
            return self._xp.zeros(count, dtype)
        except MemoryError as error:
            raise FieldwrightError(f"the GPU has no room for another field: {error}") from error

    def _to_host(self, array: Any) -> np.ndarray:
        return array.get()  # type: ignore[no-any-return]

    def _from_anywhere(self, array: Any) -> Any:
        return self._xp.asarray(array)

    def _mailbox(self, array: Any) -> Mailbox:
        return (Mailbox if world._is_cuda_aware else _PinnedMailbox)(array)

    def _build(self, graph: Graph, schedule: Schedule) -> Executable:
        return _CudaExecutable(self, CudaRenderer(graph, schedule), schedule.warps)

    def _timed(
        self, steps: Sequence[Callable[[], None]], report: Callable[[np.ndarray], None]
    ) -> None:
        """Start the steps between events."""
        events = [self._xp.cuda.Event() for _ in range(len(steps) + 1)]
        events[0].record()
        for step, event in zip(steps, events[1:], strict=True):
            step()
            event.record()
        self._report_later(events, report)

    def _seconds(self, events: Any) -> np.ndarray:
        events[-1].synchronize()
        return np.array([1e-3 * self._xp.cuda.get_elapsed_time(*pair) for pair in pairwise(events)])

    def synchronise(self) -> None:
        self._report_until(0)
        self._xp.cuda.get_current_stream().synchronize()

    @contextmanager
    def _range(self, name: str) -> Iterator[None]:
        from cupy.cuda import nvtx

        nvtx.RangePush(name)
        try:
            yield
        finally:
            nvtx.RangePop()

    def caches(self) -> list[Cache]:
        return [Cache("L2", self._xp.cuda.Device().attributes["L2CacheSize"], is_private=False)]

    def _sequence(self, launches: Sequence[Launch]) -> Replay:
        return _GraphReplay(self, launches)


class _PinnedMailbox(Mailbox):
    """For an MPI library that cannot reach the device."""

    def __init__(self, array: Any) -> None:
        import cupyx

        super().__init__(cupyx.empty_like_pinned(array))
        self._array = array

    def before_sending(self) -> None:
        self._array.get(out=self.memory)

    def after_receiving(self) -> None:
        self._array.set(self.memory)


class _GraphReplay:
    def __init__(self, backend: CudaBackend, launches: Sequence[Launch]) -> None:
        self._backend, self._steps = backend, [launch.start for launch in launches]
        with backend._xp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            for step in self._steps:
                step()
            self._graph = stream.end_capture()
        self._replays = 0

    def __call__(self, report: Callable[[np.ndarray], None]) -> None:
        def sampled(seconds: np.ndarray) -> None:
            self._shares = seconds / seconds.sum()
            report(seconds)

        # The first launch of a kernel also loads it, so the second replay is a sample too.
        if self._replays == 1 or self._replays % _SAMPLE_EVERY == 0:
            self._backend._timed(self._steps, sampled)
        else:
            self._backend._timed([self._graph.launch], lambda total: report(total * self._shares))
        self._replays += 1


class _CudaExecutable(Executable):
    def __init__(self, backend: CudaBackend, renderer: CudaRenderer, warps: int) -> None:
        self._backend, self._renderer, self._warps = backend, renderer, warps
        self.source = renderer.render()
        path = compiler.cached_cubin(renderer.symbol, self.source, backend._architecture)
        module = backend._xp.RawModule(path=str(path))
        self._kernel = module.get_function(renderer.mangled_symbol)
        self._total: Any = module.get_function(renderer.total_symbol) if renderer.sums else None
        self.registers, self.local_bytes = self._kernel.num_regs, self._kernel.local_size_bytes

    def bind(
        self, parameters: Mapping[Node, Any], arrays: Mapping[Memory, Any], tasks: int
    ) -> Launch:
        sums = {memory: arrays[memory] for memory in self._renderer.sums}
        chunks, partials = self._backend._accumulators(sums)
        block = self._renderer.parameter_block(
            {**parameters, **{memory: array.data.ptr for memory, array in arrays.items()}},
            {memory: (array.data.ptr, sums[memory].size) for memory, array in partials.items()},
            tasks=tasks,
            chunks=chunks,
        )
        steps = [partial(self._kernel, (-(-tasks // self._warps),), (32 * self._warps,), (block,))]
        for memory, total in sums.items():
            arguments = total, partials[memory], np.int32(chunks)
            steps.append(partial(self._total, (total.size,), (SUM_WORDS,), arguments))
        return _CudaLaunch(self._backend, steps, keep_alive=arrays)


class _CudaLaunch(Launch):
    def __init__(self, backend: CudaBackend, steps: Sequence[Any], keep_alive: Any) -> None:
        self._backend, self._steps, self._keep_alive = backend, steps, keep_alive

    def start(self) -> None:
        for step in self._steps:
            step()

    def run(self, tally: Tally) -> None:
        self._backend._timed([self.start], tally.add)
