"""NERSC gauge configurations: a text header, then the links with x running fastest."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import fieldwright as fw
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.groups import Group
from fieldwright.lattice.observables import link_trace, plaquette

MAX_HEADER_BYTES = 2**16
#: Headers have few digits, and may describe the links before they were rounded to 32 bits.
HEADER_TOLERANCE = 1e-5
_FLOATING_POINT = {
    "IEEE64BIG": ">c16",
    "IEEE32BIG": ">c8",
    "IEEE64LITTLE": "<c16",
    "IEEE32LITTLE": "<c8",
    "IEEE64": "<c16",
    "IEEE32": "<c8",
}
_OBSERVABLES = {"PLAQUETTE": plaquette, "LINK_TRACE": link_trace}


def read_nersc(path: str | Path, group: Group | str | None = None, **options: Any) -> GaugeField:
    """Read a configuration, verifying its checksum, plaquette and link trace.

    Symplectic links are recognised although their label says SU(N), unless `group` is given. The
    options are those of `GaugeField`.
    """
    try:
        with Path(path).open("rb") as file, fw.region("read configuration"):
            return _Reader(file, Path(path)).read(group, options)
    except OSError as error:
        raise fw.FieldwrightError(f"cannot read {path}: {error.strerror}") from error


class _Reader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file, self.path = file, path
        self._read_header()
        label = self._get("DATATYPE", str.upper)
        match = re.fullmatch(r"4D_SU([234568])_GAUGE_\1X\1|4D_SU([23])_GAUGE", label)
        if not match:
            raise self._error(f"DATATYPE {label} is neither 4D_SUn_GAUGE_nxn nor 4D_SU3_GAUGE")
        self.n = int(match[1] or match[2])
        self.rows = self.n if match[1] else 2
        self.dtype = np.dtype(
            self._get("FLOATING_POINT", lambda s: _FLOATING_POINT[s.upper()], ">c8")
        )
        self.shape = tuple(self._get(f"DIMENSION_{axis}", _extent) for axis in (1, 2, 3, 4))
        self.site_bytes = 4 * self.rows * self.n * self.dtype.itemsize
        wanted, found = (
            math.prod(self.shape) * self.site_bytes,
            file.seek(0, os.SEEK_END) - self.start,
        )
        if wanted != found:
            raise self._error(
                f"the header describes {'x'.join(map(str, self.shape))} sites in "
                f"{wanted:,} bytes, but {found:,} follow it; the file is "
                f"{'truncated' if found < wanted else 'too long'} or its header is wrong"
            )

    def _error(self, message: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"{self.path}: {message}")

    def _read_header(self) -> None:
        head = self.file.read(MAX_HEADER_BYTES)
        end = re.search(rb"^[ \t]*END_HEADER[ \t\r]*\n", head, re.MULTILINE)
        text = head[: end.start() if end else None].decode("utf-8-sig", errors="replace")
        if not text.lstrip().startswith("BEGIN_HEADER"):
            raise self._error("not a NERSC file: it does not start with BEGIN_HEADER")
        if not end:
            raise self._error(f"no END_HEADER line in the first {len(head):,} bytes")
        self.start = end.end()
        pairs = (line.partition("=") for line in text.split("\n"))
        self.header = [(key.strip(), value.strip()) for key, _, value in pairs if value.strip()]

    def _get(self, key: str, parse: Callable[[str], Any], default: Any = ...) -> Any:
        texts = sorted({value for name, value in self.header if name == key})
        if len(texts) > 1:
            raise self._error(f"the header gives {key} as both {texts[0]!r} and {texts[1]!r}")
        if not texts:
            if default is ...:
                raise self._error(f"the header has no {key}")
            return default
        try:
            return parse(texts[0])
        except (ValueError, KeyError, fw.FieldwrightError):
            raise self._error(f"the header has an invalid {key}: {texts[0]!r:.80}") from None

    def _pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        """The links as stored, but in native byte order, a few megabytes at a time."""
        self.file.seek(self.start)
        count = 2**22 // self.site_bytes
        for first in range(0, math.prod(self.shape), count):
            links = np.frombuffer(self.file.read(count * self.site_bytes), self.dtype)
            yield (
                first,
                links.astype(self.dtype.newbyteorder("=")).reshape(-1, 4, self.rows, self.n),
            )

    def _verify_and_classify(self) -> bool:
        """Check the checksum. Returns whether every link is [[A, B], [-B*, A*]]."""
        checksum, half, symplectic = 0, self.n // 2, self.n % 2 == 0
        for _, links in self._pieces():
            checksum += _checksum(links)
            if symplectic:
                top, bottom = links[..., :half, :], links[..., half:, :]
                mirror = np.concatenate([-top[..., half:], top[..., :half]], axis=-1).conj()
                with np.errstate(all="ignore"):
                    symplectic = bool(np.abs(bottom - mirror).max() < 5e-6)
        stated = self._get("CHECKSUM", lambda text: int(text, 16), None)
        if stated is None:
            warnings.warn(f"{self.path} has no CHECKSUM, so damage may go unseen", stacklevel=1)
        elif stated != checksum % 2**32:
            raise self._error(
                f"the data have checksum {checksum % 2**32:x} but the header says {stated:x}; "
                "the file is damaged"
            )
        return symplectic

    def read(self, wanted: Group | str | None, options: dict[str, Any]) -> GaugeField:
        symplectic = self._verify_and_classify()
        family = "Sp" if (symplectic and self.n > 2) or self.n == 8 else "SU"
        found = self._get("GAUGE_GROUP", Group, Group(f"{family}({self.n})"))
        group = Group(wanted) if isinstance(wanted, str) else wanted or found
        if group.n != self.n:
            raise self._error(f"the links are {self.n}x{self.n} matrices, so not in {group}")
        if group.is_symplectic and not symplectic:
            raise self._error(f"the links are not in {group}: they are not [[A, B], [-B*, A*]]")
        if found.is_symplectic and not group.is_symplectic:
            warnings.warn(f"{self.path} holds {found} links; reading them as {group}", stacklevel=1)
        U = GaugeField(fw.Lattice(self.shape), group, **options)
        for first, links in self._pieces():
            if not np.isfinite(links).all():
                raise self._error(f"the links after site {first} include NaN or infinity")
            if self.rows < self.n:
                rows = links.astype(complex)
                third = np.cross(rows[..., 0, :], rows[..., 1, :]).conj()
                links = np.concatenate([rows, third[..., None, :]], axis=-2)
            U.write_sites(first, links)
        for key, observable in _OBSERVABLES.items():
            stated = self._get(key, float, None)
            if (
                stated is not None
                and not abs((actual := observable(U)) - stated) <= HEADER_TOLERANCE
            ):
                raise self._error(
                    f"the header has {key} = {stated}, but the links give {actual:.10f}"
                )
        return U


def _extent(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _checksum(links: np.ndarray) -> int:
    return int(links.view(np.uint32).sum(dtype=np.uint32))


def write_nersc(
    U: GaugeField,
    path: str | Path,
    *,
    floating_point: str = "IEEE64BIG",
    two_rows: bool = False,
    sequence_number: int = 0,
    overwrite: bool = False,
) -> None:
    """Write a configuration as Grid does, with one more key, GAUGE_GROUP.

    `floating_point` is IEEE64BIG, IEEE32BIG, IEEE64LITTLE or IEEE32LITTLE. `two_rows` leaves out
    the third row of SU(3) links.
    """
    n = U.group.n
    if floating_point not in _FLOATING_POINT:
        raise fw.FieldwrightError(f"FLOATING_POINT is one of {', '.join(_FLOATING_POINT)}")
    if two_rows and n != 3:
        raise fw.FieldwrightError(f"only SU(3) links can be stored as two rows, not {U.group}")
    if not overwrite and Path(path).exists():
        raise fw.FieldwrightError(f"{path} exists already; pass overwrite=True to replace it")
    dtype = np.dtype(_FLOATING_POINT[floating_point])
    keys = {
        "HDR_VERSION": "1.0",
        "DATATYPE": f"4D_SU{n}_GAUGE" + ("" if two_rows else f"_{n}x{n}"),
        "GAUGE_GROUP": U.group.name,
        **{f"DIMENSION_{axis}": extent for axis, extent in enumerate(U.lattice.shape, 1)},
        **{key: f"{observable(U):.15f}" for key, observable in _OBSERVABLES.items()},
        **{f"BOUNDARY_{axis}": "PERIODIC" for axis in (1, 2, 3, 4)},
        "SEQUENCE_NUMBER": int(sequence_number),
        "CREATOR": "Fieldwright",
        # Grid knows little-endian single precision only by the shorter name.
        "FLOATING_POINT": floating_point.replace("32LITTLE", "32"),
    }

    def header(checksum: int) -> bytes:
        lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
        return f"BEGIN_HEADER\n{lines}CHECKSUM = {checksum % 2**32:8x}\nEND_HEADER\n".encode()

    with fw.region("write configuration"), fw.atomic_write(path) as file:
        file.write(header(0))
        checksum = 0
        for first, last in U.pieces():
            links = U.read_sites(first, last)[..., : n - two_rows, :]
            links = np.ascontiguousarray(links, dtype.newbyteorder("="))
            checksum += _checksum(links)
            file.write(links.astype(dtype).data)
        file.seek(0)
        file.write(header(checksum))
