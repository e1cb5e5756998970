"""A kernel on its way through a back end: `Code`, `LoadedCode`, `Launcher` and `Launch`."""

from __future__ import annotations

import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import Graph

#: Runs several launches, and hands the seconds of each to its argument, now or later.
Replay = Callable[[Callable[[np.ndarray], None]], None]


@dataclass(frozen=True)
class Code:
    """The source of a kernel, and the layout of the block of parameters that it takes."""

    symbol: str
    source: str
    schedule: Schedule
    #: How many arrays a launch is given, which of them the block names, and which are sums.
    array_count: int
    arrays: Sequence[int] = ()
    sums: Sequence[int] = ()
    #: The block's format, for the module `struct`.
    block: str = ""
    #: About how many operations one task does, and on how many lanes.
    operations: int = 0
    lanes: int = 1
    #: An interpreter runs the graph itself. Such code cannot be stored.
    graph: Graph | None = None


class Given(NamedTuple):
    """A parameter that each call gives anew, as the number at this position."""

    position: int


class Workload(NamedTuple):
    """What all launches of one `Launcher` have in common."""

    tasks: int
    #: The value of each of the graph's parameters, or `Given`.
    parameters: list[Any]
    #: How many numbers each of the code's sums has.
    sum_sizes: list[int]


@dataclass
class Tally:
    """Calls of one kernel and the time they took. A device adds the time once it is known."""

    calls: int = 0
    seconds: float = 0.0

    def add(self, seconds: np.ndarray) -> None:
        self.seconds += float(seconds.sum())


class Launch(ABC):
    """A kernel with all of its arguments in place. Whoever made it keeps the arrays alive."""

    @abstractmethod
    def start(self) -> None:
        """Run it, or put it into the device's queue."""

    def run(self, tally: Tally) -> None:
        """Start it, and add its time to the tally."""
        begin = time.perf_counter()
        self.start()
        tally.seconds += time.perf_counter() - begin


class Launcher(ABC):
    """A kernel with its launch geometry and the work space of its sums, but with no argument."""

    @abstractmethod
    def bind(self, pointers: list[Any], numbers: list[Any]) -> Launch:
        """Patch in the arrays, each as `Device.pointer` gave it, and the numbers of one call."""

    def start(self, pointers: list[Any], numbers: list[Any]) -> None:
        """Launch once with these arguments."""
        self.bind(pointers, numbers).start()


class LoadedCode(ABC):
    """Compiled code that is loaded on a device."""

    #: Registers and bytes of local memory for each thread, where the device tells.
    registers: int | None = None
    local_bytes: int | None = None

    @abstractmethod
    def launcher(self, work: Workload) -> Launcher: ...


def block_packer(
    code: Code, work: Workload, partial_sums: Sequence[int], chunks: int, threads: int = 1
) -> Callable[[list[Any], list[Any]], bytes]:
    """A function from the addresses and numbers of a call to its block of parameters.

    `partial_sums` has the address of each sum's work space, which is divided into `chunks`.
    """
    sums = [n for pair in zip(partial_sums, work.sum_sizes, strict=True) for n in pair]
    fixed = [*work.parameters, *sums, work.tasks, chunks, threads]
    first_number = code.array_count + len(fixed)
    positions = [
        first_number + value.position if isinstance(value, Given) else code.array_count + k
        for k, value in enumerate(fixed)
    ]
    members, pack = itemgetter(*code.arrays, *positions), struct.Struct(code.block).pack
    return lambda addresses, numbers: pack(*members(addresses + fixed + numbers))
