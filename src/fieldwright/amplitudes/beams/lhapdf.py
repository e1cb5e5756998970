"""Finding and reading parton densities in the grid format of LHAPDF 6 (arXiv:1412.7420)."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.beams.metadata import Metadata
from fieldwright.amplitudes.madgraph import madgraph_folders
from fieldwright.amplitudes.text import card_lines, number

MAX_GRID_BYTES = 2**26
DEFAULT_SET, _DEFAULT_INDEX = "NNPDF23_lo_as_0130_qed", 247000
_PROTON, _LIGHTEST_NUCLEUS = 2212, 10**9
_MAX_COLUMNS = 10_000
#: Among these characters, NumPy takes for a number exactly what `number` does.
_PLAIN_ROW = re.compile(r"[0-9eE+\-. \t]{1,10000}")
#: The number of a line in its file, and its text.
_Row = tuple[int, str]


class PdfGrid(NamedTuple):
    """One member of a set of parton densities, as its file has it.

    `xf` has the axes flavour, Q and x. A Q is there twice where two subgrids meet.
    """

    metadata: Metadata
    member: int
    flavours: list[int]
    Q: np.ndarray
    x: np.ndarray
    xf: np.ndarray

    @property
    def name(self) -> str:
        """The name of the set as LHAPDF has it, with the member unless that is 0."""
        name = self.metadata.path.stem
        return f"{name}/{self.member}" if self.member else name

    @property
    def lhapdf_id(self) -> int:
        """The number of the member in LHAPDF, or 0 if the set has none."""
        has_index = "SetIndex" in self.metadata
        return int(self.metadata.number("SetIndex")) + self.member if has_index else 0


def _search_path() -> list[Path]:
    """The folders in which LHAPDF looks for sets."""
    folders = []
    for variable in ("LHAPDF_DATA_PATH", "LHAPATH"):
        folders += [Path(name) for name in os.environ.get(variable, "").split(":") if name]
    prefixes = sys.prefix, "/usr/local", "/usr"
    return folders + [Path(prefix, "share", "LHAPDF") for prefix in prefixes]


def set_name(info: Path) -> str:
    """The name of the set for a file that `find_set` gives."""
    return info.stem.removesuffix("_mem0") if info.suffix == ".grid" else info.stem


def info_file(folder: Path) -> Path | None:
    """The .info file of the set in a folder, even if that folder has been renamed."""
    found = sorted(folder.glob("[!.]*.info"), key=lambda path: path.stem != folder.name)
    return found[0] if found else None


def find_set(name: str, beside: Path | None = None) -> tuple[Path, int]:
    """The .info file and member for a folder, a set's name, either with `/member`, or a number.

    For a set that only MadGraph has, the file is its own grid of the central member. The folder
    `beside` is searched first.
    """
    folders, index, damaged = [*filter(None, [beside]), *_search_path()], Path(name).name, ""
    if re.fullmatch(r"[0-9]{5,9}", index):
        among = folders if name == index else [Path(name).parent]
        for path in (path for folder in among for path in sorted(folder.glob("*/[!.]*.info"))):
            try:
                metadata = Metadata(path)
                offset = int(index) - metadata.number("SetIndex", math.inf)
                if 0 <= offset < metadata.number("NumMembers", 1):
                    return path, int(offset)
            except fw.FieldwrightError as error:  # It may be another set's.
                damaged = f"; of those there, {error}"
    readings = [(name, 0)]
    if ending := re.fullmatch(r"(.+)/([0-9]{1,4})", name):
        readings.append((ending[1], int(ending[2])))
    for base, member in readings:
        for folder in (Path(), *folders):
            if found := info_file(folder / base):
                return found, member
    for folder in (Path(), *folders, *madgraph_folders("Template/LO/lib/Pdfdata")):
        if (found := folder / f"{name}_mem0.grid").is_file():
            return found, 0
    raise fw.FieldwrightError(
        f"there is no PDF set {name!r:.200} in {', '.join(map(str, folders))}; get it with "
        "`lhapdf install` or from lhapdf.hepforge.org, and give its folder with --pdf or "
        f"`beams.pdf`, or add the folder that holds it to LHAPDF_DATA_PATH{damaged}"
    )


def _numbers(path: Path, row: _Row, count: int | None = None) -> list[float]:
    line, text = row
    # What follows the last column stays one word, which is no number.
    values = list(map(number, text.split(maxsplit=_MAX_COLUMNS)))
    if not math.isfinite(sum(values)) or count not in (None, len(values)):
        raise fw.FieldwrightError(f"{path}:{line}: expected {count or 'only'} finite numbers")
    return values


def _values(path: Path, rows: Sequence[_Row], columns: int) -> np.ndarray:
    """The numbers in these rows. NumPy reads plain rows quickly, but cannot name a bad line."""
    texts = [text for _, text in rows]
    if all(map(_PLAIN_ROW.fullmatch, texts)):
        with suppress(ValueError), np.errstate(all="ignore"):
            values = np.loadtxt(texts, ndmin=2)
            if values.shape[1] == columns and np.isfinite(values.sum(axis=1)).all():
                return values
    return np.array([_numbers(path, row, columns) for row in rows])


def _subgrid(path: Path, rows: Sequence[_Row]) -> tuple[np.ndarray, ...]:
    """The x, Q, flavours and values of the subgrid in these rows."""
    if len(rows) < 3:
        raise fw.FieldwrightError(f"{path}:{rows[0][0]}: a subgrid starts with x, Q and flavours")
    x, Q, flavours = (np.array(_numbers(path, row)) for row in rows[:3])
    for knots, (line, _) in zip((x, Q), rows, strict=False):
        if len(knots) < 3 or (np.diff(knots, prepend=0) <= 0).any():
            raise fw.FieldwrightError(f"{path}:{line}: expected three or more ascending knots")
    if len(rows) - 3 != len(x) * len(Q):
        raise fw.FieldwrightError(
            f"{path}:{rows[0][0]}: this subgrid needs {len(x) * len(Q)} rows, not {len(rows) - 3}"
        )
    xf = _values(path, rows[3:], len(flavours))
    return x, Q, flavours, xf.reshape(len(x), len(Q), -1).T


def _check_metadata(metadata: Metadata) -> None:
    metadata.choice("Format", ["lhagrid1"])
    metadata.choice("Interpolator", ["logcubic"])
    particle = metadata.number("Particle", _PROTON)
    if particle != _PROTON and particle < _LIGHTEST_NUCLEUS:  # A nucleus has densities per nucleon.
        raise metadata.error(f"`Particle` must be {_PROTON}, a proton, not {particle:g}")


def _codes(flavours: np.ndarray) -> list[int]:
    """The particle codes of flavours, among which 0 stands for the gluon."""
    return [21 if code == 0 else code for code in map(int, flavours)]


def _read_madgraph_grid(path: Path) -> PdfGrid:
    """Read the central member of an NNPDF 2.3 set, in the format that MadGraph has."""
    rows = [(k, line.strip()) for k, line in enumerate(card_lines(path, MAX_GRID_BYTES), 1)]
    texts = [text for _, text in rows]
    try:
        alpha_s = number(texts[texts.index("'Parameterlist:'") + 2])
        first_x = texts.index("'NNPDF20intqed'") + 3
        end_x = first_x + int(texts[first_x - 1])
        end_q2 = end_x + 2 + int(texts[end_x])
        x, Q2 = (
            _values(path, rows[a:b], 1)[:, 0] for a, b in ((first_x, end_x), (end_x + 2, end_q2))
        )
        xf = _values(path, [row for row in rows[end_q2 + 1 :] if row[1]], 14)
        xf = xf.reshape(len(x), len(Q2), 14).T
        if any(len(knots) < 3 or (np.diff(knots, prepend=0) <= 0).any() for knots in (x, Q2)):
            raise ValueError
    except (ValueError, IndexError):
        raise fw.FieldwrightError(f"{path} is no whole grid of NNPDF 2.3 from MadGraph") from None
    # MadGraph runs the coupling at two loops, from the masses of the charm and the bottom quark.
    header = {
        "AlphaS_Type": "ode", "AlphaS_OrderQCD": 2, "AlphaS_MZ": alpha_s, "MZ": 91.188,
        "MCharm": 1.42, "MBottom": 4.7,
    }  # fmt: skip
    if set_name(path) == DEFAULT_SET:
        header["SetIndex"] = _DEFAULT_INDEX
    metadata = Metadata(path.with_name(f"{set_name(path)}.grid"), values=header)
    return PdfGrid(metadata, 0, [*_codes(np.arange(-6, 7)), 22], np.sqrt(Q2), x, xf)


def read_grid(info: Path, member: int) -> PdfGrid:
    """Read one member of the set whose .info file is `info`."""
    if info.suffix == ".grid":
        return _read_madgraph_grid(info)
    path = info.with_name(f"{info.stem}_{member:04}.dat")
    lines = card_lines(path, MAX_GRID_BYTES)
    blocks: list[list[_Row]] = [[]]
    for place, line in enumerate(lines, 1):
        text = line.partition("#")[0].strip()
        if text == "---":
            blocks.append([])
        elif text:
            blocks[-1].append((place, text))
    if len(blocks) < 3 or blocks[-1]:
        raise fw.FieldwrightError(f"{path} is no whole LHAPDF grid: it must end with a line `---`")
    end_of_header = blocks[0][-1][0] if blocks[0] else 0
    metadata = Metadata(info, path, lines[:end_of_header])
    _check_metadata(metadata)
    subgrids = [_subgrid(path, rows) for rows in blocks[1:] if rows]
    if not subgrids:
        raise fw.FieldwrightError(f"{path} holds no grid")
    xs, Qs, flavours, xfs = zip(*subgrids, strict=True)
    for k in range(1, len(subgrids)):
        alike = np.array_equal(xs[k], xs[0]) and np.array_equal(flavours[k], flavours[0])
        if not alike or not math.isclose(Qs[k][0], Qs[k - 1][-1], rel_tol=1e-6):
            raise fw.FieldwrightError(
                f"{path}: subgrid {k + 1} must have the x and flavours of the one before, and "
                "start at its last Q"
            )
        Qs[k][0] = Qs[k - 1][-1]
    codes = _codes(flavours[0])
    # LHAPDF does not serve a column that `Flavors` leaves out.
    listed = _codes(metadata.numbers("Flavors")) if "Flavors" in metadata else codes
    columns = [k for k, code in enumerate(codes) if code in listed]
    if not columns:
        raise metadata.error(f"none of its `Flavors` is in {path.name}")
    xf = np.concatenate(xfs, axis=1)[columns]
    return PdfGrid(metadata, member, [codes[k] for k in columns], np.concatenate(Qs), xs[0], xf)
