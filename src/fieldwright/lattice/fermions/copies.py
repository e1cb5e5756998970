"""Fields that follow the links, in the precision and on the sites that a kernel wants."""

from collections.abc import Callable
from typing import Any

import fieldwright as fw
from fieldwright.linalg.workspace import before_first_use


class StoredCopy:
    """A kernel argument, and the kernel that fills it.

    It is filled in place when the links change, so recorded solves never go stale. `check` runs
    after the first filling, and raises if the copy is unusable.
    """

    def __init__(
        self, argument: Any, fill: fw.BoundKernel, check: Callable[[], None] | None = None
    ) -> None:
        self._argument, self.fill, self._check = argument, fill, check
        self._is_filled = False

    def argument(self) -> Any:
        """The argument, which is filled by the time that a kernel reads it."""
        if not self._is_filled:
            before_first_use(self._fill_first)
        return self._argument

    def _fill_first(self) -> None:
        self.fill()
        if self._check:
            self._check()
        self._is_filled = True
