"""Where the time goes: a tree of named regions, with the kernels that ran in each."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from fieldwright.backends.base import Backend, Executable, Tally
from fieldwright.errors import FieldwrightError
from fieldwright.ir.graph import Location


@dataclass(frozen=True, eq=False)
class KernelFacts:
    """A compiled kernel on one domain. Flops and compulsory bytes are for one launch."""

    name: str
    location: Location
    backend: Backend
    precision: str
    flops: int
    bytes: int
    registers: int | None
    local_bytes: int | None
    points: int
    #: The operations of each line of Python, for one point.
    lines: Mapping[Location, float]
    executable: Executable


class Region(Tally):
    """Its size depends on how many different things ran in it, and not on how often."""

    def __init__(self) -> None:
        super().__init__()
        self.children: defaultdict[str, Region] = defaultdict(Region)
        self.kernels: defaultdict[KernelFacts, Tally] = defaultdict(Tally)
        #: What it has sent to other ranks, and whether all its time is spent waiting for them.
        self.messages, self.bytes_sent, self.is_waiting = 0, 0, False

    def descendants(self) -> Iterator[Region]:
        """Itself too."""
        yield self
        for inner in self.children.values():
            yield from inner.descendants()


class _Forgetful(defaultdict[Any, Any]):
    """It gives one value for all keys, and keeps no key."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __missing__(self, key: Any) -> Any:
        return self._value


class _Unwatched(Region):
    """Outside any profile nothing is kept, so that dropped kernels are freed."""

    def __init__(self) -> None:
        super().__init__()
        self.children, self.kernels = _Forgetful(self), _Forgetful(Tally())


class _State(threading.local):
    """Each thread has its own."""

    #: Those on which any thread has made an array.
    backends: ClassVar[dict[Backend, None]] = {}

    def __init__(self) -> None:
        self.region: Region = _Unwatched()
        #: The sequence being recorded, if any. Kernels are then listed and not launched.
        self.recording: Any = None
        #: While `fieldwright tune` searches: what each launch is handed to.
        self.watcher: Any = None

    def usable_backends(self) -> list[Backend]:
        return [backend for backend in list(self.backends) if not backend._is_lost_to_fork]

    def synchronise(self) -> None:
        for backend in self.usable_backends():
            backend.synchronise()

    def refuse_while_recording(self, what: str) -> None:
        if self.recording is not None:
            raise FieldwrightError(
                f"cannot {what} while a sequence is being recorded, since nothing has run yet; "
                "keep the numbers in a Buffer and work on them in kernels"
            )


state = _State()


@contextmanager
def timed(inner: Region) -> Iterator[None]:
    state.synchronise()
    outer, state.region = state.region, inner
    begin = time.perf_counter()
    try:
        yield
    finally:
        state.region = outer
        state.synchronise()
        inner.calls += 1
        inner.seconds += time.perf_counter() - begin


@contextmanager
def unrecorded() -> Iterator[None]:
    """Run this block now even if a sequence is being recorded: for set-up that is done once."""
    recording, state.recording = state.recording, None
    try:
        yield
    finally:
        state.recording = recording


@contextmanager
def set_up(name: str) -> Iterator[None]:
    """A region of the profile that is no part of any recording."""
    with unrecorded(), timed(state.region.children[name]):
        yield


@contextmanager
def waiting(name: str) -> Iterator[None]:
    """For other ranks. The device goes on working."""
    inner, begin = state.region.children[name], time.perf_counter()
    yield
    inner.calls, inner.is_waiting = inner.calls + 1, True
    inner.seconds += time.perf_counter() - begin


@contextmanager
def region(name: str) -> Iterator[None]:
    """Give a part of the work a name in the profile. Regions nest.

    On a GPU both ends wait for the device, except within a recorded sequence.
    """
    recording = state.recording
    if recording is not None:
        with recording._region(name):
            yield
        return
    with ExitStack() as ranges:
        for backend in state.usable_backends():
            ranges.enter_context(backend._range(name))
        with timed(state.region.children[name]):
            yield
