"""The checksums of configuration files. Each is made of independent parts for runs of sites."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce
from operator import xor
from typing import Any

import numpy as np

import fieldwright as fw


class Checksum(ABC):
    """The rule of one format."""

    @abstractmethod
    def part(self, first: int, links: np.ndarray) -> Any:
        """The share of the sites from number `first`, given their links as the file has them."""

    @abstractmethod
    def combine(self, parts: list[Any]) -> list[int]:
        """The words of the checksum, from this rank's parts. All ranks must call it."""

    def of(self, pieces: Iterable[tuple[int, np.ndarray]]) -> list[int]:
        """The checksum of a whole file, from this rank's pieces."""
        return self.combine([self.part(first, links) for first, links in pieces])


class WordSum(Checksum):
    """NERSC's checksum: the sum of all 32-bit words."""

    def part(self, first: int, links: np.ndarray) -> int:
        return int(_words(links).sum(dtype=np.uint32))

    def combine(self, parts: list[int]) -> list[int]:
        return [sum(fw.world.gather(sum(parts))) % 2**32]


class _RotatedXor(Checksum):
    """Two exclusive ors, in which word i is rotated left by i mod 29 and by i mod 31."""

    def combine(self, parts: list[np.ndarray]) -> list[int]:
        own = reduce(xor, parts, np.zeros(2, np.uint32))
        return [int(word) for word in reduce(xor, fw.world.gather(own))]

    @staticmethod
    def _of_words(words: np.ndarray, first: int) -> np.ndarray:
        sums = []
        for period in (29, 31):
            # Words with the same rotation are combined first, in rows of many periods for speed.
            before, row = first % period, 64 * period
            padded = np.pad(words, (before, -(before + len(words)) % row))
            classes = np.bitwise_xor.reduce(padded.reshape(-1, row)).astype(np.uint64)
            shifted = classes << (np.arange(row, dtype=np.uint64) % period)
            sums.append(np.bitwise_xor.reduce(shifted | shifted >> 32) & 0xFFFFFFFF)
        return np.array(sums, np.uint32)


class MilcChecksum(_RotatedXor):
    """MILC's checksums, whose words are the real numbers themselves."""

    def part(self, first: int, links: np.ndarray) -> np.ndarray:
        words = _words(links).astype(np.uint32, copy=False).ravel()
        return self._of_words(words, first * len(words) // len(links))


class ScidacChecksum(_RotatedXor):
    """SciDAC's checksums, which have a word for each site: the CRC-32 of its bytes."""

    def part(self, first: int, links: np.ndarray) -> np.ndarray:
        return self._of_words(np.fromiter(map(zlib.crc32, links), np.uint32), first)


def _words(links: np.ndarray) -> np.ndarray:
    """A view of the links as 32-bit words, in the byte order that they have."""
    return links.view(np.dtype(np.uint32).newbyteorder(links.dtype.byteorder))
