"""Writing a file so that readers see either the old content or all of the new."""

import operator
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from fieldwright.errors import FieldwrightError
from fieldwright.ranks import world

PARTIAL_SUFFIX = ".partial"


def refuse_existing(path: str | Path | None, overwrite: bool) -> None:
    if path and Path(path).exists() and not overwrite:
        raise FieldwrightError(f"{path} exists; give another name, or --overwrite")


@contextmanager
def atomic_write(path: str | Path, shared: bool = False) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` once the block has ended without error.

    If it is `shared`, all ranks open the same file, and each writes its own parts.
    """
    path = Path(path)
    once: Any = world.first if shared else operator.call
    token = once(lambda: uuid.uuid4().hex[:8])
    partial = path.with_name(f".{path.name}.{token}{PARTIAL_SUFFIX}")
    try:
        try:
            once(partial.touch)
            with partial.open("r+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if shared:
                world.gather(None)  # All parts are on disk.
            once(lambda: partial.replace(path))
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        kept = "; the previous version is intact" if path.is_file() else ""
        raise FieldwrightError(f"cannot write {path}: {error.strerror or error}{kept}") from error
