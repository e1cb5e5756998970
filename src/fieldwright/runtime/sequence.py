"""Recorded sequences of kernels, replayed without Python in the loop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np

from fieldwright.backends.base import Launch, Replay
from fieldwright.errors import FieldwrightError
from fieldwright.runtime.timing import KernelFacts, Region, state

_Path = tuple[str, ...]


class Recording:
    """Kernel launches in order. Call it to run them: as a CUDA graph, or from a loop in C."""

    def __init__(self) -> None:
        self._steps: list[tuple[_Path, KernelFacts, Launch]] = []
        self._path: _Path = ()
        self._visits: Counter[_Path] = Counter()
        self._replay: Replay | None = None

    def _append(self, steps: list[tuple[KernelFacts, Launch]]) -> None:
        self._steps += [(self._path, facts, launch) for facts, launch in steps]

    @contextmanager
    def _region(self, name: str) -> Iterator[None]:
        self._path += (name,)
        self._visits[self._path] += 1
        yield
        self._path = self._path[:-1]

    def _finish(self) -> None:
        backends = {facts.backend for _, facts, _ in self._steps}
        if len(backends) > 1:
            raise FieldwrightError("the kernels of a recorded sequence must share one back end")
        self._calls = Counter(step[:2] for step in self._steps)
        rows = {key: row for row, key in enumerate(self._calls)}
        self._row_of_step = np.array([rows[step[:2]] for step in self._steps], dtype=int)
        launches = [launch for _, _, launch in self._steps]
        self._replay = backends.pop()._sequence(launches) if launches else lambda report: None

    def __call__(self) -> None:
        if self._replay is None:
            raise FieldwrightError("a sequence can be replayed only after its recording has ended")
        if (outer := state.recording) is not None:
            outer._steps += [(outer._path + path, *rest) for path, *rest in self._steps]
            outer._visits.update({outer._path + path: n for path, n in self._visits.items()})
        else:
            self._replay(partial(self._account, state.region))

    def _account(self, root: Region, seconds: np.ndarray) -> None:
        """A region inside a sequence lasts as long as its kernels."""
        for path, visits in self._visits.items():
            reduce(lambda region, name: region.children[name], path, root).calls += visits
        totals = np.bincount(self._row_of_step, seconds).tolist()
        for ((path, facts), calls), total in zip(self._calls.items(), totals, strict=True):
            region = root
            for name in path:
                region = region.children[name]
                region.seconds += total
            region.kernels[facts].calls += calls
            region.kernels[facts].seconds += total


@contextmanager
def record() -> Iterator[Recording]:
    """Record the kernels called in this block, without running them.

    Python numbers among their arguments are fixed now. Buffers and random streams stay live.
    """
    state.refuse_while_recording("start another recording")
    recording = state.recording = Recording()
    try:
        yield recording
    finally:
        state.recording = None
    recording._finish()


@contextmanager
def unrecorded() -> Iterator[None]:
    """Run this block now even if a sequence is being recorded: for set-up that is done once."""
    recording, state.recording = state.recording, None
    try:
        yield
    finally:
        state.recording = recording
