"""The lines of a profiler's file, read once and in bounded memory."""

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

from fieldwright.errors import FieldwrightError
from fieldwright.files import one_line
from fieldwright.profiling.costs import Builder, Costs

MAX_LINE = 2**24
#: A format must show itself within these characters and lines, whatever was printed before it.
_HEAD, _HEAD_LINES = 2**21, 2**17


class Lines:
    """An open file. Each importer may look at its `head`, and the one that knows it reads on."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self.path, self._file = path, file
        #: The number of the line that was read last, and that line.
        self.number, self.last = 0, "\n"
        self.head: list[str] = []
        size = 0
        while size < _HEAD and len(self.head) < _HEAD_LINES and (line := file.readline(MAX_LINE)):
            self.head.append(line)
            size += len(line)

    def starting_at(self, index: int) -> Iterator[str]:
        """Yield the lines from this index of the head to the end of the file."""
        rest = iter(lambda: self._file.readline(MAX_LINE), "")
        for number, line in enumerate(chain(self.head[index:], rest), index + 1):
            self.number, self.last = number, line
            if len(line) == MAX_LINE:
                raise self.error(f"a line has at most {MAX_LINE:,} characters")
            yield line

    def error(self, text: str, number: int | None = None) -> FieldwrightError:
        """An error that names the line, by default the one that was read last."""
        return FieldwrightError(f"{self.path}:{number or self.number}: {one_line(text)}")

    def bad_line(self, expected: str) -> FieldwrightError:
        cause = "" if self.last.endswith("\n") else "the file is cut off: "
        return self.error(f"{cause}{self.last.strip()!r:.80} is not {expected}")

    def suspect_cut(self, why: str) -> None:
        warnings.warn(f"{self.path} may be cut off: {why}", stacklevel=1)

    def check_last_line(self) -> None:
        """Warn of a last line without an end, in a format where a cut can go unseen."""
        if not self.last.endswith(("\n", '"')):
            self.suspect_cut("its last line has no end")

    def builder(self, profiler: str, unit: str) -> Builder:
        return Builder(Costs(self.path.name, profiler, unit, 1.0 if unit == "seconds" else None))
