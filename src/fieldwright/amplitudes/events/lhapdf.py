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
from fieldwright.amplitudes.cards import card_lines, number

MAX_GRID_BYTES = 2**26
DEFAULT_SET = "NNPDF23_lo_as_0130_qed"
_ENTRY = re.compile(r"^(\w+)[ \t]*:(\s*\[[^\]\[]*\]|.*)", re.MULTILINE)


class Metadata:
    """The keys of a set's .info file, which a member's header may overrule."""

    def __init__(self, path: Path, header: Sequence[str] = ()) -> None:
        self.path = path
        lines = (line.partition("#")[0] for line in (*card_lines(path), *header))
        self._texts: dict[str, str] = {
            key.lower(): text for key, text in _ENTRY.findall("\n".join(lines))
        }

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._texts

    def error(self, problem: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"{self.path}: {problem}")

    def text(self, key: str) -> str:
        if key not in self:
            raise self.error(f"`{key}` is missing")
        return self._texts[key.lower()].strip().strip("\"'")

    def numbers(self, key: str) -> np.ndarray:
        found = np.array(list(map(number, re.findall(r"[^\s,\[\]]+", self.text(key)))))
        if not found.size or not np.isfinite(found).all():
            raise self.error(f"`{key}` must hold numbers, not {self.text(key)!r:.80}")
        return found

    def number(self, key: str, default: float | None = None) -> float:
        return default if default is not None and key not in self else float(self.numbers(key)[0])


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
    folders = list(_search_path())
    if re.fullmatch(r"[0-9]{5,9}", index := Path(name).name):
        among = folders if name == index else [Path(name).parent]
        for path in (path for folder in among for path in sorted(folder.glob("*/[!.]*.info"))):
            metadata = Metadata(path)
            offset = int(index) - metadata.number("SetIndex", math.inf)
            if 0 <= offset < metadata.number("NumMembers", 1):
                return path, int(offset)
    ending = re.fullmatch(r"(.+)/([0-9]{1,4})", name)
    for base, member in [(name, 0), *([(ending[1], int(ending[2]))] if ending else [])]:
        for folder in (Path(), *folders):
            if found := info_file(folder / base):
                return found, member
    raise fw.FieldwrightError(
        f"there is no PDF set {name!r:.200} in {', '.join(map(str, folders))}; give its folder "
        "with --pdf or `beams.pdf`, or add the folder that holds it to LHAPDF_DATA_PATH"
    )


def _subgrid(path: Path, rows: Sequence[tuple[int, list[str]]]) -> tuple[np.ndarray, ...]:
    def numbers(row: tuple[int, list[str]], count: int | None = None) -> list[float]:
        values = list(map(number, row[1]))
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


def read_grid(info: Path, member: int) -> Grid:
    path = info.with_name(f"{info.stem}_{member:04}.dat")
    lines = card_lines(path, MAX_GRID_BYTES)
    blocks: list[list[tuple[int, list[str]]]] = [[]]
    for place, line in enumerate(lines, 1):
        if (words := line.partition("#")[0].split()) == ["---"]:
            blocks.append([])
        elif words:
            blocks[-1].append((place, words))
    if len(blocks) < 3 or blocks[-1]:
        raise fw.FieldwrightError(f"{path} is no whole LHAPDF grid: it must end with a line `---`")
    metadata = Metadata(info, [" ".join(words) for _, words in blocks[0]])
    for key, wanted in (("Format", "lhagrid1"), ("Interpolator", "logcubic")):
        if key in metadata and metadata.text(key).lower() != wanted:
            raise metadata.error(f"`{key}` must be {wanted}, not {metadata.text(key)!r:.80}")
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
    return Grid(metadata, member, codes, np.concatenate(Qs), xs[0], np.concatenate(xfs, axis=1))
