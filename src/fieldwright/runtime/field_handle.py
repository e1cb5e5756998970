"""A field as a formula sees it: `U[mu, x]` is a value, and this is where it gets an address."""

from __future__ import annotations

import math
from typing import Any

from fieldwright.ir.graph import Access, Memory, kernel_error
from fieldwright.ir.memory import check_storable, load, store
from fieldwright.ir.values import Scalar, cast, parameter
from fieldwright.layout.order import encode
from fieldwright.layout.site import Site
from fieldwright.layout.walk import Walk
from fieldwright.runtime import half
from fieldwright.runtime.argument import Handle, Place


class FieldHandle(Handle):
    def __init__(self, field: Any, name: str, walk: Walk) -> None:
        memory = Memory(name, "field", field._dtype, field._size, field._layout.pack)
        if field._layout.keeps_together(walk.width):
            numbers = math.prod(field.indices) * memory.size
            memory.vector_step = walk.width * (numbers if field._layout.block == walk.width else 1)
        memory.readers = walk.tasks_sharing(field.batch)
        super().__init__(field, memory, walk, field.element, field.indices)
        self.domain, self._is_half = field.domain, field._is_half
        self._layout, self._order, self._padded = field._layout, field._order, field._padded

    def __getitem__(self, key: Any) -> Any:
        parts = load(*self._locate(key))
        if self._is_half:
            numbers = half.decode(parts, self.element.size)
            return self.element._packing.assemble([cast(x, self._real) for x in numbers])
        return self._assemble(parts)

    def __setitem__(self, key: Any, value: Any) -> None:
        access, offset, stride, _ = self._locate(key)
        if not access.place.site._is_own:
            raise kernel_error(
                f"a kernel writes `{self._memory.name}` only at its own site; "
                "let each site gather from its neighbours instead"
            )
        parts = self.element._packing.split(value)
        if self._is_half:
            parts = half.encode(parts)
        check_storable(parts, self._memory, "")
        store(access, parts, offset, stride)

    def _locate(self, key: Any) -> tuple[Access, Scalar, Scalar, tuple[Any, ...]]:
        *indices, site = key if isinstance(key, tuple) else (key,)
        self._check(site)
        return self._address(self._place(site, indices))

    def _address(self, place: Place) -> tuple[Access, Scalar, Scalar, tuple[Any, ...]]:
        walk, memory, site = self._walk, self._memory, place.site
        assert site is not None
        memory.shared |= not site._is_own
        index = encode([index.index for index in place.indices][::-1], self.indices[::-1])
        numbers = walk.numbers(site, self._order, self.domain.parity is not None)
        as_vector = (
            numbers.first is not None
            and self._layout.keeps_together(walk.width)
            and not any(getattr(k.index, "varying", False) for k in place.keys)
        )
        offset, stride = self._layout.address(
            numbers.first if as_vector else numbers.each,
            index,
            memory.size,
            math.prod(self.indices),
            parameter(f"{memory.name}_sites", "i64", self._padded, memory),
        )
        turn = numbers.turn if as_vector else ()
        return Access(memory, place), self._batch_offset(place) + offset, stride, turn

    def _check(self, site: Any) -> None:
        name, parity = self._memory.name, self.domain.parity
        if not isinstance(site, Site):
            raise kernel_error(f"the last index of `{name}` is a site, not a {type(site).__name__}")
        if site.shape != self.domain.shape:
            raise kernel_error(
                f"`{name}` lives on {self.domain} and this site on a lattice of {site.shape}; "
                "to read another lattice, give coordinates to its .site()"
            )
        if parity is None:
            return
        own, change = self._walk.domain.parity, site._parity_change
        if own is None or change is None or own ^ change != parity:
            raise kernel_error(
                f"`{name}` lives on {('even', 'odd')[parity]} sites, and in a kernel over "
                f"{self._walk.domain} this site need not be one of them"
            )
