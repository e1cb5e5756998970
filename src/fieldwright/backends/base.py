"""What users see of a back end, and the `Device` protocol that each back end meets."""

from __future__ import annotations

import json
import os
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fieldwright.backends.program import Code, Launch, LoadedCode, Replay, Tally
from fieldwright.comm import process, world
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.layouts import Layout
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import DType, Graph

HOST_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
#: Changes of a schedule, of which the tuner keeps the best.
Round = list[dict[str, Any]]
#: A launch that waits for the compiler. Calling it waits, and gives the function that launches.
Postponed = Callable[[], Callable[[], None]]


class BackendUnavailable(FieldwrightError):
    """This machine lacks something that the back end needs."""


def as_numpy(array: Any) -> np.ndarray:
    """A CuPy array, or anything that NumPy takes."""
    return array.get() if hasattr(array, "__cuda_array_interface__") else np.asarray(array)


class Cache(NamedTuple):
    name: str
    bytes: int
    #: Whether each core has one of its own.
    is_private: bool


class MessageBuffer:
    """An array as MPI sees it. This kind is the array itself."""

    def __init__(self, array: Any) -> None:
        self.memory = array

    def before_sending(self) -> None: ...

    def after_receiving(self) -> None: ...


class Backend(ABC):
    """A place where fields live and kernels run. Get one from `fw.use` or `fw.current_backend`.

    Attributes:
        name: "cpu", "cuda", "opencl", "sycl" or "numpy".
        threads: How many threads of the CPU it uses.
        is_gpu: Whether it has very many threads with few registers each, and memory of its own.
    """

    name: str
    threads = 1
    is_gpu = False

    @property
    def concurrency(self) -> int:
        """About how many points it works on at once."""
        return 16 * self.threads

    @property
    def memory(self) -> int:
        """The bytes that fields can take: all of a GPU's, or this rank's share of the host's."""
        return HOST_MEMORY // process.ranks_on_node

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Say what it runs on.

        Returns:
            The names of the device and the compiler, with their sizes and versions.
        """

    @abstractmethod
    def synchronise(self) -> None:
        """Wait until everything launched has finished."""

    def __repr__(self) -> str:
        return f"<{self.name} back end>"


class Device(Backend):
    """A back end as the core sees it. The defaults here suit one whose memory is the host's."""

    #: The array module that holds its memory, or a copy of that.
    xp: Any = np
    #: Whether lanes are the elements of explicit vectors, so that loads should be whole vectors.
    is_simd = False
    #: Bytes between the members of a batch, which would otherwise fall into the same cache sets.
    member_gap = 0
    #: A field of this size does not fit any cache.
    streaming_bytes = 160 * 2**20
    #: That of the lattice on which benchmarks run by default.
    benchmark_extent = 16
    #: Bytes a second, roughly. The tuner estimates from it how long a kernel has run.
    nominal_bandwidth = 2e10
    #: A kernel whose arguments are no larger is tuned only by `fieldwright tune`.
    untuned_bytes = 0
    #: What names its binaries in the cache. An interpreter has none.
    binary_suffix = ""
    #: Whether `compile` may run on other threads.
    compiles_in_threads = False
    #: Without a compiler only the cache's binaries run, and `compile` says what is missing.
    can_compile = True
    #: Whether kernels may take other schedules and options than the default ones.
    can_tune = True

    def __init__(self) -> None:
        #: Launches that were asked for before their code was ready, in order.
        self.backlog: deque[Postponed] = deque()
        self._catching_up = threading.Lock()
        self._matches_other_ranks = False

    # Threads, processes and ranks.

    @property
    def is_lost_to_fork(self) -> bool:
        """Whether this process is a fork of the one that holds the device."""
        return False

    def attach(self) -> None:
        """Before any use of the device: make it this thread's, or refuse."""

    def match_other_ranks(self) -> None:
        """Agree on a vector width, since ranks send each other memory as it lies."""
        if self._matches_other_ranks:
            return
        own = f"{self.name} on a {'GPU' if self.is_gpu else 'CPU'}", self.width("f64")
        kinds, widths = zip(*world.gather(own), strict=True)
        if len(set(kinds)) > 1:
            found = ", ".join(sorted(set(kinds)))
            raise FieldwrightError(f"the ranks have different back ends: {found}")
        self.limit_width(min(widths))
        self._matches_other_ranks = True

    def limit_width(self, lanes: int) -> None:
        """Use no more lanes than this in double precision, if that is a choice."""

    # Memory.

    @abstractmethod
    def width(self, real: DType) -> int:
        """The number of lanes of a task."""

    def native_layout(self, real: DType, itemsize: int, size: int) -> Layout:
        """The fastest layout for elements of `size` numbers of `itemsize` bytes."""
        return Layout(self.width(real))

    def zeros(self, count: int, dtype: Any) -> Any:
        """A flat array on the device. It can be sliced, and a slice can be assigned to."""
        size = count * np.dtype(dtype).itemsize
        if size > HOST_MEMORY:
            raise FieldwrightError(
                f"a field needs {size / 1e9:.1f} GB, "
                f"and this machine has {HOST_MEMORY / 1e9:.1f} GB"
            )
        raw = np.zeros(size + 128, np.uint8)
        start = -raw.ctypes.data % 128
        return raw[start : start + size].view(dtype)

    def pointer(self, array: Any) -> Any:
        """What stands for an array in `Launcher.bind`."""
        return array

    def to_host(self, array: Any) -> np.ndarray:
        """Its numbers in NumPy, which need not be a copy."""
        return array  # type: ignore[no-any-return]

    def to_xp(self, array: Any) -> Any:
        """A NumPy or CuPy array as one of `xp`."""
        return as_numpy(array)

    def fill(self, array: Any, numbers: np.ndarray) -> None:
        """Copy numbers of the same type and count from the host."""
        array[:] = numbers

    def opened(self, array: Any, write: bool) -> AbstractContextManager[Any]:
        """The numbers of a device's array as an array of `xp`, within a `with` block."""
        return nullcontext(array)

    def reorder(self, stored: Any, plain: Any, write: bool) -> None:
        """Copy into a view of a field's memory, or out of it. Both arrays are of `xp`."""
        if write:
            stored[...] = plain
        else:
            plain[...] = stored

    def message_buffer(self, array: Any) -> MessageBuffer:
        return MessageBuffer(array)

    # From a graph to a program.

    @abstractmethod
    def generate(self, graph: Graph, schedule: Schedule) -> Code:
        """Write the source of a kernel."""

    def toolchain(self) -> list[str]:
        """All that code and binaries depend on, apart from the graph and the schedule."""
        return [json.dumps(self.describe())]

    def compile(self, code: Code) -> bytes:
        """The binary, which the core keeps in the cache."""
        raise NotImplementedError

    def compile_guided(self, code: Code, train: Callable[[LoadedCode], None]) -> bytes | None:
        """A binary built by the compiler's counts of what `train` runs, if the compiler can."""
        return None

    @abstractmethod
    def load(self, code: Code, file: Path, binary: bytes) -> LoadedCode:
        """Load a binary. The file starts with it."""

    # Running.

    def sequence(self, launches: Sequence[Launch]) -> Replay:
        """Join launches, to be replayed with as little of Python as can be."""

        def replay(report: Callable[[np.ndarray], None]) -> None:
            tallies = [Tally() for _ in launches]
            for launch, tally in zip(launches, tallies, strict=True):
                launch.run(tally)
            report(np.array([tally.seconds for tally in tallies]))

        return replay

    def wait(self) -> None:
        """Wait for all that is in the device's own queue, and report its times."""

    def catch_up(self) -> None:
        """Attach, and launch the backlog. Whatever reads or writes an array must follow this."""
        self.attach()
        if not self.backlog:
            return
        with self._catching_up:
            while self.backlog:
                try:
                    launch = self.backlog[0]()  # After Ctrl-C in here, nothing is lost.
                except FieldwrightError:
                    self.backlog.clear()
                    raise
                try:
                    launch()
                finally:
                    self.backlog.popleft()  # Only now, so that other threads wait for it.

    def synchronise(self) -> None:
        self.catch_up()
        self.wait()

    # Measuring and tuning.

    def identity(self) -> str:
        """All that its speed depends on."""
        return json.dumps([self.name, self.describe(), self.toolchain()])

    def caches(self) -> list[Cache]:
        return []

    def profiler_range(self, name: str) -> AbstractContextManager[None]:
        """Shows a region to the device's own profiler."""
        return nullcontext()

    @property
    def architecture(self) -> str:
        """The family of devices, if the package may have schedules for it."""
        return ""

    def default_schedule(self, footprint: int) -> Schedule:
        """The schedule of a kernel that is not tuned, given the bytes of its arguments."""
        return Schedule()

    def schedule_rounds(self, points: int, batch: int, has_sums: bool) -> list[Round]:
        """Changes for the tuner to try. Each round starts from the best schedule so far."""
        return []

    def allows(self, schedule: Schedule) -> bool:
        return True

    @property
    def narrower(self) -> Device | None:
        """The same with vectors of half the width."""
        return None
