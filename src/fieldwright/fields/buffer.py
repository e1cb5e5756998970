"""Small arrays on the device: run-time scalars, tables and the results of sums."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fieldwright.algebra.element import REAL, Element
from fieldwright.backends.base import Backend
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.order import encode
from fieldwright.geometry.walk import Walk
from fieldwright.ir.functions import widen
from fieldwright.ir.graph import NUMPY_TYPES, Access, DType, Memory, kernel_error, wrapping
from fieldwright.ir.memory import accumulate, check_storable, load, store
from fieldwright.ir.values import Scalar, parameter
from fieldwright.launch.timing import state
from fieldwright.storage.argument import Handle, KernelArgument, Place, as_array, checked_sizes

MAX_SUM_SLOTS = 2**18


class Buffer(KernelArgument):
    """An array of elements in double precision (or 32-bit integers), zero at first.

    In a kernel, `table[i]` or `step[...]` reads it, and `total.add(value, i)` sums into it over the
    whole launch, replacing what it held. Only a kernel over `ONCE` may assign to it.
    """

    def __init__(
        self,
        shape: int | Sequence[int] = (),
        element: Element = REAL,
        *,
        batch: Mapping[str, int] | None = None,
        backend: Backend | None = None,
    ) -> None:
        self.shape, self.element = checked_sizes(shape, "the sizes of a buffer"), element
        self._dtype: DType = "i32" if element.kind == "integer" else "f64"
        self._allocate(
            backend, batch, math.prod(self.shape) * element.size, NUMPY_TYPES[self._dtype]
        )

    def like(self) -> Buffer:
        """A new, zero buffer of the same kind."""
        return Buffer(self.shape, self.element, batch=self.batch, backend=self.backend)

    def assign(self, values: Any) -> Buffer:
        """Fill it from a number or an array of shape (*batch, *shape, *element.shape)."""
        state.refuse_while_recording("fill a buffer from the host")
        self.backend._attach()
        xp, array = self.backend._xp, self.backend._from_anywhere(values)
        shape = (*self.batch.values(), *self.shape, *self.element.shape)
        if array.shape not in ((), shape):
            raise FieldwrightError(
                f"this buffer takes an array of shape {shape}, not {array.shape}"
            )
        stored = self.element._compress(xp.broadcast_to(array, shape), self._array.dtype, xp)
        self._array[:] = stored.ravel()
        return self

    def to_numpy(self) -> np.ndarray:
        state.refuse_while_recording("read a result")
        self.backend._attach()
        stored = self.backend._to_host(self._array).copy()
        return self.element._expand(stored.reshape(*self.batch.values(), *self.shape, -1), np)  # type: ignore[no-any-return]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return as_array(self, dtype, copy)

    def __repr__(self) -> str:
        return f"Buffer({self.shape}, {self.element})"

    def _signature(self) -> Hashable:
        return Buffer, self.shape, self.element, tuple(self._strides.items()), self._array.size

    def _handle(self, name: str, walk: Walk) -> BufferHandle:
        memory = Memory(name, "buffer", self._dtype, self.element.size, length=self._array.size)
        return BufferHandle(self, memory, walk, self.element, self.shape)


class BufferHandle(Handle):
    def _locate(self, key: Any, from_end: bool = True) -> tuple[Access, Scalar]:
        indices = () if key is ... else key if isinstance(key, tuple) else (key,)
        return self._address(self._place(None, indices, from_end))

    def _address(self, place: Place) -> tuple[Access, Scalar]:
        memory = self._memory
        sizes = [
            parameter(f"{memory.name}_size{k}", "i32", n, memory)
            for k, n in enumerate(self.indices)
        ]
        position = encode([index.index for index in place.indices][::-1], sizes[::-1])
        return Access(memory, place), self._batch_offset(place) + widen(position) * memory.size

    @wrapping
    def __getitem__(self, key: Any) -> Any:
        return self._assemble(load(*self._locate(key)))

    @wrapping
    def __setitem__(self, key: Any, value: Any) -> None:
        if self._walk.domain.volume != 1 or max(self._walk.domain.ranks) > 1:
            raise kernel_error(
                f"every site would write the same place in `{self._memory.name}`; "
                "sum into it with .add(value), or run this kernel over fw.ONCE"
            )
        parts = self.element._packing.split(value)
        check_storable(parts, self._memory, "")
        access, offset = self._locate(key)
        store(access, parts, offset)

    @wrapping
    def add(self, value: Any, *index: Scalar) -> None:
        """Add `value` to the sum at `index`, which may differ from site to site."""
        if self._memory.dtype != "f64":
            raise kernel_error("sums go into real or complex buffers, which count exactly too")
        if self._memory.length > MAX_SUM_SLOTS:
            raise kernel_error(f"a buffer of sums holds at most {MAX_SUM_SLOTS:,} numbers")
        access, offset = self._locate(index, from_end=False)  # Underflow is not the last bin.
        accumulate(access, self.element._packing.split(value), offset)
