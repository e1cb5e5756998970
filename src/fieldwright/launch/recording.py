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

from fieldwright.backends.base import Backend
from fieldwright.errors import FieldwrightError
from fieldwright.launch.kernel import BoundKernel
from fieldwright.launch.scratch import clearing
from fieldwright.launch.timing import Region, state

_Path = tuple[str, ...]


def _along(root: Region, path: _Path) -> list[Region]:
    """The nested regions that a path names."""
    regions = [root]
    for name in path:
        regions.append(regions[-1].children[name])
    return regions[1:]


class _Segment:
    """The launches between two host steps. A region among them lasts as long as its kernels."""

    def __init__(self, kernels: list[tuple[_Path, BoundKernel]]) -> None:
        steps = [(path, *step) for path, bound in kernels for step in bound._steps]
        backends = {facts.backend for _, facts, _ in steps}
        if len(backends) > 1:
            raise FieldwrightError("the kernels of a recorded sequence must share one back end")
        self._calls = Counter(step[:2] for step in steps)
        rows = {key: row for row, key in enumerate(self._calls)}
        self._row_of_step = np.array([rows[step[:2]] for step in steps], dtype=int)
        self._changes = {storage for _, bound in kernels for storage in bound._changes}
        self._guarded = [bound for _, bound in kernels if bound._fault]
        backend, launches = backends.pop(), [launch for _, _, launch in steps]
        self._backend = backend
        # The tuner's launches run Python, so they go one by one.
        self._replay = (Backend if state.watcher else type(backend))._sequence(backend, launches)

    def __call__(self, root: Region) -> None:
        self._backend._attach()
        self._replay(partial(self._account, root))
        for storage in self._changes:
            storage.changed()
        if errors := [error for bound in self._guarded if (error := bound._error())]:
            raise errors[0]

    def _account(self, root: Region, seconds: np.ndarray) -> None:
        totals = np.bincount(self._row_of_step, seconds).tolist()
        for ((path, facts), calls), total in zip(self._calls.items(), totals, strict=True):
            region = root
            for region in _along(root, path):
                region.seconds += total
            region.kernels[facts].calls += calls
            region.kernels[facts].seconds += total


def _run_on_host(path: _Path, function: Callable[[], Any], root: Region) -> None:
    regions = _along(root, path)
    state.synchronise()
    state.region, begin = regions[-1] if regions else root, time.perf_counter()
    try:
        function()
    finally:
        state.region = root
        state.synchronise()
        for region in regions:
            region.seconds += time.perf_counter() - begin


class Recording:
    """Kernel launches and host steps in order. Call it to run them.

    The launches between host steps run as a CUDA graph, or from a loop in C. A kernel that
    needs messages between ranks is a host step.
    """

    def __init__(self) -> None:
        self._steps: list[tuple[_Path, Any]] = []
        #: The arrays made while recording, each with the number of steps before it.
        self._new_arrays: list[tuple[int, _Path, Any]] = []
        self._path: _Path = ()
        self._visits: Counter[_Path] = Counter()
        self._parts: list[Callable[[Region], None]] | None = None

    def _append(self, step: Callable[[], Any]) -> None:
        self._steps.append((self._path, step))

    def _note_new(self, array: Any) -> None:
        self._new_arrays.append((len(self._steps), self._path, array))

    def _clear_scratch(self) -> None:
        """Let each replay zero an array at the place where it was made, if it is scratch."""
        steps = [step for _, step in self._steps]
        while self._new_arrays:
            position, path, array = self._new_arrays.pop()
            if bound := clearing(array, steps[position:]):
                self._steps.insert(position, (path, bound))

    def _results_of(self, bound: BoundKernel) -> Any:
        state.refuse_while_recording(f"take the result of {bound._facts.name}")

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
        for launched, run in itertools.groupby(
            self._steps, lambda s: isinstance(s[1], BoundKernel) and not s[1]._teamwork
        ):
            if launched:
                self._parts.append(_Segment(list(run)))
                continue
            for path, step in run:
                function = step._run if isinstance(step, BoundKernel) else step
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


def record() -> AbstractContextManager[Recording]:
    """Record the kernels called in this block, without running them.

    Python numbers are fixed now, those that a formula reads from variables too. Buffers and random
    streams stay live. A field or buffer that is made and written in the block starts each replay
    at zero, unless it is filled before the first.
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
    """Call `function` now or, while recording, at this place in every replay.

    It may do anything, such as a solve of unknown length. To a gradient its results are constants.
    """
    if state.recording is None:
        function()
    else:
        state.recording._append(partial(function))
