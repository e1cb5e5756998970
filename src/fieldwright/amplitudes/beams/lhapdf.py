"""Finding and reading sets of parton densities in the grid format of LHAPDF 6."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.beams.metadata import Metadata
from fieldwright.amplitudes.text import card_lines, number

MAX_GRID_BYTES = 2**26
DEFAULT_SET = "NNPDF23_lo_as_0130_qed"
_PROTON, _LIGHTEST_NUCLEUS = 2212, 10**9
_MAX_COLUMNS = 10_000


class Grid(NamedTuple):
    """`xf` has the axes flavour, Q and x. A Q is there twice where two subgrids meet."""

    metadata: Metadata
    member: int
    flavours: list[int]
    Q: np.ndarray
    x: np.ndarray
    xf: np.ndarray


def _search_path() -> Iterator[Path]:
    for variable in ("LHAPDF_DATA_PATH", "LHAPATH"):
        yield from map(Path, filter(None, os.environ.get(variable, "").split(":")))
    yield from (Path(prefix, "share", "LHAPDF") for prefix in (sys.prefix, "/usr/local", "/usr"))


def info_file(folder: Path) -> Path | None:
    """That of a set, even if its folder has been renamed."""
    found = sorted(folder.glob("[!.]*.info"), key=lambda path: path.stem != folder.name)
    return found[0] if found else None


def find_set(name: str) -> tuple[Path, int]:
    """The .info file and member for a folder, a set's name, either with `/member`, or a number."""
    folders, damaged = list(_search_path()), ""
    if re.fullmatch(r"[0-9]{5,9}", index := Path(name).name):
        among = folders if name == index else [Path(name).parent]
        for path in (path for folder in among for path in sorted(folder.glob("*/[!.]*.info"))):
            try:
                metadata = Metadata(path)
                offset = int(index) - metadata.number("SetIndex", math.inf)
                if 0 <= offset < metadata.number("NumMembers", 1):
                    return path, int(offset)
            except fw.FieldwrightError as error:  # It may be another set's.
                damaged = f"; of those there, {error}"
    ending = re.fullmatch(r"(.+)/([0-9]{1,4})", name)
    for base, member in [(name, 0), *([(ending[1], int(ending[2]))] if ending else [])]:
        for folder in (Path(), *folders):
            if found := info_file(folder / base):
                return found, member
    raise fw.FieldwrightError(
        f"there is no PDF set {name!r:.200} in {', '.join(map(str, folders))}; give its folder "
        f"with --pdf or `beams.pdf`, or add the folder that holds it to LHAPDF_DATA_PATH{damaged}"
    )


def _subgrid(path: Path, rows: Sequence[tuple[int, str]]) -> tuple[np.ndarray, ...]:
    def numbers(row: tuple[int, str], count: int | None = None) -> list[float]:
        # What follows the last column stays one word, which is no number.
        values = list(map(number, row[1].split(maxsplit=_MAX_COLUMNS)))
        if not math.isfinite(sum(values)) or count not in (None, len(values)):
            raise fw.FieldwrightError(f"{path}:{row[0]}: expected {count or 'only'} finite numbers")
        return values

    if len(rows) < 3:
        raise fw.FieldwrightError(f"{path}:{rows[0][0]}: a subgrid starts with x, Q and flavours")
    x, Q, flavours = (np.array(numbers(row)) for row in rows[:3])
    for knots, (line, _) in zip((x, Q), rows, strict=False):
        if len(knots) < 3 or (np.diff(knots, prepend=0) <= 0).any():
            raise fw.FieldwrightError(f"{path}:{line}: expected three or more ascending knots")
    if len(rows) - 3 != len(x) * len(Q):
        raise fw.FieldwrightError(
            f"{path}:{rows[0][0]}: this subgrid needs {len(x) * len(Q)} rows, not {len(rows) - 3}"
        )
    xf = np.array([numbers(row, len(flavours)) for row in rows[3:]])
    return x, Q, flavours, xf.reshape(len(x), len(Q), -1).T


def _check_metadata(metadata: Metadata) -> None:
    metadata.choice("Format", ["lhagrid1"])
    metadata.choice("Interpolator", ["logcubic"])
    particle = metadata.number("Particle", _PROTON)
    if particle != _PROTON and particle < _LIGHTEST_NUCLEUS:  # A nucleus has densities per nucleon.
        raise metadata.error(f"`Particle` must be {_PROTON}, a proton, not {particle:g}")


def read_grid(info: Path, member: int) -> Grid:
    path = info.with_name(f"{info.stem}_{member:04}.dat")
    lines = card_lines(path, MAX_GRID_BYTES)
    blocks: list[list[tuple[int, str]]] = [[]]
    for place, line in enumerate(lines, 1):
        if (text := line.partition("#")[0].strip()) == "---":
            blocks.append([])
        elif text:
            blocks[-1].append((place, text))
    if len(blocks) < 3 or blocks[-1]:
        raise fw.FieldwrightError(f"{path} is no whole LHAPDF grid: it must end with a line `---`")
    metadata = Metadata(info, path, lines[: blocks[0][-1][0]] if blocks[0] else [])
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
    codes = [int(code) or 21 for code in flavours[0]]
    # LHAPDF does not serve a column that `Flavors` leaves out.
    listed = [int(c) or 21 for c in metadata.numbers("Flavors")] if "Flavors" in metadata else codes
    columns = [k for k, code in enumerate(codes) if code in listed]
    if not columns:
        raise metadata.error(f"none of its `Flavors` is in {path.name}")
    xf = np.concatenate(xfs, axis=1)[columns]
    return Grid(metadata, member, [codes[k] for k in columns], np.concatenate(Qs), xs[0], xf)
