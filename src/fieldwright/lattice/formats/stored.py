"""What all configuration formats share. Links move a few megabytes at a time."""

from __future__ import annotations

import math
import os
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import fieldwright as fw
from fieldwright.files import one_line, shape_text
from fieldwright.lattice.formats.census import MAX_DISTANCE_FROM_GROUP, count_links, take_census
from fieldwright.lattice.formats.checksums import Checksum
from fieldwright.lattice.formats.threads import map_ahead
from fieldwright.lattice.gauge.field import (
    OPEN_IN_TIME,
    GaugeField,
    require_known_boundaries,
    reunitarise,
)
from fieldwright.lattice.gauge.groups import Group, as_group

#: The first site of a run of sites, x fastest, and their links as stored: site, mu, row, column.
Piece = tuple[int, np.ndarray]
#: For a plaquette in text, which has few digits and may be that before rounding to 32 bits.
HEADER_TOLERANCE = 1e-5
#: For a plaquette in binary, by the precision of the field.
PLAQUETTE_TOLERANCE = {"double": 1e-11, "single": 1e-5}
#: A file is read in this many pieces, within these bounds on their size.
_PIECES, _LEAST_PIECE_BYTES, _MOST_PIECE_BYTES = 64, 2**20, 2**24
#: The pieces of a larger file are converted in threads.
_THREADS_FROM_BYTES = 2**26


def project_rounded(U: GaugeField, name: str | Path) -> None:
    """Remove the rounding errors of stored links, and refuse links that are further off."""
    require_known_boundaries(U)
    distance = reunitarise(U) / (4 * U.lattice.volume) ** 0.5
    if not distance <= MAX_DISTANCE_FROM_GROUP:
        raise fw.FieldwrightError(
            f"the links of {name} are not in {U.group}: off by {distance:.1g}"
        )


def full_links(stored: np.ndarray) -> np.ndarray:
    """Links in double precision, from all rows, from N - 1 in SU(N) or from N in Sp(2N)."""
    links = stored.astype(complex, copy=False)
    rows, n = links.shape[-2:]
    if rows == n:
        return links
    if 2 * rows == n:
        rest = _mirror_image(links)
    elif n == 3:
        rest = np.cross(links[..., 0, :], links[..., 1, :]).conj()[..., None, :]
    else:
        cofactors = [(-1) ** (rows + j) * np.linalg.det(np.delete(links, j, -1)) for j in range(n)]
        rest = np.stack(cofactors, axis=-1).conj()[..., None, :]
    return np.concatenate([links, rest], axis=-2)


def _mirror_image(top: np.ndarray) -> np.ndarray:
    """The bottom half [-B*, A*] of a symplectic matrix, from its top half [A, B]."""
    half = top.shape[-2]
    return np.asarray(np.concatenate([-top[..., half:], top[..., :half]], axis=-1).conj())


@np.errstate(all="ignore")
def _symplectic_form(piece: Piece) -> tuple[bool, bool]:
    """Whether all these links are [[A, B], [-B*, A*]], and whether some B is not 0."""
    links = full_links(piece[1])
    n = links.shape[-1]
    # NumPy is slow on the short rows of a block, so each half of a link is one row of reals.
    top, bottom = np.ascontiguousarray(links).view(float).reshape(-1, 2, n * n).swapaxes(0, 1)
    numbered = np.arange(1.0, n * n + 1).view(complex).reshape(n // 2, n)
    signed_places = _mirror_image(numbered).view(float).ravel()
    difference = top.take(np.abs(signed_places).astype(int) - 1, axis=1)
    difference *= np.sign(signed_places)
    difference -= bottom
    has_form = np.abs(difference, out=difference).max() < 5e-6
    B = links[..., : n // 2, n // 2 :]
    return bool(has_form), bool(B[0].any() or B.any())


def _convert(checksum: Checksum | None, piece: Piece) -> tuple[int, np.ndarray | None, Any]:
    """A piece's first site, its full links unless some are not finite, and its checksum's part."""
    first, stored = piece
    with np.errstate(all="ignore"):
        links = full_links(stored)
    part = checksum.part(first, stored) if checksum else None
    return first, links if np.isfinite(links).all() else None, part


class Reader(ABC):
    """One open file. A subclass reads the header and calls `locate`, which checks the sizes."""

    #: The group, if the file names it beyond doubt.
    group: Group | None = None
    #: Whether the file says that it is open in time.
    states_open_time = False
    #: The boundary conditions, if the file names any but those and periodic ones.
    other_boundaries: str | None = None
    #: The random stream that last updated the links, if the file names it.
    last_stream = ""
    #: The format's rule for checksums, if it has any.
    checksum: Checksum | None = None

    def __init__(self, file: BinaryIO, path: Path, shape: Sequence[int] | None) -> None:
        """`shape` is the user's, for a file that does not state its own."""
        self.given_shape = shape
        self.file, self.path, self.size = file, path, file.seek(0, os.SEEK_END)
        file.seek(0)
        self.read_header()

    @staticmethod
    @abstractmethod
    def recognises(head: bytes) -> bool:
        """Whether a file that starts with these bytes has this format."""

    @abstractmethod
    def read_header(self) -> None:
        """Read all but the links, and call `locate`."""

    def stated_checksum(self) -> Sequence[int] | None:
        """The words of the checksum that the file states, if it does."""
        return None

    def prepare_to_verify(self, U: GaugeField) -> None:  # noqa: B027
        """Let the kernels of `verify_links` compile while the file is read."""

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
        extents, wanted = shape_text(shape), math.prod(shape) * self.site_bytes
        if len(shape) != 4 or min(shape) < 2:
            raise self.error(f"the header has the extents {extents}, not four of at least 2")
        if wanted != length:
            raise self.error(
                f"the header describes {extents} sites in {wanted:,} bytes, but {length:,} follow "
                f"it; the file is {'truncated' if length < wanted else 'too long'} or its header "
                "is wrong"
            )

    def own_times(self) -> range:
        """The time slices on which this rank has sites."""
        sites = math.prod(self.shape[:3])
        ends = np.array(list(fw.Lattice(self.shape).pieces(sites)))
        return range(ends.min() // sites, -(-ends.max() // sites))

    def pieces(self) -> Iterator[Piece]:
        """The runs of sites that this rank holds. No piece changes after it has been given."""
        size = min(max(self._own_bytes() // _PIECES, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES)
        for first, last in fw.Lattice(self.shape).pieces(size // self.site_bytes):
            self.file.seek(self.start + first * self.site_bytes)
            content = self.file.read((last - first) * self.site_bytes)
            yield first, np.frombuffer(content, self.dtype).reshape(-1, 4, *self.matrix)

    def _own_bytes(self) -> int:
        return self.size // math.prod(fw.Lattice(self.shape).ranks)

    def _for_each_piece(self, function: Callable[[Piece], Any]) -> Iterator[Any]:
        is_large = self._own_bytes() >= _THREADS_FROM_BYTES
        return map_ahead(function, self.pieces()) if is_large else map(function, self.pieces())

    def _compare_checksums(self, stated: Sequence[int], found: Sequence[int]) -> None:
        if list(stated) != list(found):
            texts = [" ".join(f"{word:x}" for word in words) for words in (found, stated)]
            raise self.error(
                f"the data have checksum {texts[0]} but the file says {texts[1]}; it is damaged"
            )

    def compare(self, name: str, stated: float, actual: float, tolerance: float) -> None:
        """Refuse links whose observable differs from what the header states."""
        if not abs(actual - stated) <= tolerance:
            cause = "it is damaged, or its boundaries are not periodic"
            if self.other_boundaries:
                cause = f"it has {self.other_boundaries}, and those are not supported"
            raise self.error(
                f"the header has {name} = {stated}, but the links give {actual:.15g}; {cause}"
            )

    def _symplectic_form(self) -> tuple[bool, bool]:
        """Whether every link of this rank is [[A, B], [-B*, A*]], and whether some B is not 0."""
        if self.matrix[1] % 2:
            return False, False
        mixes = False
        for has_form, piece_mixes in self._for_each_piece(_symplectic_form):
            if not has_form:
                return False, False
            mixes = mixes or piece_mixes
        return True, mixes

    def _choose_group(self, wanted: Group | str | None) -> Group:
        n, forms = self.matrix[1], fw.world.gather(self._symplectic_form())
        symplectic = all(has_form for has_form, _ in forms)
        # Unit links are in every group, so they keep their label.
        relabel = symplectic and n > 2 and any(mixes for _, mixes in forms)
        found = self.group or Group(f"{'Sp' if relabel or n == 8 else 'SU'}({n})")
        group = found if wanted is None else as_group(wanted)
        if group.n != n:
            raise self.error(f"the links are {n}x{n} matrices, so not in {group}")
        if group.is_symplectic and not symplectic:
            raise self.error(f"the links are not in {group}: they are not [[A, B], [-B*, A*]]")
        if found.is_symplectic and not group.is_symplectic:
            warnings.warn(f"{self.path} holds {found} links; reading them as {group}", stacklevel=1)
        return group

    def _load(self, group: Group | str | None, options: Any) -> GaugeField:
        """Fill a field, and verify the checksum in the same pass over the file.

        Damage can cause any other error, so a wrong checksum is always the one that is reported.
        """
        stated = self.stated_checksum()
        checksum = self.checksum if stated else None
        try:
            U = GaugeField(fw.Lattice(self.shape), self._choose_group(group), **options)
        except fw.FieldwrightError:
            if checksum and stated:
                self._compare_checksums(stated, checksum.of(self.pieces()))
            raise
        count_links.bind(U.domain, U, 0)
        self.prepare_to_verify(U)
        parts, not_finite = [], []
        for first, links, part in self._for_each_piece(partial(_convert, checksum)):
            parts.append(part)
            if links is None:
                not_finite.append(first)
            else:
                U.write_sites(first, links)
        if checksum and stated:
            self._compare_checksums(stated, checksum.combine(parts))
        if not_finite:
            raise self.error(f"the links after site {not_finite[0]} include NaN or infinity")
        return U

    def read(self, group: Group | str | None, project: bool, options: Any) -> GaugeField:
        """The verified links. With `project`, those in 32 bits are put back onto the group."""
        U = self._load(group, options)
        lacks_checksum = self.checksum is not None and self.stated_checksum() is None
        U._last_stream, census = self.last_stream, take_census(U)
        self.other_boundaries = self.other_boundaries or census.other_boundaries
        if self.states_open_time and not (census.is_open_in_time or self.other_boundaries):
            self.other_boundaries = "open boundaries, with links across them that are not zero"
        self.verify_links(U)
        if census.is_open_in_time and not self.other_boundaries:
            lattice = fw.Lattice(self.shape, boundaries=OPEN_IN_TIME)
            U = GaugeField(lattice, U.group, **options).assign(U)
        if self.other_boundaries:
            U._other_boundaries = f"{self.path} has {self.other_boundaries}"
        # Without a checksum this is what shows damage. With one, a user may store any matrices.
        if census.outside_group and (project or lacks_checksum):
            raise self.error(
                f"{census.outside_group:,} of its links are not in {U.group}; it is damaged, or "
                "they are smeared or carry the quarks' phases"
            )
        if lacks_checksum:
            warnings.warn(
                f"{self.path} has no checksum, but its links are in {U.group}", stacklevel=1
            )
        if project and self.dtype.itemsize == 8:
            project_rounded(U, self.path)
        return U


@contextmanager
def new_file(path: str | Path, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that appears whole. All ranks write the same headers, and each its own links."""
    with (
        fw.region("write configuration"),
        fw.atomic_write(path, shared=True, overwrite=overwrite) as file,
    ):
        yield file


def write_links(
    file: BinaryIO, U: GaugeField, dtype: str, rows: int | None = None
) -> Iterator[Piece]:
    """Write the links, x fastest, and give each piece as stored, for a checksum."""
    start, site_bytes = file.tell(), 4 * (rows or U.group.n) * U.group.n * np.dtype(dtype).itemsize
    # If the lattice is not split, every rank has all of it, and only the first one writes.
    is_a_copy = fw.world.rank > 0 and max(U.lattice.ranks) == 1
    pieces = [] if is_a_copy else U.pieces()
    for first, last in pieces:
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
