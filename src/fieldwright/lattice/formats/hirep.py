"""HiRep's format: N, the extents and the plaquette, then big-endian links in 64 bits.

The axes are t, x, y, z, and z runs fastest. There is no checksum, so the plaquette serves instead.
"""

import math
import struct
from collections.abc import Iterator

import numpy as np

from fieldwright.lattice.formats.stored import PLAQUETTE_TOLERANCE, Piece, Reader
from fieldwright.lattice.gauge.field import GaugeField
from fieldwright.lattice.gauge.groups import Group
from fieldwright.lattice.gauge.observables import header_plaquette

_HEADER = struct.Struct(">5id")
#: How many sites are converted at a time.
_RUN = 2048


class HiRepReader(Reader):
    @staticmethod
    def recognises(head: bytes) -> bool:
        if len(head) < _HEADER.size:
            return False
        n, *extents, plaquette = _HEADER.unpack_from(head)
        return 0 < n < 256 and all(0 < e < 2**24 for e in extents) and abs(plaquette) < 2

    def read_header(self) -> None:
        n, t, x, y, z, self._plaquette = _HEADER.unpack(self.file.read(_HEADER.size))
        if n not in (2, 3, 4, 5, 6, 8):
            raise self.error(f"HiRep's header has NG = {n}; the groups end at SU(6) and Sp(8)")
        length = self.size - _HEADER.size
        # SU(2) links may be quaternions, and Sp(2N) links their top half.
        is_half = n % 2 == 0 and length == t * x * y * z * 4 * (n // 2) * n * 16
        if is_half and n > 2:
            self.group = Group(f"Sp({n})")
        self.locate((x, y, z, t), (n // 2 if is_half else n, n), ">c16", _HEADER.size, length)

    def pieces(self) -> Iterator[Piece]:
        space, sites = self.shape[:3], math.prod(self.shape[:3])
        places = np.arange(sites).reshape(space).ravel(order="F")  # In a slice of the file.
        for t in self.own_times():
            self.file.seek(self.start + t * sites * self.site_bytes)
            content = self.file.read(sites * self.site_bytes)
            stored = np.frombuffer(content, self.dtype).reshape(sites, 4, *self.matrix)
            for first in range(0, sites, _RUN):
                links = np.roll(stored[places[first : first + _RUN]], -1, axis=1)
                yield t * sites + first, _top_row(links) if self.matrix == (1, 2) else links

    def verify_links(self, U: GaugeField) -> None:
        tolerance = PLAQUETTE_TOLERANCE[U.precision]
        self.compare("a plaquette", self._plaquette, header_plaquette(U), tolerance)


def _top_row(quaternions: np.ndarray) -> np.ndarray:
    """(q0 + i q3, -q2 + i q1), from the pairs q0 + i q1 and q2 + i q3."""
    first, second = quaternions[..., 0], quaternions[..., 1]
    return np.stack([first.real + 1j * second.imag, -second.real + 1j * first.imag], axis=-1)
