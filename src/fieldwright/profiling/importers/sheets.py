"""CSV exports, also as a spreadsheet saves them: with any delimiter, and either decimal mark."""

from __future__ import annotations

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fieldwright.profiling.importers.lines import Lines

MAX_NUMBERS = 4_000_000
_WITH_POINT = re.compile(r"\+?(\d+|[1-9]\d{0,2}(,\d{3})+|(?=\.\d))(\.\d*)?([eE][+-]?\d+)?")
_SWAP_MARKS, _NO_SPACES = str.maketrans(".,", ",."), str.maketrans("", "", " '\u2019\xa0\u202f")
_PREFIXES = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
_PREFIXES |= {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_UNIT = re.compile(r"(.??)(s|sec|second|[bB]yte|B|[hH]z|cycle|inst|register|thread|request|)")


class Sheet(NamedTuple):
    """A table within a file."""

    lines: Lines
    #: Where its header is among the lines.
    start: int
    delimiter: str
    #: The names of the columns, in lower case.
    header: list[str]

    def rows(self, text: Iterable[str] | None = None, least: int = 0) -> Iterator[list[str]]:
        """Yield the rows that are not empty. Each needs `least` cells, or one in every column."""
        text = self.lines.starting_at(self.start + 1) if text is None else text
        try:
            for row in csv.reader(
                text, delimiter=self.delimiter, skipinitialspace=True, strict=True
            ):
                if not "".join(row).strip() or [c.strip().lower() for c in row] == self.header:
                    continue
                if (
                    len(row) < (least or len(self.header))
                    or "".join(row[len(self.header) :]).strip()
                ):
                    raise self.lines.bad_line(f"a row of {len(self.header)} columns")
                yield row
        except csv.Error as error:
            cause = "the file is cut off within quotes" if "end of data" in str(error) else error
            raise self.lines.error(str(cause)) from None
        self.lines.check_last_line()


def find_sheet(lines: Lines, clue: str, is_header: Callable[[list[str]], object]) -> Sheet | None:
    """The first header that holds the word `clue` and passes the test."""
    for index, line in enumerate(lines.head):
        if clue in line.lower():
            for delimiter in ",;\t|":
                header = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
                while header and not header[-1]:
                    header.pop()
                if is_header(header):
                    return Sheet(lines, index, delimiter, header)
    return None


def scale_of(unit: str, lines: Lines) -> float:
    """The factor from a unit such as "Gbyte/s" or "msecond" to bytes, seconds and cycles."""
    parts = [_UNIT.fullmatch(part.strip()) for part in unit.split("/")]
    factors = [_PREFIXES.get(part[1], 0) if part else 0 for part in parts]
    if not all(factors):
        raise lines.error(f"the unit {unit!r:.40} is unknown")
    return factors[0] / math.prod(factors[1:])


def seconds_in(unit: str, lines: Lines) -> float:
    """The factor from a unit that must be one of time to seconds."""
    if not re.fullmatch(r".?(s|sec|second)", unit.strip()):
        raise lines.error(f"the unit {unit!r:.40} is not one of time")
    return scale_of(unit, lines)


def _readings(text: str) -> dict[str, float]:
    """The numbers that a text may stand for, by the decimal mark that each supposes."""
    text = text.translate(_NO_SPACES)
    spellings = {".": text, ",": text.translate(_SWAP_MARKS)}
    return {m: float(s.replace(",", "")) for m, s in spellings.items() if _WITH_POINT.fullmatch(s)}


class Cell(NamedTuple):
    text: str
    column: str
    line: int
    scale: float


class Numbers:
    """The numbers of a table, which are all collected before any is read.

    1,024 may be a thousand or about one. Its column tells which, or else the whole file does.
    """

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._count = sheet, 0
        self._marks: defaultdict[str, set[str]] = defaultdict(set)

    def collect(self, text: str, column: str, scale: float = 1.0) -> Cell:
        """Check a cell, and note its decimal mark if that is beyond doubt."""
        lines, readings = self._sheet.lines, _readings(text)
        self._count += 1
        if self._count > MAX_NUMBERS:
            raise lines.error(f"a table has at most {MAX_NUMBERS:,} numbers that are read")
        if not text.strip():
            raise lines.error(f"`{column}` is empty; fill it in, or remove the row")
        if not readings or not all(not x or 1e-30 < x * scale < 1e30 for x in readings.values()):
            raise lines.error(f"`{column}` is {text!r:.40}, which is no amount")
        if len(readings) == 1:
            self._marks[column].update(readings)
        return Cell(text, column, lines.number, scale)

    def value(self, cell: Cell) -> float:
        """The number in a collected cell, times its scale."""
        readings = _readings(cell.text)
        if len(set(readings.values())) == 1:
            return cell.scale * readings.popitem()[1]
        marks = self._marks[cell.column] or set().union(*self._marks.values())
        if not marks and self._sheet.delimiter == ",":
            marks = {"."}
        if len(marks) != 1:
            raise self._sheet.lines.error(
                f"`{cell.column}` is {cell.text}, and the file does not show whether that mark is "
                "decimal; save it without separators of thousands and with more decimals",
                cell.line,
            )
        return cell.scale * readings[min(marks)]
