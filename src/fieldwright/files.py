"""Reading text of a bounded size, and writing a file so that readers see all of it or none."""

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


def read_text(path: str | Path, limit: int, errors: str = "strict") -> str:
    """UTF-8 of at most `limit` bytes. `errors` is that of `bytes.decode`."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise FieldwrightError(f"{path}: such a file has at most {limit:,} bytes")
        if b"\0" in content:
            raise FieldwrightError(f"{path} is damaged, or is not UTF-8 text; save it as UTF-8")
        return content.decode("utf-8-sig", errors)
    except OSError as error:
        raise FieldwrightError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise FieldwrightError(
            f"{path}: byte {error.start} is not UTF-8; save it as UTF-8"
        ) from None


def one_line(problem: object) -> str:
    """For a message that quotes a file, which may hold anything. Both its ends are kept."""
    if len(text := str(problem)) > 500:
        text = f"{text[:250]} ... {text[-245:]}"
    return "".join(c if c.isprintable() else "\ufffd" for c in text)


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
