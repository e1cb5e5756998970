"""The CRC-32 of data of which each rank sees only some pieces.

Apart from a constant, a CRC is linear: that of the whole is the xor of those of the pieces, each
followed by as many zeros as there are bytes after it.
"""

import zlib
from functools import lru_cache, reduce
from operator import xor
from typing import Any

from fieldwright.comm import world

_POLYNOMIAL, _ONES = 0xEDB88320, 0xFFFFFFFF


def _product(a: int, b: int) -> int:
    """Of polynomials over GF(2), with the constant term in the highest bit."""
    product = 0
    for bit in reversed(range(32)):
        product ^= b * (a >> bit & 1)
        b = b >> 1 ^ _POLYNOMIAL * (b & 1)
    return product


@lru_cache(1024)
def _zeros(count: int) -> int:
    """x^(8 count), the factor by which that many zero bytes change the register."""
    if count < 2:
        return 1 << 31 - 8 * count
    return _product(_product(root := _zeros(count // 2), root), _zeros(count % 2))


class SharedCrc:
    def __init__(self) -> None:
        self._register = self._position = 0

    def add(self, position: int, content: Any) -> None:
        """Pieces come in rising order, and each on one rank only."""
        register = _product(self._register, _zeros(position - self._position))
        self._register = zlib.crc32(content, register ^ _ONES) ^ _ONES
        self._position = position + memoryview(content).nbytes

    def total(self, length: int) -> int:
        self.add(length, b"")
        return reduce(xor, world.gather(self._register), _product(_ONES, _zeros(length)) ^ _ONES)
