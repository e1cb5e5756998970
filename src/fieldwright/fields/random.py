"""Random numbers that depend only on the seed, the stream, the launch and the global site."""

from __future__ import annotations

import hashlib

import numpy as np

from fieldwright.algebra.element import INTEGER
from fieldwright.backends.base import Backend
from fieldwright.errors import FieldwrightError
from fieldwright.fields.buffer import Buffer
from fieldwright.storage.array import KernelArgument


class Random(KernelArgument):
    """A stream of random numbers, to be passed to kernels. Each launch gets fresh ones.

    In a kernel, `uniform()` and `normal()` give a number, or a list if they are given a count.
    `of_event(number, series=0)` gives a stream that is the same at any site and in any launch.
    The generator is Philox4x32-10 of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
    easy as 1, 2, 3", SC11.

    Args:
        seed: An integer.
        stream: A name. Streams that differ in seed or in name are independent.
        backend: Where it lives. The default is the current back end.

    Attributes:
        seed: As it was given.
        stream: As it was given.
    """

    def __init__(self, seed: int, stream: str = "", *, backend: Backend | None = None) -> None:
        if not isinstance(seed, int | np.integer):
            raise FieldwrightError(f"a seed is an integer, not {seed!r}")
        self.seed, self.stream = int(seed), stream
        self._key = np.frombuffer(hashlib.sha256(f"{seed} {stream}".encode()).digest()[:8], "<i4")
        self._state = Buffer(3, INTEGER, backend=backend)
        self._array, self.counter = self._state._array.as_random_stream(), 0

    @property
    def counter(self) -> int:
        """The number of launches so far. With the seed and the name, it is the whole state."""
        return int(self._state.to_numpy()[2]) % 2**32

    @counter.setter
    def counter(self, launches: int) -> None:
        self._state.assign(np.append(self._key, np.uint32(launches).view(np.int32)))
