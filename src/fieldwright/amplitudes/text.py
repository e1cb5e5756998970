"""The lines and numbers of cards and PDF sets."""

import math
import re
from pathlib import Path

import fieldwright as fw
from fieldwright.files import read_text

MAX_CARD_BYTES = 2**22
#: A file's lines hold at least this many bytes each on average, if it is as large as it may be.
_BYTES_PER_LINE = 32
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?", re.ASCII)


def number(text: str) -> float:
    """As Fortran or Python writes it, or else NaN."""
    return float(text.lower().replace("d", "e")) if _NUMBER.fullmatch(text.lower()) else math.nan


def card_lines(path: Path, limit: int = MAX_CARD_BYTES) -> list[str]:
    """Only comments may hold anything but ASCII, so their encoding does not matter."""
    most = limit // _BYTES_PER_LINE
    lines = re.split(r"\r\n?|\n", read_text(path, limit, errors="replace"), maxsplit=most)
    if len(lines) > most:
        raise fw.FieldwrightError(f"{path}: such a file has fewer than {most:,} lines")
    return lines
