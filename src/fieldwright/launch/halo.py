"""A field's copies of sites from other ranks, and the messages that bring them."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from fieldwright.comm import world
from fieldwright.compiler.places import for_each_place, read
from fieldwright.compiler.tracing import Arguments, Specialisation
from fieldwright.geometry.halo import Reach
from fieldwright.geometry.order import site_order
from fieldwright.geometry.schedule import Schedule
from fieldwright.geometry.site import Site
from fieldwright.geometry.window import Window
from fieldwright.launch.timing import KernelFacts, state, timed, waiting

_packers: dict[Hashable, Specialisation] = {}
_facts: dict[Hashable, KernelFacts] = {}


def pack_halo(x: Site, field: Any, side: tuple[int, ...]) -> None:
    for_each_place(field, x, lambda place: field._send(place, read(place), side))


def _arguments(field: Any, side: tuple[int, ...]) -> Arguments:
    return Arguments("pack_halo", {"field": field, "side": side}, ())


def _packer(field: Any) -> Specialisation:
    backend, domain, split = field.backend, field.domain.sites, field.domain._split
    key = backend, field._signature()
    if key not in _packers:
        lanes = backend.width(field._real or "f64") if backend._simd else 1
        cuts = site_order(split.extents, lanes, domain.parity is not None, split.axes).cuts
        if any(cuts[axis] > 1 for axis in split.axes):  # A face is then not made of whole vectors.
            domain = replace(domain, _box=Window((0,) * len(cuts), domain.shape))
        with timed(state.region.children["compile"]):
            arguments = _arguments(field, (0,) * len(cuts))
            _packers[key] = Specialisation(pack_halo, domain, arguments, backend, Schedule())
    return _packers[key]


class Halo:
    """It holds on to the field's memory, but not to the field."""

    @staticmethod
    def of(field: Any, reach: Reach) -> Halo:
        key, halos = (frozenset(field._picked.items()), reach), field._whole.halos
        if key not in halos:
            halos[key] = Halo(field, reach)
        return halos[key]  # type: ignore[no-any-return]

    def __init__(self, field: Any, reach: Reach) -> None:
        backend, split, packer = field.backend, field.domain._split, _packer(field)
        handle = packer.handles[0]
        self.reach, self.regions = reach, handle._halo_order.regions(reach)
        self.is_current = False
        per_site = field._size * math.prod((*field.indices, *field.batch.values()))
        self.array, packed = (
            backend._zeros(self.regions[-1].stop * per_site, field._array.dtype) for _ in range(2)
        )
        self._inbox, self._outbox = backend._mailbox(self.array), backend._mailbox(packed)
        self._packs, self._messages = [], []
        for region in self.regions:
            parameters, arrays = packer.inputs(_arguments(field, region.side), [])
            window, tasks = packer.walk.launch(packer.walk.in_vectors(region.source))
            parameters |= window | handle._halo_order.values(reach, self.regions)
            self._packs.append(
                packer.executable.bind(parameters, arrays | {handle._halo: packed}, tasks)
            )
            part = slice(region.start * per_site, region.stop * per_site)
            source, target = split.rank_at(region.side), split.rank_at([-s for s in region.side])
            self._messages.append(
                (self._inbox.memory[part], source, self._outbox.memory[part], target)
            )
        self._pack = backend._sequence(self._packs)
        self._bytes = int(packed.nbytes)
        facts = replace(packer.facts({}), bytes=2 * self._bytes)
        self._facts = _facts.setdefault((packer, self._bytes), facts)

    def send(self) -> list[Any]:
        """Start the exchange. Returns the requests to wait for."""
        # MPI knows nothing of a device's queue, and relies on `timed` to wait for it.
        with timed(packing := state.region.children["halo packing"]):
            tally = packing.kernels[self._facts]
            tally.calls += 1
            self._pack(tally.add)
            self._outbox.before_sending()
        assert world._job
        comm, requests = world._job.comm, []
        for tag, (inbox, source, outbox, target) in enumerate(self._messages):
            requests += [comm.Irecv(inbox, source, tag), comm.Isend(outbox, target, tag)]
        packing.messages += len(self._messages)
        packing.bytes_sent += self._bytes
        return requests

    def receive(self, requests: list[Any]) -> None:
        assert world._job
        with waiting("halo waiting"):
            world._job.wait(requests)
            self._inbox.after_receiving()
        self.is_current = True
