"""What all configuration formats share. Links move a few megabytes at a time."""

from __future__ import annotations

import math
import os
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import xor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import fieldwright as fw
from fieldwright.files import one_line
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.groups import Group

#: The first site of a run of sites, x fastest, and their links as stored: site, mu, row, column.
Piece = tuple[int, np.ndarray]
#: The rms distance of links from their group. Rounding to 32 bits gives 1e-7.
MAX_DISTANCE_FROM_GROUP = 1e-4
_PIECE_BYTES = 2**20


def native(links: np.ndarray) -> np.ndarray:
    return links.astype(links.dtype.newbyteorder("="), copy=False)


def rotated_xor(words: np.ndarray, first: int) -> np.ndarray:
    """The two checksums of MILC and SciDAC: word i is rotated left by i mod 29 and by i mod 31."""
    sums = []
    for period in (29, 31):
        # Words with the same rotation are combined first, in rows of many periods for speed.
        before, row = first % period, 64 * period
        padded = np.pad(words, (before, -(before + len(words)) % row))
        classes = np.bitwise_xor.reduce(padded.reshape(-1, row)).astype(np.uint64)
        shifted = classes << (np.arange(row, dtype=np.uint64) % period)
        sums.append(np.bitwise_xor.reduce(shifted | shifted >> 32) & 0xFFFFFFFF)
    return np.array(sums, np.uint32)


def combined_xor(sums: Iterable[np.ndarray]) -> list[int]:
    """Of all pieces on all ranks."""
    return list(map(int, reduce(xor, fw.world.gather(reduce(xor, sums, np.zeros(2, np.uint32))))))


def project_rounded(U: GaugeField, name: str | Path) -> None:
    distance = U.project() / (4 * U.lattice.volume) ** 0.5
    if not distance <= MAX_DISTANCE_FROM_GROUP:
        raise fw.FieldwrightError(
            f"the links of {name} are not in {U.group}: off by {distance:.1g}"
        )


class Reader(ABC):
    """One open file. A subclass reads the header and calls `locate`, which checks the sizes."""

    #: The group, if the file names it beyond doubt.
    group: Group | None = None

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file, self.path, self.size = file, path, file.seek(0, os.SEEK_END)
        file.seek(0)
        self.read_header()

    @staticmethod
    @abstractmethod
    def recognises(head: bytes) -> bool: ...

    @abstractmethod
    def read_header(self) -> None: ...

    def verify_checksums(self) -> None:  # noqa: B027
        """Before the field is allocated."""

    def verify_links(self, U: GaugeField) -> None:  # noqa: B027
        """Compare with what the header says of the links."""

    def error(self, message: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"{self.path}: {one_line(message)}")

    def locate(
        self, shape: Sequence[int], matrix: tuple[int, int], dtype: str, start: int, length: int
    ) -> None:
        """Say that `length` bytes from `start` hold links of the shape `matrix`."""
        self.shape, self.matrix, self.dtype = tuple(shape), matrix, np.dtype(dtype)
        self.start, self.site_bytes = start, 4 * math.prod(matrix) * self.dtype.itemsize
        extents, wanted = "x".join(map(str, shape)), math.prod(shape) * self.site_bytes
        if len(shape) != 4 or min(shape) < 2:
            raise self.error(f"the header has the extents {extents}, not four of at least 2")
        if wanted != length:
            raise self.error(
                f"the header describes {extents} sites in {wanted:,} bytes, but {length:,} follow "
                f"it; the file is {'truncated' if length < wanted else 'too long'} or its header "
                "is wrong"
            )

    def pieces(self) -> Iterator[Piece]:
        """Those of this rank."""
        for first, last in fw.Lattice(self.shape).pieces(_PIECE_BYTES // self.site_bytes):
            self.file.seek(self.start + first * self.site_bytes)
            content = self.file.read((last - first) * self.site_bytes)
            yield first, np.frombuffer(content, self.dtype).reshape(-1, 4, *self.matrix)

    def compare_checksums(self, stated: Sequence[int] | None, compute: Callable[[], Any]) -> None:
        if stated is None:
            warnings.warn(f"{self.path} has no checksum, so damage may go unseen", stacklevel=1)
        elif list(stated) != list(found := compute()):
            texts = [" ".join(f"{word:x}" for word in words) for words in (found, stated)]
            raise self.error(
                f"the data have checksum {texts[0]} but the file says {texts[1]}; it is damaged"
            )

    def compare(self, name: str, stated: float, actual: float, tolerance: float) -> None:
        if not abs(actual - stated) <= tolerance:
            raise self.error(f"the header has {name} = {stated}, but the links give {actual:.15g}")

    @np.errstate(all="ignore")
    def _is_symplectic(self) -> bool:
        """Whether every link is [[A, B], [-B*, A*]]."""
        half, odd = divmod(self.matrix[1], 2)
        for _, links in () if odd else self.pieces():
            top, bottom = links[..., :half, :], links[..., half:, :]
            mirror = np.concatenate([-top[..., half:], top[..., :half]], axis=-1).conj()
            if not np.abs(bottom - mirror).max() < 5e-6:
                return False
        return not odd

    def _choose_group(self, wanted: Group | str | None) -> Group:
        n, symplectic = self.matrix[1], all(fw.world.gather(self._is_symplectic()))
        found = self.group or Group(f"{'Sp' if (symplectic and n > 2) or n == 8 else 'SU'}({n})")
        group = Group(wanted) if isinstance(wanted, str) else wanted or found
        if group.n != n:
            raise self.error(f"the links are {n}x{n} matrices, so not in {group}")
        if group.is_symplectic and not symplectic:
            raise self.error(f"the links are not in {group}: they are not [[A, B], [-B*, A*]]")
        if found.is_symplectic and not group.is_symplectic:
            warnings.warn(f"{self.path} holds {found} links; reading them as {group}", stacklevel=1)
        return group

    def read(self, group: Group | str | None, reunitarise: bool, options: Any) -> GaugeField:
        self.verify_checksums()
        U = GaugeField(fw.Lattice(self.shape), self._choose_group(group), **options)
        for first, stored in self.pieces():
            links = stored.astype(complex)
            if not np.isfinite(links.view(float)).all():
                raise self.error(f"the links after site {first} include NaN or infinity")
            if self.matrix == (2, 3):
                third = np.cross(links[..., 0, :], links[..., 1, :]).conj()
                links = np.concatenate([links, third[..., None, :]], axis=-2)
            U.write_sites(first, links)
        self.verify_links(U)
        if reunitarise and self.dtype.itemsize == 8:
            project_rounded(U, self.path)
        return U


@contextmanager
def new_file(path: str | Path, overwrite: bool) -> Iterator[BinaryIO]:
    """All ranks write the same headers, and each its own links."""
    if not overwrite and fw.world.first(Path(path).exists):
        raise fw.FieldwrightError(f"{path} exists already, and overwriting was not asked for")
    with fw.region("write configuration"), fw.atomic_write(path, shared=True) as file:
        yield file


def write_links(
    file: BinaryIO, U: GaugeField, dtype: str, rows: int | None = None
) -> Iterator[Piece]:
    """Write the links, x fastest, and give each piece as stored, for a checksum."""
    start, site_bytes = file.tell(), 4 * (rows or U.group.n) * U.group.n * np.dtype(dtype).itemsize
    is_a_copy = fw.world.rank and max(U.lattice.ranks) == 1
    for first, last in () if is_a_copy else U.pieces():
        links = np.ascontiguousarray(U.read_sites(first, last)[..., :rows, :], dtype)
        file.seek(start + first * site_bytes)
        file.write(links.data)
        yield first, links
    file.seek(start + U.lattice.volume * site_bytes)


def time_stamp() -> str:
    return time.asctime(time.gmtime(fw.world.first(time.time)))


def require_su3(U: GaugeField, format: str) -> None:
    if U.group.n != 3:
        raise fw.FieldwrightError(f"{format} holds only SU(3) links, not {U.group}")
