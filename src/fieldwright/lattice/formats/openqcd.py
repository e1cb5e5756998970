"""openQCD's export format: the eight links at each odd site, with axes t, x, y, z and z fastest.

It has no checksum. Its header has the mean plaquette trace at full precision, which serves instead.
"""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.lattice.formats.stored import (
    PLAQUETTE_TOLERANCE,
    Piece,
    Reader,
    new_file,
    require_su3,
)
from fieldwright.lattice.gauge.field import GaugeField
from fieldwright.lattice.gauge.observables import header_plaquette

_HEADER = struct.Struct("<4id")
#: How many odd sites are read at a time.
_RUN = 1024


def _odd_sites(space: tuple[int, ...], t: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """The odd sites x of a time slice in the file's order, and x - mu for each spatial mu.

    Sites are given by their numbers within the slice, with x fastest.
    """
    numbers = np.arange(math.prod(space)).reshape(space, order="F")
    odd = (np.indices(space).sum(axis=0) + t) % 2 == 1
    return numbers[odd], [np.roll(numbers, 1, mu)[odd] for mu in range(3)]


class OpenQcdReader(Reader):
    @staticmethod
    def recognises(head: bytes) -> bool:
        if len(head) < _HEADER.size:
            return False
        *extents, trace = _HEADER.unpack_from(head)
        return all(0 < n < 2**24 and n % 2 == 0 for n in extents) and abs(trace) < 3.001

    def read_header(self) -> None:
        t, *space, self._trace = _HEADER.unpack(self.file.read(_HEADER.size))
        self.locate((*space, t), (3, 3), "<c16", _HEADER.size, self.size - _HEADER.size)

    def _slice(self, t: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of odd sites. Links are indexed by site, direction with time first, and side."""
        count = math.prod(self.shape[:3]) // 2
        self.file.seek(self.start + 2 * t * count * self.site_bytes)
        for first in range(0, count, _RUN):
            content = self.file.read(2 * min(_RUN, count - first) * self.site_bytes)
            yield (
                slice(first, first + _RUN),
                np.frombuffer(content, self.dtype).reshape(-1, 4, 2, 3, 3),
            )

    def pieces(self) -> Iterator[Piece]:
        """Backwards in time, since the time links of even sites are stored in the next slice."""
        space, sites = self.shape[:3], math.prod(self.shape[:3])
        links = np.empty((sites, 4, 3, 3), complex)
        times = self.own_times()
        following = self._slice(times.stop % self.shape[3])
        from_next = np.concatenate([stored[:, 0, 1].copy() for _, stored in following])
        for t in reversed(times):
            (odd, behind), (even, _) = _odd_sites(space, t), _odd_sites(space, t + 1)
            links[even, 3] = from_next
            for run, stored in self._slice(t):
                links[odd[run], 3], from_next[run] = stored[:, 0, 0], stored[:, 0, 1]
                for mu in range(3):
                    links[odd[run], mu] = stored[:, mu + 1, 0]
                    links[behind[mu][run], mu] = stored[:, mu + 1, 1]
            for first in range(0, sites, 2 * _RUN):
                yield t * sites + first, links[first : first + 2 * _RUN].copy()

    def verify_links(self, U: GaugeField) -> None:
        tolerance = PLAQUETTE_TOLERANCE[U.precision]
        self.compare("a plaquette trace", self._trace, 3 * header_plaquette(U), tolerance)


@fw.kernel
def links_around(x: fw.Site, out: Any, U: Any) -> None:
    for k, mu in enumerate(x.directions[axis] for axis in (3, 0, 1, 2)):
        out[k, 0, x], out[k, 1, x] = U[mu, x], U[mu, x - mu]


def write_openqcd(U: GaugeField, path: str | Path, *, overwrite: bool = False) -> None:
    require_su3(U, "openQCD's format")
    space, extent = U.lattice.shape[:3], U.lattice.shape[3]
    if any(n % 2 for n in U.lattice.shape):
        raise fw.FieldwrightError(f"openQCD's format needs even extents, not {U.lattice.shape}")
    exact = U
    if U.precision != "double":
        exact = GaugeField(U.lattice, U.group, backend=U.backend).assign(U)
    around = exact.like(domain=U.lattice.odd, indices=(4, 2))
    links_around(U.lattice.odd, around, exact)
    with new_file(path, overwrite) as file:
        file.write(_HEADER.pack(extent, *space, 3 * header_plaquette(exact)))
        for first, last in around.pieces():
            x, y, z, t = np.unravel_index(np.arange(first, last), U.lattice.shape, order="F")
            places = np.ravel_multi_index((t, x, y, z), (extent, *space)) // 2
            odd = np.flatnonzero((x + y + z + t) % 2)
            odd, links = odd[places[odd].argsort()], around.read_sites(first, last).astype("<c16")
            if not odd.size:
                continue
            # Sites that follow each other in the file are written together.
            for run in np.split(odd, np.flatnonzero(np.diff(places[odd]) > 1) + 1):
                file.seek(_HEADER.size + places[run[0]] * links[0].nbytes)
                file.write(links[run].data)
