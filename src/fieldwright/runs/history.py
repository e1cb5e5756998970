"""Measurements that grow row by row, as CSV."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write, log, one_line
from fieldwright.runs.background import Background
from fieldwright.runs.manifest import unused


def last_row(path: Path) -> list[float] | None:
    """The last whole row of a table, or None if there is none."""
    try:
        with path.open("rb") as file:
            whole = deque((line for line in file if line.endswith(b"\n")), maxlen=1)
        return [float(cell) for cell in whole.pop().split(b",")]
    except (FileNotFoundError, IndexError, ValueError):
        return None


class History:
    """A CSV file that a resumed run continues from its checkpoint. Get one from `Run.history`.

    Numbers are written at full precision. All ranks make the same calls, and the first one keeps
    the file. Rows after the checkpoint of a resumed run stay in the file while they are computed
    again. If they come out differently, as on another machine, the file is copied to
    name.csv.N.old before they are replaced.

    Attributes:
        path: The file.
        columns: The names of its columns.
    """

    def __init__(
        self, path: Path, columns: Sequence[str], length: int | None, background: Background
    ) -> None:
        """`length` is the size in bytes at the checkpoint; later rows are about to be redone."""
        self.path, self.columns, self._background = path, tuple(columns), background
        #: The bytes that count. Whatever follows them is from before the run was resumed.
        self._length = length or 0
        world.first(lambda: self._begin(length))

    def _begin(self, length: int | None) -> None:
        """Check the file of a resumed run, or write the header of a new one."""
        path = self.path
        if length is not None:
            if not path.exists() or path.stat().st_size < length:
                raise FieldwrightError(f"{path} is missing rows that the checkpoint relies on")
            self._read(len, int)  # Before anything is added to half a row.
            return
        header = (",".join(self.columns) + "\n").encode()
        with self._open() as file:
            if not header.startswith(file.read(len(header))):
                raise FieldwrightError(f"{path} is in the way: it is not this run's; move it away")
        self._write(header)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        """Open the file to read after the rows that count, and to write at its end."""
        try:
            with self.path.open("a+b") as file:
                if file.tell() < self._length:
                    raise FieldwrightError(f"{self.path} has lost rows while the run was going")
                file.seek(self._length)
                yield file
        except OSError as error:
            raise FieldwrightError(f"cannot write {self.path}: {error.strerror}") from error

    def append(self, *rows: Sequence[float]) -> None:
        """Add rows to the file.

        Args:
            *rows: Each has a number for every column.
        """
        text = "".join(",".join(map(str, row)) + "\n" for row in rows)
        world.first(lambda: self._write(text.encode()))

    def _write(self, content: bytes) -> None:
        """Add rows, unless the file has just these already, from before the run was resumed."""
        with self._open() as file:
            if not content.startswith(there := file.read(len(content))):
                self._set_aside()
                there = b""
            file.write(content[len(there) :])
        self._length += len(content)

    def _set_aside(self) -> None:
        """Cut off the rows that do not count, if there are any, and keep a copy with them."""
        if self.path.stat().st_size <= self._length:
            return
        copy = unused(self.path.with_name(f"{self.path.name}.old"))
        with self.path.open("rb") as old, atomic_write(copy) as file:
            shutil.copyfileobj(old, file)
        self._background.wait()  # The copy must be safe first.
        os.truncate(self.path, self._length)
        log(f"{self.path} had other rows after the checkpoint; {copy.name} keeps them")

    def column(self, name: str) -> np.ndarray:
        """Read one column.

        Args:
            name: One of `columns`.

        Returns:
            Its number in each row.
        """
        index = self.columns.index(name)
        return world.first(lambda: self._read(lambda cells: float(cells[index]), float))

    def rows(self) -> np.ndarray:
        """Read the whole table.

        Returns:
            An array of rows by columns.
        """
        width = len(self.columns)

        def numbers(cells: list[str]) -> np.ndarray:
            return np.array(cells).astype(float)

        return world.first(lambda: self._read(numbers, (float, width)))

    def _read(self, convert: Callable[[list[str]], Any], dtype: Any) -> np.ndarray:
        """An array of what `convert` makes of each row's cells."""
        try:
            with self.path.open("rb") as file:
                return np.fromiter(map(convert, islice(self._cells(file), 1, None)), dtype)
        except OSError as error:
            raise FieldwrightError(f"cannot read {self.path}: {error.strerror}") from error
        except ValueError as error:
            raise FieldwrightError(f"{self.path} has been altered: {one_line(error)}") from error

    def _cells(self, file: BinaryIO) -> Iterator[list[str]]:
        """The cells of each line that counts, the header first."""
        lines = iter(lambda: file.readline(self._length - file.tell()), b"")
        for number, line in enumerate(lines, 1):
            cells = line.decode().split(",")
            # A comma in a column's name makes the header look longer.
            if not line.endswith(b"\n") or (number > 1 and len(cells) != len(self.columns)):
                raise ValueError(f"line {number} is not a whole row of {len(self.columns)} numbers")
            yield cells

    def _checked_length(self) -> int:
        """The size of the rows that count, for a checkpoint. The file must still have them."""
        with self._open():
            return self._length
