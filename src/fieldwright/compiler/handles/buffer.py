"""A buffer as a formula sees it."""

from typing import Any

from fieldwright.compiler.handles.base import Handle, Place
from fieldwright.compiler.walk import Walk
from fieldwright.geometry.order import encode
from fieldwright.ir.functions import widen
from fieldwright.ir.graph import Access, Memory, kernel_error, wrapping
from fieldwright.ir.memory import accumulate, check_storable, load, store
from fieldwright.ir.values import Scalar, parameter
from fieldwright.storage.array import DeviceArray

MAX_SUM_SLOTS = 2**18


class BufferHandle(Handle):
    def __init__(self, array: DeviceArray, name: str, walk: Walk) -> None:
        memory = Memory(name, "buffer", array.dtype, array.element.size, length=array.numbers.size)
        super().__init__(array, memory, walk)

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
