"""Measurements that grow row by row, as CSV."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fieldwright.errors import FieldwrightError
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
        if length is not None and (not path.exists() or path.stat().st_size < length):
            raise FieldwrightError(f"{path} is missing rows that the checkpoint relies on")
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

    def _read(self, convert: Callable[[list[str]], Any], dtype: Any) -> np.ndarray:
        with self.path.open() as file:
            next(file)
            try:
                return np.fromiter((convert(line.split(",")) for line in file), dtype)
            except (ValueError, IndexError) as error:
                raise FieldwrightError(f"{self.path} has been altered: {error}") from error

    def _commit(self) -> int:
        """Force the rows to disk, and give their size for a checkpoint."""
        with self._open() as file:
            os.fsync(file.fileno())
            return file.tell()
