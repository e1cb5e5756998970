"""A line of progress on standard error."""

import sys
import time
from datetime import timedelta
from typing import Any, Self

from fieldwright.comm import world
from fieldwright.files import log


class Progress:
    """A line of progress on standard error, with the time that is left.

    On a terminal it is rewritten in place, and a log gets a new line every ten seconds. Use it in
    a `with` block.

    Args:
        what: The name of one step, such as "trajectory".
        total: The number of steps at the end.
        done: How many were done before, in a resumed run.
    """

    def __init__(self, what: str, total: int, done: int = 0) -> None:
        self._what, self._total, self._done_before = what, total, done
        self._on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._start: float | None = None
        self._next_report = 0.0

    def update(self, done: int, status: str = "") -> None:
        """Report a step. This is cheap, since most calls print nothing.

        Args:
            done: How many steps are done now.
            status: Text to show beside that.
        """
        now = time.monotonic()
        is_due = now >= self._next_report or done >= self._total
        if world.rank or done == self._done_before or not is_due:
            return
        self._next_report = now + (0.2 if self._on_terminal else 10)
        line = f"{self._what} {done}/{self._total}  {status}"
        if self._start is None:  # What came before may have been mostly compiling.
            self._start, self._done_before = now, done
        else:
            left = (now - self._start) * (self._total - done) / max(1, done - self._done_before)
            line += f"  {timedelta(seconds=round(left))} left"
        log(f"\r{line}\033[K" if self._on_terminal else f"{line}\n", end="")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._on_terminal:
            log("")
