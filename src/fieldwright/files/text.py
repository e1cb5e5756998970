"""Text that is read from files, and text for the user."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError


def read_text(path: str | Path, limit: int, errors: str = "strict") -> str:
    """Read a text file in UTF-8, of a bounded size.

    Args:
        path: The file.
        limit: The most bytes that it may have.
        errors: What becomes of bytes that are not UTF-8, as in `bytes.decode`.

    Returns:
        Its text, without a byte order mark.

    Raises:
        FieldwrightError: If it cannot be read, is too long, or is not text.
    """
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
    """Make text from a file, which may hold anything, fit to be quoted in a message.

    Args:
        problem: A string, an exception, or anything else that `str` takes.

    Returns:
        One printable line of at most 500 characters. A longer text keeps both its ends.
    """
    if len(text := str(problem)) > 500:
        text = f"{text[:250]} ... {text[-245:]}"
    return "".join(c if c.isprintable() else "\ufffd" for c in text)


def shape_text(extents: Sequence[int]) -> str:
    """The `extents` as the command line spells them, such as 8x8x8x16."""
    return "x".join(map(str, extents))


def log(text: str, end: str = "\n") -> None:
    """Write to standard error, on the first rank. The work goes on if nobody can read it.

    Args:
        text: The message.
        end: What follows it.
    """
    if world.rank or sys.stderr is None:
        return
    try:
        print(text, end=end, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Discard all further output, so that a closed pipe fails neither later nor at the exit."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
