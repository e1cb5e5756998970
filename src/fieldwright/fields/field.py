"""Fields: an element at every site, in a layout that formulas never see."""

from __future__ import annotations

import copy
import itertools
import math
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fieldwright.algebra.element import REAL, Element
from fieldwright.backends.base import Backend
from fieldwright.backends.registry import current_backend
from fieldwright.comm import world
from fieldwright.compiler import half
from fieldwright.compiler.field_handle import FieldHandle
from fieldwright.compiler.grid_handle import GridHandle
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.lattice import Domain, Lattice
from fieldwright.geometry.layouts import Layout
from fieldwright.geometry.order import site_order
from fieldwright.geometry.rows import RowOrder
from fieldwright.geometry.walk import Walk
from fieldwright.ir.graph import NUMPY_TYPES, DType
from fieldwright.launch.choices import choice
from fieldwright.launch.kernel import kernel
from fieldwright.launch.slabs import Planes
from fieldwright.launch.timing import state
from fieldwright.storage.argument import (
    Handle,
    KernelArgument,
    as_array,
    checked_sizes,
    precision_type,
)

#: Transfers go in pieces of about this size, so that they need little memory beyond the field.
_PIECE_BYTES = 2**22
_TUNED_LAYOUTS = "aosoa", "aosoa64", "soa"


@kernel
def copy_field(x: Any, target: Any, source: Any) -> None:
    for indices in itertools.product(*map(range, source.indices)):
        target[*indices, x] = source[*indices, x]


class Field(KernelArgument):
    """An `element` on each site or link of a lattice, or of one parity. It starts at zero.

    `indices` gives each site an array of elements, and `batch` names axes of independent copies,
    such as `{"rhs": 8}`. Arithmetic is in `precision`, while memory holds `storage` if that is
    given, which may also be "half". `layout` is "aosoa", "soa" or "aos". On a grid, `ghosts`
    tells how many outer layers most kernels leave out, so that a GPU can align the rest.
    """

    def __init__(
        self,
        domain: Domain,
        element: Element = REAL,
        *,
        indices: int | Sequence[int] = (),
        batch: Mapping[str, int] | None = None,
        precision: str = "double",
        storage: str | None = None,
        layout: str = "aosoa",
        backend: Backend | None = None,
        ghosts: int = 0,
    ) -> None:
        if not isinstance(domain, Domain) or domain._box or domain._times:
            raise FieldwrightError(
                f"a field lives on a lattice, its links or a parity, not {domain}"
            )
        backend = backend or current_backend()
        if max(domain.ranks) > 1:
            backend._match_other_ranks()
        self.domain, self.element, self._ghosts = domain, element, operator.index(ghosts)
        self.precision, self.storage, self.layout = precision, storage or precision, layout
        #: The ranges of the indices before the site, starting with the direction on links.
        self.indices = (len(domain.shape),) * domain._has_links + checked_sizes(indices, "indices")
        real = precision_type(precision)
        self._real = None if element.kind == "integer" else real
        self._is_half = self.storage == "half" and element.kind != "integer"
        in_words = self._is_half or element.kind == "integer"
        self._dtype: DType = "i32" if in_words else precision_type(self.storage)
        #: How many numbers or words memory holds for an element.
        self._size = half.words(element.size) if self._is_half else element.size
        dtype = np.dtype(NUMPY_TYPES[self._dtype])
        self._lanes, split = backend.width(real) if backend._simd else 1, domain._split
        one_parity = domain.parity is not None
        self._order: Any
        if domain._has_edges:
            if self._is_half or layout != "aosoa":
                raise FieldwrightError("a field on a grid has no other layout, and no half storage")
            # Integers may meet the wider vectors of single precision.
            lanes = backend.width(self._real or "f32") if backend._simd else 1
            self._order = RowOrder.of(domain.shape, lanes, self._ghosts)
            self._layout, self._padded = Layout(self._order.pitch), self._order.padded
        else:
            self._order = site_order(split.extents, self._lanes, one_parity, split.axes)
            self._halo_layout = backend._native_layout(real, dtype.itemsize, self._size)
            chosen = choice("layout", _TUNED_LAYOUTS) if layout == _TUNED_LAYOUTS[0] else layout
            self._layout = Layout.named(chosen, self._halo_layout)
            self._padded = self._layout.padded(math.prod(split.extents) >> one_parity)
        self._member_size: int = self._padded * math.prod(self.indices) * self._size
        each = self._member_size + backend._member_gap // dtype.itemsize
        self._allocate(backend, batch, each, dtype, self._order.lead if domain._has_edges else 0)

    @property
    def lattice(self) -> Lattice:
        return self.domain.lattice

    @property
    def nbytes(self) -> int:
        return self._member_size * math.prod(self.batch.values()) * int(self._array.itemsize)

    @property
    def array_shape(self) -> tuple[int, ...]:
        """The shape of its arrays: batch axes, coordinates (x first), indices, element."""
        return (*self.batch.values(), *self.domain.shape, *self.indices, *self.element.shape)

    def like(self, element: Element | None = None, **changes: Any) -> Field:
        """A new, zero field that differs from this one only in the given arguments."""
        arguments: dict[str, Any] = {
            "domain": self.domain,
            "indices": self.indices[self.domain._has_links :],
            "batch": self.batch,
            "precision": self.precision,
            "storage": None if "precision" in changes else self.storage,
            "layout": self.layout,
            "backend": self.backend,
            "ghosts": self._ghosts,
        }
        return Field(element=element or self.element, **(arguments | changes))

    def member(self, **members: int) -> Self:
        """A view of part of the batch, as in `psi.member(rhs=3)`. It shares this field's memory."""
        for axis, index in members.items():
            if not 0 <= index < self.batch.get(axis, 0):
                raise FieldwrightError(f"a batch of {self.batch} has no member {axis}={index}")
        view = copy.copy(self)
        view.batch = {axis: n for axis, n in self.batch.items() if axis not in members}
        view._strides = {axis: self._strides[axis] for axis in view.batch}
        view._array = self._array[sum(self._strides[axis] * k for axis, k in members.items()) :]
        view._picked = self._picked | members
        return view

    def assign(self, source: Any) -> Self:
        """Fill it from a field, a NumPy or CuPy array of shape `array_shape`, or one number.

        A field on one parity takes its own sites from the source and ignores the others.
        """
        if isinstance(source, Field):
            if (source.array_shape, source.domain.ranks) != (self.array_shape, self.domain.ranks):
                raise FieldwrightError(f"cannot copy {source} into {self}")
            if source.backend is self.backend:
                copy_field(self.domain.sites, self, source)
            elif list(source.batch) != list(self.batch):  # Axes go by name, as in a kernel.
                self.assign(source.like(backend=self.backend).assign(source))
            else:
                for start, stop in self.pieces():
                    self.write_sites(start, source.read_sites(start, stop))
            return self
        array = source if hasattr(source, "shape") else np.asarray(source)
        if array.shape == () == self.element.shape:
            array = np.broadcast_to(array.item(), self.array_shape)
        if array.shape != self.array_shape:
            raise FieldwrightError(
                f"{self} takes an array of shape {self.array_shape}, not {array.shape}"
            )
        by_site = self._swap_coordinates(array).reshape(self._run_shape(-1))
        for start, stop in self._spans():
            self.write_sites(
                start, by_site[(slice(None),) * len(self.batch) + (slice(start, stop),)]
            )
        return self

    def to_numpy(self) -> np.ndarray:
        """A copy of shape `array_shape`. Sites of the other parity, if any, are zero.

        In an MPI job all ranks must ask, and each gets the whole lattice.
        """
        return self.backend._to_host(self._to_array())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return as_array(self, dtype, copy)

    def to_cupy(self) -> Any:
        """As `to_numpy`. On the cuda back end the numbers never leave the device."""
        import cupy

        return cupy.asarray(self._to_array())

    def _to_array(self) -> Any:
        if self.domain._slabs:
            Planes.of(self).fetch()
        by_site = (
            self._gathered() if self.domain._split.axes else self._read(0, self.lattice.volume)
        )
        before, rest = len(self.batch), self.indices + self.element.shape
        shape = by_site.shape[:before] + self.domain.shape[::-1] + rest
        return self._swap_coordinates(by_site.reshape(shape))

    def _gathered(self) -> Any:
        nothing = self.read_sites(0, 0)
        by_site = np.zeros(self._run_shape(self.lattice.volume), nothing.dtype)
        for start, stop in self._spans():
            sites = self.backend._to_host(self._read(start, stop))
            by_site[(slice(None),) * len(self.batch) + (slice(start, stop),)] = sites
        return self.backend._from_anywhere(world._add_up(by_site))

    def pieces(self) -> Iterator[tuple[int, int]]:
        """Ranges of this rank's sites, a few megabytes each, for `read_sites` and `write_sites`."""
        return self.lattice.pieces(self._piece_sites)

    @property
    def _piece_sites(self) -> int:
        return max(1, _PIECE_BYTES * self._padded // self.nbytes)

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Neighbouring pieces joined, with other ranks' sites between them.

        A split along x makes each row a piece, and each access waits for the device.
        """
        for _, group in itertools.groupby(self.pieces(), lambda p: p[0] // self._piece_sites):
            pieces = list(group)
            yield pieces[0][0], pieces[-1][1]

    def read_sites(self, start: int, stop: int) -> np.ndarray:
        """Consecutive sites, x fastest, as an array of shape (*batch, sites, *indices, ...)."""
        if max(self.domain.ranks) > 1 and not self._holds(start, stop):
            raise FieldwrightError(
                f"rank {world.rank} does not hold all the sites {start} to {stop}; "
                "read the ranges of `pieces()`, or the whole field with `to_numpy()`"
            )
        return self.backend._to_host(self._read(start, stop))

    def _holds(self, start: int, stop: int) -> bool:
        if not (slabs := self.domain._slabs):
            return bool(self._block_coordinates(start, stop)[1].all())
        plane, own = math.prod(self.domain.shape[:-1]), slabs[world.rank]
        return start == stop or own.start * plane <= start < stop <= own.stop * plane

    def write_sites(self, start: int, values: Any) -> None:
        """The inverse of `read_sites`. Sites of other ranks are left to them."""
        self._whole.changed()
        values = self.backend._from_anywhere(values)
        count = values.shape[len(self.batch)] if values.ndim > len(self.batch) else 0
        if values.shape != self._run_shape(count):
            raise FieldwrightError(
                f"{self} takes sites as {self._run_shape(count)}, not {values.shape}"
            )
        xp = self.backend._xp
        stored = self.element._compress(
            values, np.float32 if self._is_half else self._array.dtype, xp
        )
        if self._is_half:
            stored = half.encode_array(stored, xp)
        for member, blocks, present, block, within in self._slots(start, start + count, write=True):
            blocks[block, :, within, :] = stored[member][present].reshape(-1, *blocks.shape[1::2])

    def _read(self, start: int, stop: int) -> Any:
        shape = (*self.batch.values(), stop - start, *self.indices, self._size)
        stored = self.backend._xp.zeros(shape, self._array.dtype)
        for member, blocks, present, block, within in self._slots(start, stop):
            numbers = blocks[block, :, within, :]
            stored[member][present] = numbers.reshape(-1, *self.indices, self._size)
        if self._is_half:
            stored = half.decode_array(stored, self.element.size, self.backend._xp)
        return self.element._expand(stored, self.backend._xp)

    def _block_coordinates(self, start: int, stop: int) -> tuple[list[Any], Any]:
        """Of a range of sites, and which of them lie within this rank's block."""
        if not 0 <= start <= stop <= self.lattice.volume:
            raise FieldwrightError(f"{self.lattice} has no sites {start} to {stop}")
        xp, split, held = self.backend._xp, self.domain._split, True
        coordinates = list(xp.unravel_index(xp.arange(start, stop), self.domain.shape, order="F"))
        for axis in split.axes:
            c = coordinates[axis] = coordinates[axis] - split.origin[axis]
            held = held & (c >= 0) & (c < split.extents[axis])
        return coordinates, held

    def _slots(self, start: int, stop: int, write: bool = False) -> Iterator[tuple[Any, ...]]:
        """For each member: its memory by blocks, which sites of the range it has, and where."""
        state.refuse_while_recording("move a field to or from an array")
        self.backend._attach()
        (coordinates, present), parity = self._block_coordinates(start, stop), self.domain.parity
        if parity is not None:
            present = present & (sum(coordinates, sum(self.domain._split.origin)) % 2 == parity)
        present = slice(None) if present is True else present
        numbers = self._order.number([c[present] for c in coordinates], parity is not None)
        if not numbers.size:
            return
        block_size = self._layout.block or self._padded
        block, within = divmod(numbers, block_size)
        low, high = int(block.min()), int(block.max()) + 1
        per_block = self._member_size // self._padded * block_size
        for member in np.ndindex(*self.batch.values()):
            first = sum(map(operator.mul, member, self._strides.values()))
            touched = self._array[first + low * per_block : first + high * per_block]
            with self.backend._opened(touched, write) as opened:
                blocks = opened.reshape(high - low, -1, block_size, self._layout.pack)
                yield member, blocks, present, block - low, within

    def _run_shape(self, sites: int) -> tuple[int, ...]:
        return (*self.batch.values(), sites, *self.indices, *self.element.shape)

    def _swap_coordinates(self, array: Any) -> Any:
        axes = list(range(array.ndim))
        coordinates = slice(len(self.batch), len(self.batch) + len(self.domain.shape))
        axes[coordinates] = axes[coordinates][::-1]
        return array.transpose(axes)

    def _signature(self) -> Hashable:
        batch = tuple(self.batch.items()), tuple(self._strides.values())
        return (
            self.domain,
            self.element,
            self.indices,
            batch,
            self._real,
            self._dtype,
            self._layout,
            self._order,
        )

    def _handle(self, name: str, walk: Walk) -> Handle:
        return (GridHandle if self.domain._has_edges else FieldHandle)(self, name, walk)

    def _identity(self) -> Hashable:
        return self._whole, frozenset(self._picked.items())

    def _overlaps(self, other: KernelArgument) -> bool:
        return (
            isinstance(other, Field)
            and other._whole is self._whole
            and all(other._picked.get(axis, k) == k for axis, k in self._picked.items())
        )

    def __repr__(self) -> str:
        batch = f", batch={self.batch}" if self.batch else ""
        return f"Field({self.domain}, {self.element}{batch})"
