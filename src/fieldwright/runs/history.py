"""Measurements that grow row by row, as CSV."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fieldwright.errors import FieldwrightError
from fieldwright.files import one_line
from fieldwright.ranks import world


class History:
    """A table on disk with numbers at full precision. Get one from `Run.history`.

    All ranks make the same calls, and the first one keeps the file.
    """

    def __init__(self, path: Path, columns: Sequence[str], length: int | None) -> None:
        """`length` is the size in bytes at the checkpoint; later rows are about to be redone."""
        self.path, self.columns = path, tuple(columns)
        world.first(lambda: self._begin(length))

    def _begin(self, length: int | None) -> None:
        path = self.path
        if length is not None:
            if not path.exists() or path.stat().st_size < length:
                raise FieldwrightError(f"{path} is missing rows that the checkpoint relies on")
            self._read(len, int, length)  # Before anything is cut off, or added to half a row.
        with self._open() as file:
            file.truncate(length or 0)
            if length is None:
                file.write((",".join(self.columns) + "\n").encode())

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("ab") as file:
                yield file
        except OSError as error:
            raise FieldwrightError(f"cannot write {self.path}: {error.strerror}") from error

    def append(self, *rows: Sequence[float]) -> None:
        world.first(lambda: self._append(rows))

    def _append(self, rows: Sequence[Sequence[float]]) -> None:
        with self._open() as file:
            file.writelines((",".join(map(str, row)) + "\n").encode() for row in rows)

    def column(self, name: str) -> np.ndarray:
        index = self.columns.index(name)
        return world.first(lambda: self._read(lambda cells: float(cells[index]), float))

    def rows(self) -> np.ndarray:
        """All of it, as rows by columns."""
        row = float, len(self.columns)
        return world.first(
            lambda: self._read(lambda cells: np.reshape(cells, row[1]).astype(float), row)
        )

    def _read(
        self, convert: Callable[[list[str]], Any], dtype: Any, length: int | None = None
    ) -> np.ndarray:
        try:
            with self.path.open("rb") as file:
                return np.fromiter(map(convert, islice(self._cells(file, length), 1, None)), dtype)
        except OSError as error:
            raise FieldwrightError(f"cannot read {self.path}: {error.strerror}") from error
        except ValueError as error:
            raise FieldwrightError(f"{self.path} has been altered: {one_line(error)}") from error

    def _cells(self, file: BinaryIO, length: int | None) -> Iterator[list[str]]:
        """Of each line in the first `length` bytes."""
        lines = iter(lambda: file.readline(-1 if length is None else length - file.tell()), b"")
        for number, line in enumerate(lines, 1):
            cells = line.decode().split(",")
            # A comma in a column's name makes the header look longer.
            if not line.endswith(b"\n") or (number > 1 and len(cells) != len(self.columns)):
                raise ValueError(f"line {number} is not a whole row of {len(self.columns)} numbers")
            yield cells

    def _commit(self) -> int:
        """Force the rows to disk, and give their size for a checkpoint."""
        with self._open() as file:
            os.fsync(file.fileno())
            return file.tell()
