"""Grids in an MPI job. Each rank computes a slab of planes, and fetches those that it reads."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fieldwright.comm import world
from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.window import Window
from fieldwright.launch.plan import Plan
from fieldwright.launch.timing import state, timed, waiting


def _common(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


class Planes:
    """The messages that bring each rank the planes of a field that it wants."""

    @staticmethod
    def of(field: Any, wanted: Sequence[range] | None = None) -> Planes:
        every = range(field.domain.shape[-1])
        wanted = tuple(_common(planes, every) for planes in wanted or [every] * world.size)
        key, known = (frozenset(field._picked.items()), wanted), field._whole.halos
        if key not in known:
            known[key] = Planes(field, wanted)
        return known[key]  # type: ignore[no-any-return]

    def __init__(self, field: Any, wanted: Sequence[range]) -> None:
        self.is_current, owned = False, field.domain._slabs
        row = field._member_size // field._padded * field._order.pitch
        plane = row * math.prod(field.domain.shape[1:-1])

        def mailboxes(planes: range) -> list[Any]:
            boxes = []
            for member in np.ndindex(*field.batch.values()) if planes else ():
                first = row + sum(map(operator.mul, member, field._strides.values()))
                part = field._array[first + planes.start * plane : first + planes.stop * plane]
                boxes.append(field.backend._mailbox(part))
            return boxes

        own, others = world.rank, [rank for rank in range(world.size) if rank != world.rank]
        self._in = [(r, box) for r in others for box in mailboxes(_common(owned[r], wanted[own]))]
        self._out = [(r, box) for r in others for box in mailboxes(_common(owned[own], wanted[r]))]

    def fetch(self) -> None:
        if self.is_current:
            return
        assert world._job
        comm = world._job.comm
        # MPI knows nothing of a device's queue, and relies on `timed` to wait for it.
        with timed(packing := state.region.children["halo packing"]):
            for _, box in self._out:
                box.before_sending()
        requests = [comm.Irecv(box.memory, rank) for rank, box in self._in]
        requests += [comm.Isend(box.memory, rank) for rank, box in self._out]
        packing.messages += len(self._out)
        packing.bytes_sent += sum(box.memory.nbytes for _, box in self._out)
        with waiting("halo waiting"):
            world._job.wait(requests)
            for _, box in self._in:
                box.after_receiving()
        self.is_current = True


class SlabWork:
    """Runs a kernel whose domain or fields are grids split over ranks."""

    def __init__(self, plan: Plan, domain: Domain, arrays: Sequence[Any]) -> None:
        self._facts, self._backend = plan.facts, plan.compiled.backend
        window, slabs = plan.box, None
        if domain._slabs:
            window = window or Window((0,) * len(domain.shape), domain.shape)
            planes = range(window.corner[-1], window.corner[-1] + window.extents[-1])
            slabs = [_common(planes, slab) for slab in domain._slabs]
            window = window.along(-1, slabs[world.rank].start, len(slabs[world.rank]))
        self._launch = None if window and not all(window.extents) else plan.launch(window)
        self._totals = [array for memory, array in plan.arrays.items() if memory.summed and slabs]
        self._planes = []
        for field, handle in zip(arrays, plan.compiled.handles, strict=False):
            if not is_in_slabs(field) or (reach := handle.reach) is None:
                continue
            if slabs is None or reach == math.inf:
                self._planes.append(Planes.of(field))
            elif reach:
                wanted = [s and range(s.start - reach, s.stop + reach) for s in slabs]
                self._planes.append(Planes.of(field, wanted))

    def __call__(self) -> None:
        for planes in self._planes:
            planes.fetch()
        tally = state.region.kernels[self._facts]
        tally.calls += 1
        if self._launch:
            self._launch.run(tally)
        for total in self._totals:
            own = self._backend._to_host(total).copy() if self._launch else np.zeros(total.size)
            with waiting("global sum"):
                total[:] = self._backend._from_anywhere(world._add_up(own))


def is_in_slabs(array: Any) -> bool:
    return hasattr(array, "domain") and bool(array.domain._slabs)
