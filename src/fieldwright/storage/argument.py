"""What fields, buffers and random streams have in common as arguments of a kernel."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from fieldwright.algebra.element import Element
from fieldwright.backends.base import Backend
from fieldwright.backends.registry import current_backend
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.directions import Direction
from fieldwright.geometry.site import Site
from fieldwright.geometry.walk import Walk
from fieldwright.ir.checks import safe_index
from fieldwright.ir.functions import widen
from fieldwright.ir.graph import FLOATS, DType, Memory, current_graph, kernel_error
from fieldwright.ir.values import Scalar, Value, cast, parameter
from fieldwright.launch.timing import state

PRECISIONS: dict[str, DType] = {"single": "f32", "double": "f64"}


def precision_type(precision: str) -> DType:
    if precision not in PRECISIONS:
        raise FieldwrightError(f"a precision is 'single' or 'double', not {precision!r}")
    return PRECISIONS[precision]


def checked_sizes(sizes: int | Sequence[int], what: str) -> tuple[int, ...]:
    checked = (sizes,) if isinstance(sizes, int) else tuple(sizes)
    if not all(isinstance(n, int | np.integer) and n >= 1 for n in checked):
        raise FieldwrightError(f"{what} must be positive integers, not {sizes}")
    return tuple(map(int, checked))


def as_array(source: Any, dtype: Any, copy: bool | None) -> np.ndarray:
    """NumPy's protocol for a field or a buffer, whose layout is that of no array."""
    if copy is False:
        raise ValueError(f"{source} becomes an array only as a copy")
    return np.asarray(source.to_numpy(), dtype)


class Storage:
    """What an array shares with its views."""

    def __init__(self) -> None:
        #: For each view and reach: the sites of other ranks that kernels have asked for.
        self.halos: dict[Hashable, Any] = {}

    def changed(self) -> None:
        for halo in self.halos.values():
            halo.is_current = False


class KernelArgument(ABC):
    """Memory on a back end, which a formula sees through a handle."""

    backend: Backend
    batch: Mapping[str, int]
    #: The type of its arithmetic, if that should decide the kernel's.
    _real: DType | None = None
    #: A flat array from its first number to its last.
    _array: Any
    _whole: Storage

    def _allocate(
        self,
        backend: Backend | None,
        batch: Mapping[str, int] | None,
        each: int,
        dtype: Any,
        lead: int = 0,
    ) -> None:
        """Make room for `each` numbers for every member of the batch, the last axis fastest."""
        self.backend, self.batch = backend or current_backend(), dict(batch or {})
        self.backend._attach()
        sizes = checked_sizes(list(self.batch.values()), "the sizes of a batch")
        self._strides = {
            axis: each * math.prod(sizes[k + 1 :]) for k, axis in enumerate(self.batch)
        }
        self._array = self.backend._zeros(lead + each * math.prod(sizes), dtype)[lead:]
        # A view names its whole array and the members that it has picked from it.
        self._whole, self._whole_batch, self._picked = Storage(), self.batch, dict[str, int]()
        state.backends[self.backend] = None
        if state.recording is not None:
            state.recording._note_new(self)

    @property
    def nbytes(self) -> int:
        return int(self._array.nbytes)

    @abstractmethod
    def _signature(self) -> Hashable:
        """Everything about it that tracing may depend on."""

    @abstractmethod
    def _handle(self, name: str, walk: Walk) -> Any:
        """What the formula gets. Its `_memory` stands for `_array`."""

    def _identity(self) -> Hashable:
        """Equal for arguments that are the very same memory."""
        return id(self)

    def _overlaps(self, other: KernelArgument) -> bool:
        return False

    def _after_launch(self) -> list[Any]:
        """Bound kernels to run after each kernel that takes it."""
        return []


@dataclass(frozen=True, eq=False)
class Place:
    """The element that an access means: a site (None in a buffer), indices and batch members."""

    handle: Handle
    site: Site | None
    indices: tuple[Direction, ...]
    members: tuple[Direction, ...]

    @property
    def keys(self) -> tuple[Direction, ...]:
        return self.indices + self.members


class Handle:
    """An array of elements as a formula sees it."""

    def __init__(
        self, source: Any, memory: Memory, walk: Walk, element: Element, indices: tuple[int, ...]
    ) -> None:
        self.element, self.indices, self.batch = element, indices, dict(source.batch)
        self._strides, self._memory, self._walk = source._strides, memory, walk
        self._real: DType = source._real or current_graph().real
        current_graph().memories.append(memory)

    def _place(self, site: Site | None, indices: Sequence[Any], from_end: bool = True) -> Place:
        if len(indices) != len(self.indices):
            raise kernel_error(
                f"`{self._memory.name}` takes {len(self.indices)} indices"
                f"{' before the site' if site else ''}, not {len(indices)}"
            )
        chosen, name = site._members if site else {}, f"`{self._memory.name}`"
        for axis in chosen if self.batch else ():
            self._walk.check_axis(axis)
        members = [
            _as_key(chosen[axis], size, f"the batch axis {axis!r} of {name}", from_end=False)
            if axis in chosen
            else Direction(self._walk.member(axis), size)
            for axis, size in self.batch.items()
        ]
        if (own := self._walk.index) and self._walk.domain._times:  # It is known to be in range.
            indices = [own if index is own.index else index for index in indices]
        keys = [_as_key(k, n, name, from_end) for k, n in zip(indices, self.indices, strict=True)]
        return Place(self, site, tuple(keys), tuple(members))

    def _address(self, place: Place) -> tuple[Any, ...]:
        """The arguments of `load`."""
        raise NotImplementedError

    def _batch_offset(self, place: Place) -> Scalar:
        name = self._memory.name
        return sum(
            widen(member.index) * parameter(f"{name}_{axis}_stride", "i64", stride, self._memory)
            for member, (axis, stride) in zip(place.members, self._strides.items(), strict=True)
        )

    def _assemble(self, parts: Sequence[Scalar]) -> Any:
        if self._memory.dtype in FLOATS:
            parts = [cast(part, self._real) for part in parts]
        return self.element._packing.assemble(parts)

    def __iter__(self) -> Any:
        raise kernel_error(f"`{self._memory.name}` is an array: index it to get a value")

    def __eq__(self, other: object) -> Any:
        return iter(self) if isinstance(other, Value | Number) else self is other

    __hash__ = object.__hash__


def _as_key(index: Any, size: int, name: str, from_end: bool) -> Direction:
    """Indices are kept as directions, which can tell when two of them must differ."""
    if isinstance(index, Direction) and index._ndim <= size:
        return index
    given = index.index if isinstance(index, Direction) else index
    key = Direction(safe_index(given, size, name, from_end), size)
    key._given = given
    return key
