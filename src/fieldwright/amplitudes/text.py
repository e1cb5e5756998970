"""The lines and numbers of cards and PDF sets."""

import math
import re
from pathlib import Path

import fieldwright as fw
from fieldwright.files import read_text

MAX_CARD_BYTES = 2**22
#: The limit on a file's lines is that on its bytes over this, since each line costs memory.
_BYTES_PER_LINE = 32
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?", re.ASCII)


def number(text: str) -> float:
    """The number that `text` spells as Fortran or Python writes it, or else NaN."""
    text = text.lower()
    return float(text.replace("d", "e")) if _NUMBER.fullmatch(text) else math.nan


def card_lines(path: Path, limit: int = MAX_CARD_BYTES) -> list[str]:
    """The lines of a file of at most `limit` bytes.

    Only comments may hold anything but ASCII, so their encoding does not matter.
    """
    most = limit // _BYTES_PER_LINE
    lines = re.split(r"\r\n?|\n", read_text(path, limit, errors="replace"), maxsplit=most)
    if len(lines) > most:
        raise fw.FieldwrightError(f"{path}: such a file has fewer than {most:,} lines")
    return lines
