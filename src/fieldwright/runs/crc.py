"""The CRC-32 of data of which each rank sees only some pieces.

Apart from a constant, a CRC is linear: that of the whole is the xor of those of the pieces, each
followed by as many zeros as there are bytes after it. This is zlib's `crc32_combine`, which the
Python versions that we support do not all offer.
"""

import zlib
from functools import lru_cache, reduce
from operator import xor
from typing import Any

from fieldwright.comm import world

_POLYNOMIAL, _ONES = 0xEDB88320, 0xFFFFFFFF


def _product(a: int, b: int) -> int:
    """Multiply two polynomials over GF(2), each with its constant term in the highest bit."""
    product = 0
    for bit in reversed(range(32)):
        if (a >> bit) & 1:
            product ^= b
        b = (b >> 1) ^ _POLYNOMIAL if b & 1 else b >> 1  # This multiplies b by x.
    return product


@lru_cache(1024)
def _zeros(count: int) -> int:
    """x^(8 count), the factor by which that many zero bytes change the register."""
    if count < 2:
        return 1 << (31 - 8 * count)
    root = _zeros(count // 2)
    return _product(_product(root, root), _zeros(count % 2))


class SharedCrc:
    """This rank's part of the CRC of a file that all ranks read or write together."""

    def __init__(self) -> None:
        self._register = self._position = 0

    def add(self, position: int, content: Any) -> None:
        """Take in a piece. Pieces come in rising order, and each on one rank only."""
        register = _product(self._register, _zeros(position - self._position))
        self._register = zlib.crc32(content, register ^ _ONES) ^ _ONES
        self._position = position + memoryview(content).nbytes

    def total(self, length: int) -> int:
        """The CRC of all `length` bytes. All ranks call this."""
        self.add(length, b"")
        return reduce(xor, world.gather(self._register), _product(_ONES, _zeros(length)) ^ _ONES)
