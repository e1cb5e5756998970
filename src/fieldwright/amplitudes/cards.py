"""Parameter cards in the SUSY Les Houches Accord's format."""

import math
import re
from pathlib import Path

import fieldwright as fw
from fieldwright.files import read_text

MAX_CARD_BYTES = 2**22
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?", re.ASCII)


def number(text: str) -> float:
    """As Fortran or Python writes it, or else NaN."""
    return float(text.lower().replace("d", "e")) if _NUMBER.fullmatch(text.lower()) else math.nan


def card_lines(path: Path, limit: int = MAX_CARD_BYTES) -> list[str]:
    """Only comments may hold anything but ASCII, so their encoding does not matter."""
    return re.split(r"\r\n?|\n", read_text(path, limit, errors="replace"))


class ParamCard:
    """Widths are the entries of the block "decay". Only those asked for must be numbers."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._entries: dict[tuple[str, str], list[tuple[int, str]]] = {}
        block = ""
        for place, line in enumerate(card_lines(self._path), 1):
            words = line.partition("#")[0].lower().split()
            if words[:1] == ["block"]:
                block = "".join(words[1:2])
            elif words[:1] == ["decay"]:
                block = ""  # Branching ratios may follow.
                self._add("decay", words[1:], place)
            else:
                self._add(block, words, place)

    def _add(self, block: str, words: list[str], line: int) -> None:
        if block and words:
            key = block, words[0].lstrip("+0")
            self._entries.setdefault(key, []).append((line, " ".join(words[1:])))

    def value(self, block: str, entry: int, positive: bool = False) -> float:
        """It must not be negative."""
        name = f"DECAY {entry}" if block == "decay" else f"entry {entry} of block {block.upper()}"
        found: dict[float, int] = {}
        for line, text in self._entries.get((block, str(entry)), []):
            value = number(text)
            if not (0 <= value < 1e12 and (value or not positive)):
                wanted = "a positive number" if positive else "a number, zero or more"
                raise fw.FieldwrightError(
                    f"{self}:{line}: {name} must be {wanted}, not {text!r:.80}"
                )
            if positive and not 1e-12 <= value <= 1e5:  # Beyond, the weak angle rounds to 0.
                raise fw.FieldwrightError(
                    f"{self}:{line}: {name} must lie between 1e-12 and 1e5, not {value:g}"
                )
            found[value] = line
        if len(found) != 1:
            lines = " and ".join(map(str, found.values()))
            problem = f"has different values on lines {lines}" if found else "is missing"
            raise fw.FieldwrightError(f"{self}: {name} {problem}")
        return next(iter(found))

    def __str__(self) -> str:
        return str(self._path)
