"""ILDG and SciDAC files: LIME records of XML, big-endian links, and a checksum."""

import re
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fieldwright.lattice.formats.stored import (
    Piece,
    Reader,
    combined_xor,
    new_file,
    rotated_xor,
    time_stamp,
    write_links,
)
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.groups import Group

MAX_RECORDS = 1000
MAX_XML_BYTES = 2**20
_MAGIC = 0x456789AB
#: Magic number, version, flags, length, type.
_RECORD = struct.Struct(">IHHQ128s")
_BEGINS, _ENDS = 0x8000, 0x4000


def _checksums(pieces: Iterable[Piece]) -> list[int]:
    sums = (rotated_xor(np.fromiter(map(zlib.crc32, links), np.uint32), k) for k, links in pieces)
    return combined_xor(sums)


class LimeReader(Reader):
    @staticmethod
    def recognises(head: bytes) -> bool:
        return head[:4] == _MAGIC.to_bytes(4, "big")

    def _list_records(self) -> None:
        self._records: list[tuple[str, int, int]] = []
        position = 0
        while position < self.size:
            self.file.seek(position)
            header = self.file.read(_RECORD.size).ljust(_RECORD.size, b"\0")
            magic, _, _, length, kind = _RECORD.unpack(header)
            start, name = position + _RECORD.size, kind.partition(b"\0")[0].decode(errors="replace")
            if magic != _MAGIC:
                raise self.error(f"no LIME record starts at byte {position:,}; the file is damaged")
            if start + length > self.size:
                raise self.error(
                    f"the record {name!r} needs {length:,} bytes after byte {start:,}, but the "
                    f"file has {self.size:,} in all; it is truncated or that header is wrong"
                )
            if len(self._records) == MAX_RECORDS:
                raise self.error(f"more than {MAX_RECORDS} LIME records")
            self._records.append((name, start, length))
            position = start + length + -length % 8

    def _find(self, *names: str) -> list[tuple[int, int]]:
        return [(start, length) for name, start, length in self._records if name in names]

    def _tag(self, record: str, tag: str, pattern: str = r"\d{1,12}", default: str = "") -> str:
        """The text of one XML element. No parser is used, so no entity is ever expanded."""
        for start, length in self._find(record)[:1]:
            self.file.seek(start)
            xml = self.file.read(min(length, MAX_XML_BYTES)).decode(errors="replace")
            found = re.search(rf"<(?:\w+:)?{tag}>([^<]*)<", xml)
            if found and re.fullmatch(pattern, found[1].strip()):
                return found[1].strip()
            if default and not found:
                return default
        raise self.error(f"no valid <{tag}> in a record {record}")

    def read_header(self) -> None:
        self._list_records()
        data = self._find("ildg-binary-data", "scidac-binary-data")
        if len(data) != 1:
            raise self.error(
                f"a configuration has one record of binary data, and this has {len(data)}"
            )
        if self._find(ildg := "ildg-format"):
            shape = [int(self._tag(ildg, f"l{axis}")) for axis in "xyzt"]
            single = self._tag(ildg, "precision", "32|64") == "32"
            field = self._tag(ildg, "field", "(su[234568]|sp[2468])gauge")
            self.group = Group(field[:3]) if field.startswith("sp") else None
            n = int(field[2])
            rows = int(self._tag(ildg, "rows", "[23]" if n == 3 else str(n), str(n)))
        else:
            extents = self._tag("scidac-private-file-xml", "dims", r"(\d{1,12}\s+){3}\d{1,12}")
            shape = list(map(int, extents.split()))
            single = self._tag("scidac-private-record-xml", "precision", "F|D") == "F"
            n = rows = int(self._tag("scidac-private-record-xml", "colors", "[234568]", "3"))
        self.locate(shape, (rows, n), ">c8" if single else ">c16", *data[0])

    def verify_checksums(self) -> None:
        stated = None
        if self._find(record := "scidac-checksum"):
            stated = [int(self._tag(record, f"sum{k}", "[0-9a-fA-F]{1,8}"), 16) for k in "ab"]
        self.compare_checksums(stated, lambda: _checksums(self.pieces()))


def _begin_record(file: BinaryIO, name: str, length: int, flags: int = 0) -> None:
    file.write(bytes(-file.tell() % 8) + _RECORD.pack(_MAGIC, 1, flags, length, name.encode()))


def _text_record(file: BinaryIO, name: str, text: str, flags: int = 0) -> None:
    _begin_record(file, name, len(text), flags)
    file.write(text.encode() + bytes(-len(text) % 8))


def _xml(root: str, attributes: str = "", **tags: object) -> str:
    body = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags.items())
    return f'<?xml version="1.0" encoding="UTF-8"?><{root}{attributes}>{body}</{root}>'


def _write(U: GaugeField, path: str | Path, overwrite: bool, ildg: bool) -> None:
    shape, n = U.lattice.shape, U.group.n
    about_file = _xml(
        "scidacFile", version=1.1, spacetime=4, dims=" ".join(map(str, shape)), volfmt=0
    )
    about_record = _xml(
        "scidacRecord", version=1.1, date=f"{time_stamp()} UTC", recordtype=0,
        datatype=f"QDP_D{n}_ColorMatrix", precision="D", colors=n, spins=1, typesize=16 * n * n,
        datacount=4,
    )  # fmt: skip
    note = _xml("info", creator="Fieldwright", group=U.group.name)
    with new_file(path, overwrite) as file:
        _text_record(file, "scidac-private-file-xml", about_file, _BEGINS)
        _text_record(file, "scidac-file-xml", note, _ENDS)
        _text_record(file, "scidac-private-record-xml", about_record, _BEGINS)
        _text_record(file, "scidac-record-xml", note)
        if ildg:
            extents = {f"l{axis}": extent for axis, extent in zip("xyzt", shape, strict=True)}
            field, namespace = (
                f"{U.group.family.lower()}{n}gauge",
                ' xmlns="http://www.lqcd.org/ildg"',
            )
            about = _xml("ildgFormat", namespace, version=1.0, field=field, precision=64, **extents)
            _text_record(file, "ildg-format", about)
            _text_record(file, "ildg-data-lfn", "lfn://unregistered")
        data = f"{'ildg' if ildg else 'scidac'}-binary-data"
        _begin_record(file, data, U.lattice.volume * 64 * n * n)
        a, b = _checksums(write_links(file, U, ">c16"))
        sums = _xml("scidacChecksum", version=1.0, suma=f"{a:x}", sumb=f"{b:x}")
        _text_record(file, "scidac-checksum", sums, _ENDS)


def write_ildg(U: GaugeField, path: str | Path, *, overwrite: bool = False) -> None:
    _write(U, path, overwrite, ildg=True)


def write_scidac(U: GaugeField, path: str | Path, *, overwrite: bool = False) -> None:
    _write(U, path, overwrite, ildg=False)
