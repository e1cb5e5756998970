"""Recorded sequences of kernels, replayed without Python in the loop."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np

from fieldwright.backends.program import Replay
from fieldwright.errors import FieldwrightError
from fieldwright.launch.binding import Binding
from fieldwright.launch.scratch import clearing
from fieldwright.launch.timing import Region, state, synchronise_all
from fieldwright.storage.array import DeviceArray

_Path = tuple[str, ...]


def _along(root: Region, path: _Path) -> list[Region]:
    """The nested regions that a path names."""
    regions = [root]
    for name in path:
        regions.append(regions[-1].children[name])
    return regions[1:]


class _Segment:
    """The launches between two host steps. A region among them lasts as long as its kernels."""

    def __init__(self, bindings: list[tuple[_Path, Binding]]) -> None:
        self._bindings, self._device = bindings, bindings[0][1].device
        if any(binding.device is not self._device for _, binding in bindings):
            raise FieldwrightError("the kernels of a recorded sequence must share one back end")
        self._changes = {changed for _, binding in bindings for changed in binding.changes}
        self._guarded = [binding for _, binding in bindings if binding.compiled.faults]
        self._replay: Replay | None = None

    def prepare(self) -> Replay:
        """Wait for the compiler, and join the launches."""
        steps = [(path, *step) for path, binding in self._bindings for step in binding.steps()]
        self._calls = Counter(step[:2] for step in steps)
        rows = {key: row for row, key in enumerate(self._calls)}
        self._row_of_step = np.array([rows[step[:2]] for step in steps], dtype=int)
        self._watched = Counter(binding for _, binding in self._bindings if binding.is_watched)
        self._replay = self._device.sequence([launch for _, _, launch in steps])
        return self._replay

    def __call__(self, root: Region) -> None:
        self._device.catch_up()
        replay = self._replay or self.prepare()
        replay(self._account_to(root))
        for allocation in self._changes:
            allocation.changed()
        if errors := [error for binding in self._guarded if (error := binding.plan.error())]:
            raise errors[0]
        for binding, count in self._watched.items():
            if binding.is_watched:
                binding.report_launches(count)
            if not binding.is_watched:  # It may have a new schedule.
                self._replay = None

    def _account_to(self, root: Region) -> Callable[[np.ndarray], None]:
        """A GPU reports later, when the launches may have been joined anew."""
        calls, rows = self._calls, self._row_of_step

        def account(seconds: np.ndarray) -> None:
            totals = np.bincount(rows, seconds).tolist()
            for ((path, facts), count), total in zip(calls.items(), totals, strict=True):
                region = root
                for name in path:
                    region = region.children[name]
                    region.seconds += total
                tally = region.kernels[facts]
                tally.calls += count
                tally.seconds += total

        return account if root.is_kept else lambda seconds: None


def _run_on_host(path: _Path, function: Callable[[], Any], root: Region) -> None:
    regions = _along(root, path)
    synchronise_all()
    state.region, begin = regions[-1] if regions else root, time.perf_counter()
    try:
        function()
    finally:
        state.region = root
        synchronise_all()
        for region in regions:
            region.seconds += time.perf_counter() - begin


class Recording:
    """Kernel launches and host steps in order, as `fw.record` gives them. Call it to run them.

    The launches between host steps run as a CUDA graph, or from a loop in C. A kernel that
    needs messages between ranks is a host step.
    """

    def __init__(self) -> None:
        self._steps: list[tuple[_Path, Any]] = []
        #: The arrays made while recording, each with the number of steps before it.
        self._new_arrays: list[tuple[int, _Path, DeviceArray]] = []
        self._path: _Path = ()
        self._visits: Counter[_Path] = Counter()
        self._parts: list[Callable[[Region], None]] | None = None

    def _append(self, step: Binding | Callable[[], Any]) -> None:
        self._steps.append((self._path, step))

    def _note_new(self, array: DeviceArray) -> None:
        self._new_arrays.append((len(self._steps), self._path, array))

    def _clear_scratch(self) -> None:
        """Let each replay zero an array at the place where it was made, if it is scratch."""
        steps = [step for _, step in self._steps]
        while self._new_arrays:
            position, path, array = self._new_arrays.pop()
            if binding := clearing(array, steps[position:]):
                self._steps.insert(position, (path, binding))

    def _results_of(self, binding: Binding) -> Any:
        state.refuse_while_recording(f"take the result of {binding.facts.name}")

    @contextmanager
    def _region(self, name: str) -> Iterator[None]:
        self._path += (name,)
        self._visits[self._path] += 1
        yield
        self._path = self._path[:-1]

    def _finish(self) -> None:
        self._parts = []
        if self._new_arrays:  # What is scratch shows only at the first replay.
            return
        for is_launched, steps in itertools.groupby(self._steps, _is_launched):
            if is_launched:
                self._parts.append(segment := _Segment(list(steps)))
                if not state.compiles_ahead:
                    segment.prepare()
                continue
            for path, step in steps:
                function = step.run if isinstance(step, Binding) else step
                self._parts.append(partial(_run_on_host, path, function))

    def __call__(self) -> None:
        if self._parts is None:
            raise FieldwrightError("a sequence can be replayed only after its recording has ended")
        if self._new_arrays:
            self._clear_scratch()
            self._finish()
        if (outer := state.recording) is not None:
            outer._steps += [(outer._path + path, step) for path, step in self._steps]
            outer._visits.update({outer._path + path: n for path, n in self._visits.items()})
            return
        for path, visits in self._visits.items():
            _along(state.region, path)[-1].calls += visits
        for part in self._parts:
            part(state.region)


def _is_launched(entry: tuple[_Path, Any]) -> bool:
    return isinstance(entry[1], Binding) and not entry[1].shared


def record() -> AbstractContextManager[Recording]:
    """Record the kernels called in this block, without running them.

    Python numbers are fixed now, those that a formula reads from variables too. Buffers and random
    streams stay live. A field or buffer that is made and written in the block starts each replay
    at zero, unless it is filled before the first. The kernels compile in parallel.

    Returns:
        A context manager, whose `with` statement gives the `Recording`.

    Example:
        >>> with fw.record() as step:
        ...     smooth(lattice, g, f)
        ...     smooth(lattice, f, g)
        >>> for _ in range(1000):
        ...     step()
    """
    return recording_into(Recording())


@contextmanager
def recording_into(recording: Recording) -> Iterator[Recording]:
    state.refuse_while_recording("start another recording")
    state.recording = recording
    try:
        yield recording
    finally:
        state.recording = None
    recording._finish()


def host_step(function: Callable[[], Any]) -> None:
    """Call a function now or, while recording, at this place in every replay.

    Args:
        function: It takes nothing and may do anything, such as a solve of unknown length. To a
            gradient its results are constants.
    """
    if state.recording is None:
        function()
    else:
        state.recording._append(partial(function))
