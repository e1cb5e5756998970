"""The checkpoint format: a zip archive of a JSON state and of fields as .npy files.

Fields are in global site order, so a checkpoint does not depend on layout, back end or ranks. They
are not compressed, so each rank can seek to its own sites.
"""

import io
import json
import math
import struct
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.fields.field import Field
from fieldwright.files import atomic_write, one_line
from fieldwright.files.tables import check_limits
from fieldwright.runs.crc import SharedCrc

FORMAT, VERSION = "fieldwright-checkpoint", 2
_MAX_STATE_BYTES, _CHUNK_BYTES = 2**24, 2**22
#: A zip member's local header ends in the lengths of the name and extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26x2H")


class Damaged(FieldwrightError):
    """The file is not the checkpoint that was written."""


class Summary(NamedTuple):
    """All of a checkpoint but the numbers in its fields."""

    version: int
    state: dict[str, Any]
    #: The CRC of each field's member, by its name.
    crcs: dict[str, int]


class _Stored:
    """A field as an array whose first axis is the site."""

    def __init__(self, field: Field) -> None:
        sample = np.moveaxis(field.read_sites(0, 0), len(field.batch), 0)
        self.field, self.dtype = field, sample.dtype.newbyteorder("<")
        self.shape = (field.lattice.volume, *sample.shape[1:])
        self.site_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        #: Whether this rank's sites are stored. If each has the whole field, the first one's are.
        self.owns_its_sites = not world.rank or max(field.domain.ranks) > 1

    def header(self) -> bytes:
        """The header of its .npy file."""
        description = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        npy.write_array_header_1_0(content := io.BytesIO(), description)
        return content.getvalue()

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        """Yield the bytes of this rank's sites, each piece with its offset after the header."""
        if not self.owns_its_sites:
            return
        for start, stop in self.field.pieces():
            sites = np.moveaxis(self.field.read_sites(start, stop), len(self.field.batch), 0)
            yield start * self.site_bytes, sites.astype(self.dtype, copy=False).tobytes()


def _write_member(
    file: BinaryIO, name: str, head: bytes, pieces: Iterable[tuple[int, bytes]], length: int
) -> zipfile.ZipInfo:
    """Write a zip member of `head` and `length` further bytes, of which this rank has `pieces`.

    `zipfile` cannot do that, since it writes each member in one process and in order.
    """
    info, crc = zipfile.ZipInfo(name), SharedCrc()
    info.header_offset, info.CRC, info.external_attr = file.tell(), 0, 0o644 << 16
    info.file_size = info.compress_size = len(head) + length
    start = info.header_offset + len(info.FileHeader(zip64=True)) + len(head)
    crc.add(0, b"" if world.rank else head)
    for offset, content in pieces:
        file.seek(start + offset)
        file.write(content)
        crc.add(len(head) + offset, content)
    info.CRC = crc.total(info.file_size)
    if not world.rank:
        file.seek(info.header_offset)
        file.write(info.FileHeader(zip64=True) + head)
    file.seek(start + length)
    return info


def save(path: Path, state: Mapping[str, Any], fields: Mapping[str, Field]) -> Summary:
    """Write a checkpoint atomically. All ranks call this, and each writes its own sites."""
    header = {"format": FORMAT, "version": VERSION, "state": state}
    text = world.first(lambda: json.dumps(header, indent=1).encode())
    with atomic_write(path, shared=True) as file:
        members = [_write_member(file, "state.json", text, [], 0)]
        for name, field in fields.items():
            stored = _Stored(field)
            length = stored.shape[0] * stored.site_bytes
            members.append(
                _write_member(file, f"{name}.npy", stored.header(), stored.pieces(), length)
            )
        if not world.rank:
            with zipfile.ZipFile(file, "w") as directory:
                directory.filelist += members
    return Summary(VERSION, json.loads(text)["state"], _crcs(members))


def verify(path: Path) -> Summary:
    """Check every member's CRC, each rank reading a share. All ranks raise `Damaged`, or none."""
    summary, members = world.first(lambda: _read_directory(path))
    for info, origin in members:
        start, stop = (info.file_size * rank // world.size for rank in (world.rank, world.rank + 1))
        crc = SharedCrc()
        with path.open("rb") as file:
            file.seek(origin + start)
            for offset in range(start, stop, _CHUNK_BYTES):
                crc.add(offset, file.read(min(_CHUNK_BYTES, stop - offset)))
        if crc.total(info.file_size) != info.CRC:
            raise _damaged(path, f"bad CRC-32 for {info.filename}")
    return summary


def load(path: Path, fields: Mapping[str, Field]) -> dict[str, Any]:
    """Fill the fields and return the state. The CRC of all that is read is checked."""
    summary, members = world.first(lambda: _read_directory(path))
    places = {info.filename: (info, origin) for info, origin in members}
    with _reading(path) as file:
        for name, field in fields.items():
            _load_field(file, *places[f"{name}.npy"], _Stored(field))
    return summary.state


def _crcs(members: Iterable[zipfile.ZipInfo]) -> dict[str, int]:
    return {info.filename: info.CRC for info in members if info.filename != "state.json"}


def _damaged(path: Path, problem: object) -> Damaged:
    return Damaged(f"the checkpoint {path} is damaged: {one_line(problem)}")


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except PermissionError as error:
        raise FieldwrightError(f"cannot read {path}: {error.strerror}") from error
    except FieldwrightError:
        raise
    except Exception as error:  # zipfile and NumPy raise many kinds for a damaged file.
        raise _damaged(path, error) from error


def _read_directory(path: Path) -> tuple[Summary, list[tuple[zipfile.ZipInfo, int]]]:
    """The summary, and each field's member with the position of its first byte."""
    with _reading(path) as file, zipfile.ZipFile(file) as archive:
        with archive.open("state.json") as member:
            header = json.loads(member.read(_MAX_STATE_BYTES))
        if header["format"] != FORMAT or header["version"] not in range(1, VERSION + 1):
            found = one_line(f"{header['format']} {header['version']}")
            raise FieldwrightError(
                f"{path} has format {found}, and this release reads {FORMAT} 1 to {VERSION}"
            )
        check_limits(header, path)
        members, size = [], file.seek(0, io.SEEK_END)
        for info in (info for info in archive.infolist() if info.filename != "state.json"):
            if info.compress_type != zipfile.ZIP_STORED:
                raise ValueError(f"{info.filename} has been compressed; pack it with `zip -0`")
            archive.open(info).close()  # This compares its name with that in its own header.
            file.seek(info.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            origin = file.tell() + sum(lengths)
            if origin + info.file_size > size:
                raise ValueError(f"{info.filename} is cut off")
            members.append((info, origin))
        summary = Summary(int(header["version"]), dict(header["state"]), _crcs(archive.infolist()))
        return summary, members


def _load_field(file: BinaryIO, info: zipfile.ZipInfo, origin: int, stored: _Stored) -> None:
    """Read this rank's sites of the member that starts at `origin`, and check its CRC."""
    file.seek(origin)
    npy.read_magic(file)
    with warnings.catch_warnings(action="ignore"):  # The CRC tells if the header is damaged.
        shape, _, dtype = npy.read_array_header_1_0(file)
    if (shape, dtype) != (stored.shape, stored.dtype):
        raise ValueError(
            f"{info.filename} holds {dtype} {shape}, not {stored.dtype} {stored.shape}"
        )
    field, head, crc = stored.field, file.tell() - origin, SharedCrc()
    file.seek(origin)
    crc.add(0, b"" if world.rank else file.read(head))
    for start, stop in field.pieces():
        offset = head + start * stored.site_bytes
        file.seek(origin + offset)
        content = file.read((stop - start) * stored.site_bytes)
        crc.add(offset, content if stored.owns_its_sites else b"")
        sites = np.frombuffer(content, dtype).reshape(stop - start, *shape[1:])
        try:
            field.write_sites(start, np.moveaxis(sites, 0, len(field.batch)))
        except FieldwrightError as error:
            raise ValueError(error) from error
    if crc.total(head + shape[0] * stored.site_bytes) != info.CRC:
        raise ValueError(f"bad CRC-32 for {info.filename}")
