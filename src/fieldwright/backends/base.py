"""What every back end provides."""

from __future__ import annotations

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.layouts import Layout
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import DType, Graph, Memory, Node

HOST_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class BackendUnavailable(FieldwrightError):
    """This machine lacks something that the back end needs."""


@dataclass
class Tally:
    """Calls of one kernel and the time they took. A device adds the time once it is known."""

    calls: int = 0
    seconds: float = 0.0

    def add(self, seconds: np.ndarray) -> None:
        self.seconds += float(seconds.sum())


class Cache(NamedTuple):
    name: str
    bytes: int
    #: Whether each core has one of its own.
    is_private: bool


class Launch(ABC):
    """A compiled kernel with all of its arguments in place."""

    @abstractmethod
    def start(self) -> None: ...

    def run(self, tally: Tally) -> None:
        begin = time.perf_counter()
        self.start()
        tally.seconds += time.perf_counter() - begin


#: Runs several launches, and hands the seconds of each to its argument, now or later.
Replay = Callable[[Callable[[np.ndarray], None]], None]
#: Changes of a schedule, of which the tuner keeps the best.
Round = list[dict[str, Any]]


class Executable(ABC):
    """A compiled kernel."""

    source: str
    #: Registers and bytes of local memory for each thread, where the device tells.
    registers: int | None = None
    local_bytes: int | None = None

    @abstractmethod
    def bind(
        self, parameters: Mapping[Node, Any], arrays: Mapping[Memory, Any], tasks: int
    ) -> Launch: ...

    def guided(self, train: Callable[[Executable], None]) -> Executable | None:
        """A build by the compiler's counts of what `train` runs, if the compiler can."""
        return None


class Mailbox:
    """An array as MPI sees it. This one is the array itself."""

    def __init__(self, array: Any) -> None:
        self.memory = array

    def before_sending(self) -> None: ...

    def after_receiving(self) -> None: ...


class Backend(ABC):
    """A place where fields live and kernels run. Get one from `fw.use`."""

    name: str
    threads = 1
    #: Whether it has very many threads with few registers each, and memory of its own.
    is_gpu = False
    #: The array module that holds this back end's memory.
    _xp: Any = np
    #: Whether lanes are the elements of explicit vectors, so that loads should be whole vectors.
    _simd = False
    #: A field of this size does not fit any cache.
    streaming_bytes = 160 * 2**20
    #: That of the lattice on which benchmarks run by default.
    benchmark_extent = 16
    #: Bytes between the members of a batch, which would otherwise fall into the same cache sets.
    _member_gap = 0
    _matches_other_ranks = False

    @property
    def concurrency(self) -> int:
        """About how many points it works on at once."""
        return 16 * self.threads

    def _match_other_ranks(self) -> None:
        """Ranks send each other memory as it lies, so they must lay out split fields alike."""
        if self._matches_other_ranks:
            return
        kinds, widths = zip(
            *world.gather(((self.name, self.is_gpu), self.width("f64"))), strict=True
        )
        if len(set(kinds)) > 1:
            found = {f"{name} on a {'GPU' if is_gpu else 'CPU'}" for name, is_gpu in kinds}
            raise FieldwrightError(
                f"the ranks have different back ends: {', '.join(sorted(found))}"
            )
        self._limit_width(min(widths))
        self._matches_other_ranks = True

    def _limit_width(self, lanes: int) -> None:  # noqa: B027
        """Use no more lanes than this in double precision, if that is a choice."""

    @property
    def _is_lost_to_fork(self) -> bool:
        """Whether this process is a fork of the one that holds the device."""
        return False

    def _attach(self) -> None:  # noqa: B027
        """Before any use of the device: make it this thread's, or refuse."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The device and the compiler."""

    @abstractmethod
    def width(self, real: DType) -> int:
        """The number of lanes of a task."""

    @abstractmethod
    def _build(self, graph: Graph, schedule: Schedule) -> Executable: ...

    def _schedule(self, footprint: int) -> Schedule:
        """The schedule of a kernel that is not tuned, given the bytes of its arguments."""
        return Schedule()

    def _schedule_choices(self, plain: Schedule, points: int, batch: int) -> list[Round]:
        """Rounds of changes for the tuner to try. Each starts from the best schedule so far."""
        return []

    def _all_schedule_choices(self, points: int, batch: int, has_sums: bool) -> list[Round]:
        """Those of `fieldwright tune`, which has more time."""
        return self._schedule_choices(Schedule(), points, batch)

    @property
    def _narrower(self) -> Backend | None:
        """The same with vectors of half the width."""
        return None

    def identity(self) -> str:
        """All that its speed depends on."""
        return json.dumps([self.name, self.describe()])

    def _allows(self, schedule: Schedule) -> bool:
        return True

    def _native_layout(self, real: DType, itemsize: int, size: int) -> Layout:
        """The fastest layout for elements of `size` numbers of `itemsize` bytes."""
        return Layout(self.width(real))

    def _zeros(self, count: int, dtype: Any) -> Any:
        size = count * np.dtype(dtype).itemsize
        if size > HOST_MEMORY:
            raise FieldwrightError(
                f"a field needs {size / 1e9:.1f} GB, "
                f"and this machine has {HOST_MEMORY / 1e9:.1f} GB"
            )
        raw = np.zeros(size + 128, np.uint8)
        start = -raw.ctypes.data % 128
        return raw[start : start + size].view(dtype)

    def _to_host(self, array: Any) -> np.ndarray:
        return array  # type: ignore[no-any-return]

    def _opened(self, array: Any, write: bool) -> AbstractContextManager[Any]:
        """Its numbers as an array of `_xp`."""
        return nullcontext(array)

    def _mailbox(self, array: Any) -> Mailbox:
        return Mailbox(array)

    def _from_anywhere(self, array: Any) -> Any:
        """A NumPy or CuPy array as one of this back end."""
        return array.get() if hasattr(array, "__cuda_array_interface__") else np.asarray(array)

    def _sequence(self, launches: Sequence[Launch]) -> Replay:
        def replay(report: Callable[[np.ndarray], None]) -> None:
            tallies = [Tally() for _ in launches]
            for launch, tally in zip(launches, tallies, strict=True):
                launch.run(tally)
            report(np.array([tally.seconds for tally in tallies]))

        return replay

    def _range(self, name: str) -> AbstractContextManager[None]:
        """Shows a region to the device's own profiler."""
        return nullcontext()

    def caches(self) -> list[Cache]:
        return []

    def synchronise(self) -> None:  # noqa: B027
        """Wait until everything launched has finished."""

    def __repr__(self) -> str:
        return f"<{self.name} back end>"
