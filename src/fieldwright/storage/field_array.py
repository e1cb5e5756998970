"""The memory of a field: its layout, and the transfer of its sites to and from plain arrays."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fieldwright.algebra.element import Element
from fieldwright.backends.base import Device
from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.domains import Domain, Grid
from fieldwright.geometry.halo_order import HaloOrder
from fieldwright.geometry.layouts import Layout
from fieldwright.geometry.order import RowOrder, SiteOrder, site_order
from fieldwright.ir.graph import NUMPY_TYPES, DType
from fieldwright.storage import half
from fieldwright.storage.array import DeviceArray
from fieldwright.storage.plain import empty, transfer


@dataclass(frozen=True)
class FieldFormat:
    """How a field is stored, in the words of `Field`'s arguments."""

    precision: str
    storage: str
    layout: str
    ghosts: int


def _precision_type(precision: str) -> DType:
    if precision not in ("single", "double"):
        raise FieldwrightError(f"a precision is 'single' or 'double', not {precision!r}")
    return "f32" if precision == "single" else "f64"


class FieldArray(DeviceArray):
    """An element for each index at each site of this rank's block."""

    #: How sites are numbered, how many there is room for, and how their numbers are interleaved.
    order: Any
    padded: int
    layout: Layout

    def __init__(
        self,
        device: Device,
        domain: Domain,
        element: Element,
        indices: tuple[int, ...],
        batch: Mapping[str, int] | None,
        format: FieldFormat,
    ) -> None:
        if max(domain.ranks) > 1:
            device.match_other_ranks()
        self.domain, self.element, self.indices, self.format = domain, element, indices, format
        real, is_integer = _precision_type(format.precision), element.kind == "integer"
        self.real = None if is_integer else real
        self.is_half = format.storage == "half" and not is_integer
        self.dtype = "i32" if self.is_half or is_integer else _precision_type(format.storage)
        self.itemsize: int = np.dtype(NUMPY_TYPES[self.dtype]).itemsize
        #: How many numbers or words memory holds for an element.
        self.size = half.words(element.size) if self.is_half else element.size
        lead = self._lay_out(device, real)
        self.per_site = math.prod(indices) * self.size
        each = self.padded * self.per_site + device.member_gap // self.itemsize
        self._allocate(device, batch, each, lead)

    @staticmethod
    def type_on(domain: Domain) -> type[FieldArray]:
        return GridArray if isinstance(domain.lattice, Grid) else LatticeArray

    def _lay_out(self, device: Device, real: DType) -> int:
        """Choose the order and the layout. Gives how many numbers to skip for alignment."""
        raise NotImplementedError

    def _layout_key(self) -> tuple[Any, ...]:
        return self.domain, self.real, self.dtype, self.layout, self.order

    @property
    def nbytes(self) -> int:
        return self.padded * self.per_site * math.prod(self.batch.values()) * self.itemsize

    def like(self, batch: Mapping[str, int], is_exact: bool = False) -> FieldArray:
        old = self.format
        new = FieldFormat(old.precision, old.precision, old.layout, old.ghosts) if is_exact else old
        return type(self)(self.device, self.domain, self.element, self.indices, batch, new)

    def shape_of(self, sites: int) -> tuple[int, ...]:
        """That of a plain array with some of its sites."""
        return (*self.batch.values(), sites, *self.indices, *self.element.shape)

    def member_starts(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Each member of the batch, with the position of its first number."""
        for member in np.ndindex(*self.batch.values()):
            yield member, sum(map(operator.mul, member, self.strides.values()))

    def write_sites(self, start: int, values: Any) -> None:
        """Store consecutive sites, x fastest. Those that this rank lacks are ignored."""
        self.device.catch_up()
        self.whole.changed()
        values, axis = self.device.to_xp(values), len(self.batch)
        count = values.shape[axis] if values.ndim > axis else 0
        if values.shape != self.shape_of(count):
            raise FieldwrightError(
                f"{self} takes sites as {self.shape_of(count)}, not {values.shape}"
            )
        stored = self._encoded(values)
        if self._is_block(start, start + count):
            transfer(self, self._by_coordinates(stored), write=True)
            return
        if self._is_in_plain_order:
            for member, sites in self._consecutive(start, start + count, write=True):
                sites[...] = stored[member].reshape(sites.shape)
            return
        for member, blocks, present, block, within in self._slots(start, start + count, write=True):
            blocks[block, :, within, :] = stored[member][present].reshape(-1, *blocks.shape[1::2])

    def read_sites(self, start: int, stop: int) -> Any:
        """The inverse, as an array of the device's `xp`. Sites that this rank lacks are zero."""
        self.device.catch_up()
        xp, shape = self.device.xp, (*self.batch.values(), stop - start, *self.indices, self.size)
        stored = xp.zeros(shape, self.numbers.dtype)
        if self._is_block(start, stop):
            transfer(self, self._by_coordinates(stored), write=False)
            return self._decoded(stored)
        if self._is_in_plain_order:
            for member, sites in self._consecutive(start, stop):
                stored[member][...] = sites.reshape(-1, *self.indices, self.size)
            return self._decoded(stored)
        for member, blocks, present, block, within in self._slots(start, stop):
            numbers = blocks[block, :, within, :]
            stored[member][present] = numbers.reshape(-1, *self.indices, self.size)
        return self._decoded(stored)

    def write_block(self, values: Any) -> None:
        """Store this rank's block, from an array with its coordinates. Axes of size 1 repeat."""
        self.device.catch_up()
        self.whole.changed()
        stored = self._encoded(self.device.to_xp(values))
        sites = *self.batch.values(), *self.domain._split.extents
        if stored.shape != (shape := (*sites, *self.indices, self.size)):
            stored = self.device.xp.broadcast_to(stored, shape)
        transfer(self, stored.reshape(*sites, self.per_site), write=True)

    def read_block(self) -> Any:
        """The inverse, as an array of the device's `xp`. Sites of the other parity are zero."""
        self.device.catch_up()
        xp, sites = self.device.xp, (*self.batch.values(), *self.domain._split.extents)
        new = partial(empty, xp) if self.domain.parity is None else xp.zeros
        transfer(self, stored := new((*sites, self.per_site), self.numbers.dtype), write=False)
        return self._decoded(stored.reshape(*sites, *self.indices, self.size))

    def _encoded(self, elements: Any) -> Any:
        """The numbers or words that memory holds for each element, along the last axis."""
        xp, dtype = self.device.xp, np.float32 if self.is_half else self.numbers.dtype
        stored = self.element._compress(elements, dtype, xp)
        return half.encode_array(stored, xp) if self.is_half else stored

    def _decoded(self, stored: Any) -> Any:
        if self.is_half:
            stored = half.decode_array(stored, self.element.size, self.device.xp)
        return self.element._expand(stored, self.device.xp)

    def _is_block(self, start: int, stop: int) -> bool:
        return (start, stop) == (0, self.domain.lattice.volume) and max(self.domain.ranks) == 1

    def _by_coordinates(self, by_site: Any) -> Any:
        """An array of all sites with x fastest, as one with an axis for each coordinate."""
        first, shape = len(self.batch), self.domain.shape
        plain = by_site.reshape(*self.batch.values(), *shape[::-1], self.per_site)
        coordinates = range(first, first + len(shape))
        return plain.transpose(*range(first), *reversed(coordinates), coordinates.stop)

    def holds(self, start: int, stop: int) -> bool:
        """Whether this rank has the present values of all these sites."""
        return bool(self._block_coordinates(start, stop)[1].all())

    def _check_range(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.domain.lattice.volume:
            raise FieldwrightError(f"{self.domain.lattice} has no sites {start} to {stop}")

    @property
    def _is_in_plain_order(self) -> bool:
        """Whether consecutive sites lie in consecutive blocks, so that they need no addresses."""
        return False

    def _consecutive(self, start: int, stop: int, write: bool = False) -> Iterator[tuple[Any, Any]]:
        """For each member, a copy of the numbers of some sites, which `write` puts back."""
        self._check_range(start, stop)
        size: Any = self.layout.block
        low, high, per_block = start // size, -(-stop // size), self.per_site * size
        for member, first in self.member_starts() if start < stop else ():
            touched = self.numbers[first + low * per_block : first + high * per_block]
            with self.device.opened(touched, write) as opened:
                blocks = opened.reshape(high - low, -1, size, self.layout.pack).swapaxes(1, 2)
                sites = blocks.reshape(-1, self.per_site)
                yield member, sites[start - low * size : stop - low * size]
                if write:
                    blocks[...] = sites.reshape(blocks.shape)

    def _block_coordinates(self, start: int, stop: int) -> tuple[list[Any], Any]:
        """Those of a range of sites, and which of the sites lie within this rank's block."""
        lattice = self.domain.lattice
        self._check_range(start, stop)
        xp, split, held = self.device.xp, lattice._split, True
        coordinates, rest = [], xp.arange(start, stop)
        for axis, extent in enumerate(lattice.shape):  # CuPy's `unravel_index` waits for the GPU.
            c, rest = rest % extent, rest // extent
            if axis in split.axes:
                c -= split.origin[axis]
                held = held & (c >= 0) & (c < split.extents[axis])
            coordinates.append(c)
        return coordinates, held

    def _slots(self, start: int, stop: int, write: bool = False) -> Iterator[tuple[Any, ...]]:
        """For each member: its memory by blocks, which sites of the range it has, and where."""
        (coordinates, present), parity = self._block_coordinates(start, stop), self.domain.parity
        if parity is not None:
            present = present & (sum(coordinates, sum(self.domain._split.origin)) % 2 == parity)
        present = slice(None) if present is True else present
        numbers = self.order.number([c[present] for c in coordinates], parity is not None)
        if not numbers.size:
            return
        block_size = self.layout.block or self.padded
        block, within = divmod(numbers, block_size)
        low, high = 0, self.padded // block_size
        if self.device.xp is np:  # Only these may have to be copied. Asking a GPU would stall it.
            low, high = int(block.min()), int(block.max()) + 1
        per_block = self.per_site * block_size
        for member, first in self.member_starts():
            touched = self.numbers[first + low * per_block : first + high * per_block]
            with self.device.opened(touched, write) as opened:
                blocks = opened.reshape(high - low, -1, block_size, self.layout.pack)
                yield member, blocks, present, block - low, within

    def __repr__(self) -> str:
        batch = f", batch={self.batch}" if self.batch else ""
        return f"Field({self.domain}, {self.element}{batch})"


class LatticeArray(FieldArray):
    """On a lattice, sites are stored in vectors, and those of other ranks in separate halos."""

    order: SiteOrder

    def _lay_out(self, device: Device, real: DType) -> int:
        split, one_parity = self.domain._split, self.domain.parity is not None
        self.lanes = device.width(real) if device.is_simd else 1
        self.order = site_order(split.extents, self.lanes, one_parity, split.axes)
        self.halo_layout = device.native_layout(real, self.itemsize, self.size)
        self.layout = Layout.named(self.format.layout, self.halo_layout)
        self.padded = self.layout.padded(math.prod(split.extents) >> one_parity)
        return 0

    @property
    def _is_in_plain_order(self) -> bool:
        is_whole = self.domain.parity is None and max(self.domain.ranks) == 1
        return is_whole and self.order.lanes == 1 and self.layout.block is not None

    def halo_order(self, name: str = "") -> HaloOrder:
        return HaloOrder(self.domain._split, self.lanes, self.domain.parity is not None, name)


class GridArray(FieldArray):
    """On a grid, sites are stored in rows. Each rank stores and computes a slab of the planes."""

    order: RowOrder
    #: In a view that is only read: from the planes that a rank computes to those that it reads.
    planes_read: Callable[[range], range] | None = None

    def _lay_out(self, device: Device, real: DType) -> int:
        if self.is_half or self.format.layout != "aosoa":
            raise FieldwrightError("a field on a grid has no other layout, and no half storage")
        # Integers may meet the wider vectors of single precision.
        lanes = device.width(self.real or "f32") if device.is_simd else 1
        self.order = RowOrder.of(self.domain.shape, lanes, self.format.ghosts)
        self.layout, self.padded = Layout(self.order.pitch), self.order.padded
        if self.is_split:  # All ranks have room for the thickest slab, and so share their kernels.
            self.padded = self.sites_for(max(map(len, self.domain.lattice._slabs)))
        return self.order.lead

    def _layout_key(self) -> tuple[Any, ...]:
        return *super()._layout_key(), self.planes_read is not None

    @property
    def is_split(self) -> bool:
        return max(self.domain.ranks) > 1

    @property
    def slab(self) -> range:
        """The planes that this rank stores, if the grid is split."""
        return self.domain.lattice._slabs[world.rank]

    def sites_for(self, planes: int) -> int:
        """How many sites this many planes take, with padding and the two spare rows."""
        return self.order.pitch * (math.prod(self.domain.shape[1:-1]) * planes + 2)

    def reading(self, planes: Callable[[range], range]) -> GridArray:
        """A view of which each rank fetches only some planes."""
        view = copy.copy(self)
        view.planes_read = planes
        view._point_to(self.numbers, self.picked)
        view.identity = self.identity, planes
        return view

    def holds(self, start: int, stop: int) -> bool:
        plane, own = math.prod(self.domain.shape[:-1]), self.slab
        return start == stop or own.start * plane <= start < stop <= own.stop * plane

    def _block_coordinates(self, start: int, stop: int) -> tuple[list[Any], Any]:
        (*rest, plane), held = super()._block_coordinates(start, stop)
        if self.is_split:
            plane = plane - self.slab.start
            held = (plane >= 0) & (plane < len(self.slab))
        return [*rest, plane], held
