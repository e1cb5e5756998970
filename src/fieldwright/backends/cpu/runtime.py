"""Loading and launching compiled C."""

from __future__ import annotations

import ctypes
import os
import platform
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from fieldwright.backends.base import HOST_MEMORY, Backend, Cache, Executable, Launch, Replay, Round
from fieldwright.backends.cpu.compiler import system_compiler
from fieldwright.backends.cpu.renderer import CpuRenderer
from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import DType, Graph, Memory, Node

# Tasks are dealt to threads in chunks that depend only on the domain. Each chunk has its own
# partial sums, so no total depends on the number of threads.
_TASKS_PER_CHUNK = 32
_MAX_CHUNKS = 1024
_MAX_PARTIAL_SUMS = 2**19
#: Below this many vector operations, a launch is over before other threads could join it.
_MIN_THREADED_WORK = 50_000
#: Smaller fields stay in the caches, where prefetching only costs instructions.
_PREFETCH_ABOVE_BYTES = 2**23

_TILES = ((2, 2, 2), (4, 4, 4), (4, 4, 1024), (1024, 2, 1024))

_REPLAY = """\
#include <time.h>
#ifdef _OPENMP
#include <omp.h>
int fw_threads(void) { return omp_get_max_threads(); }
#endif
static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}
void fw_replay(int count, void (**kernels)(void *), void **parameters, double *seconds) {
  double before = now();
  for (int i = 0; i < count; i++) {
    kernels[i](parameters[i]);
    double after = now();
    seconds[i] = after - before;
    before = after;
  }
}
"""


class _Team:
    """OpenMP's threads do not survive a fork, and a child would wait for them for ever."""

    def __init__(self) -> None:
        self._is_used = self._is_lost = False
        self._launches: weakref.WeakSet[_CpuLaunch] = weakref.WeakSet()
        os.register_at_fork(after_in_child=self._after_fork)

    def join(self, launch: _CpuLaunch, threads: int) -> None:
        """Let a launch run on several threads, unless this process has lost them."""
        if not self._is_lost:
            self._is_used, launch.block["threads"] = True, threads
            self._launches.add(launch)

    def _after_fork(self) -> None:
        self._is_lost = self._is_used
        for launch in self._launches:
            launch.block["threads"] = 1


_team = _Team()
_unload = ctypes.CDLL(None).dlclose


class CpuBackend(Backend):
    name = "cpu"
    _simd = True
    _member_gap = 37 * 128

    def __init__(self, threads: int | None) -> None:
        self._compiler = system_compiler()
        self._vector_bytes = self._compiler.vector_bytes
        try:
            self._library = self._compiler.load("fw_replay", _REPLAY, openmp=True)
            self._openmp = True
        except FieldwrightError:
            self._library = self._compiler.load("fw_replay", _REPLAY, openmp=False)
            self._openmp = False
        available = self._library.fw_threads() if self._openmp else 1
        sharers = 1 if os.environ.get("OMP_NUM_THREADS") else world._sharing_cores
        self.threads = threads or max(1, available // sharers)
        if self.threads > 1 and not self._openmp:
            raise FieldwrightError(
                f"{self.threads} threads need OpenMP, which {self._compiler.version} lacks here; "
                "install its OpenMP library or use one thread"
            )

    def describe(self) -> dict[str, Any]:
        cpuinfo = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
        return {
            "device": model[1] if model else platform.machine(),
            "cores": os.cpu_count(),
            "memory_gb": round(HOST_MEMORY / 1e9, 1),
            "threads": self.threads,
            "openmp": self._openmp,
            "vector_bits": 8 * self._vector_bytes,
            "compiler": self._compiler.version,
            "flags": " ".join(self._compiler.flags),
        }

    def caches(self) -> list[Cache]:
        found = {}
        for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
            with suppress(OSError):  # Some machines do not tell a size.
                kind, level, size = ((folder / n).read_text() for n in ("type", "level", "size"))
                if not kind.startswith("Instruction"):
                    found[f"L{int(level)}"] = 1024 * int(size.rstrip("K\n"))
        return [Cache(name, size, name != max(found)) for name, size in found.items()]

    def width(self, real: DType) -> int:
        return self._vector_bytes // (8 if real == "f64" else 4)

    def _limit_width(self, lanes: int) -> None:
        self._vector_bytes = 8 * lanes

    def _build(self, graph: Graph, schedule: Schedule) -> Executable:
        renderer = CpuRenderer(
            graph, self.width(graph.real), schedule, self._compiler.vector_registers
        )
        source = renderer.render()
        library = self._compiler.load(renderer.symbol, source, self._openmp, schedule.guided)
        return _CpuExecutable(self, renderer, source, library)

    def _schedule(self, footprint: int) -> Schedule:
        return Schedule(prefetch=footprint > _PREFETCH_ABOVE_BYTES)

    def _schedule_choices(self, plain: Schedule, points: int, batch: int) -> list[Round]:
        """Whether the processor's own prefetching is better differs from model to model."""
        traffic = [{"prefetch": ahead, "streaming_stores": True} for ahead in (True, False)]
        return [traffic, [{"prefetch": False}, {"streaming_stores": False}]] * plain.prefetch

    def _all_schedule_choices(self, points: int, batch: int, has_sums: bool) -> list[Round]:
        prefetches = [{"prefetch": ahead} for ahead in (True, False)]
        stores = [{"streaming_stores": streams} for streams in (True, False)]
        # The order of the tasks is that of a sum's terms.
        members = [{"members": n} for n in (2, 3, 4) if batch % n == 0 and not has_sums]
        tiles = [{"tile": tile} for tile in _TILES if not has_sums]
        return [prefetches, stores, members, tiles, prefetches]

    @cached_property
    def _narrower(self) -> Backend | None:
        if self._vector_bytes == 16:
            return None
        narrower = CpuBackend(self.threads)
        narrower._vector_bytes = self._vector_bytes // 2
        return narrower

    def identity(self) -> str:
        return super().identity() + self._compiler.macros

    def _sequence(self, launches: Sequence[Any]) -> Replay:
        pointers = ctypes.c_void_p * len(launches)
        kernels = pointers(*(ctypes.cast(launch.function, ctypes.c_void_p) for launch in launches))
        parameters = pointers(*(launch.parameters for launch in launches))
        seconds = np.zeros(len(launches))
        arguments = len(launches), kernels, parameters, ctypes.c_void_p(seconds.ctypes.data)

        def replay(report: Callable[[np.ndarray], None], keep_alive: Any = launches) -> None:
            self._library.fw_replay(*arguments)
            report(seconds)

        return replay


class _CpuExecutable(Executable):
    def __init__(
        self, backend: CpuBackend, renderer: CpuRenderer, source: str, library: ctypes.CDLL
    ) -> None:
        self._backend, self._renderer, self.source = backend, renderer, source
        self._library, self._function = library, library.fw_launch
        # A process may map only some thousand libraries, so that of a dropped kernel must go.
        weakref.finalize(library, _unload, ctypes.c_void_p(library._handle)).atexit = False
        self._function.restype = None

    def guided(self, train: Callable[[Executable], None]) -> Executable:
        backend = self._backend
        loaded = partial(_CpuExecutable, backend, self._renderer, self.source)
        arguments = self._renderer.symbol, self.source, backend._openmp
        return loaded(backend._compiler.load(*arguments, True, lambda own: train(loaded(own))))

    def bind(
        self, parameters: Mapping[Node, Any], arrays: Mapping[Memory, Any], tasks: int
    ) -> Launch:
        renderer = self._renderer
        slots = max((arrays[memory].size for memory in renderer.sums), default=1)
        chunks = min(-(-tasks // _TASKS_PER_CHUNK), _MAX_CHUNKS, -(-_MAX_PARTIAL_SUMS // slots))
        partials = {
            memory: self._backend._zeros(chunks * arrays[memory].size * renderer.lanes, np.float64)
            for memory in renderer.sums
        }
        block = renderer.parameter_block(
            {**parameters, **{memory: array.ctypes.data for memory, array in arrays.items()}},
            {
                memory: (array.ctypes.data, arrays[memory].size)
                for memory, array in partials.items()
            },
            tasks=tasks,
            chunks=chunks,
        )
        launch = _CpuLaunch(self._function, block, keep_alive=(arrays, partials, self))
        is_long = chunks > 1 and tasks * renderer.graph.node_count >= _MIN_THREADED_WORK
        if is_long and self._backend.threads > 1:
            _team.join(launch, self._backend.threads)
        return launch


class _CpuLaunch(Launch):
    def __init__(self, function: Any, block: np.ndarray, keep_alive: Any) -> None:
        self.function, self.parameters = function, ctypes.c_void_p(block.ctypes.data)
        self.block, self._keep_alive = block, keep_alive

    def start(self) -> None:
        self.function(self.parameters)
