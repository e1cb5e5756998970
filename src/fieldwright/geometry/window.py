"""The part of a rank's block that one launch covers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fieldwright.geometry.split import Split


class Window(NamedTuple):
    """A box in the coordinates of the block, which may wrap around it."""

    corner: tuple[int, ...]
    extents: tuple[int, ...]

    def along(self, axis: int, start: int, extent: int) -> Window:
        corner, extents = list(self.corner), list(self.extents)
        corner[axis], extents[axis] = start, extent
        return Window(tuple(corner), tuple(extents))

    def within(self, split: Split) -> Window:
        """From global coordinates. It may be empty."""
        window = self
        for axis in split.axes:
            start = self.corner[axis] - split.origin[axis]
            stop = min(start + self.extents[axis], split.extents[axis])
            window = window.along(axis, max(start, 0), max(stop - max(start, 0), 0))
        return window


def peel(extents: Sequence[int], depths: Sequence[int]) -> tuple[list[Window], list[Window]]:
    """The interior, if any, and the shell around it, whose opposite faces are one window."""
    rest = Window((0,) * len(extents), tuple(extents))
    shell: list[Window] = []
    for axis in reversed([axis for axis, depth in enumerate(depths) if depth]):
        depth, extent = depths[axis], extents[axis]
        if 2 * depth >= extent:
            return [], [*shell, rest]
        shell.append(rest.along(axis, extent - depth, 2 * depth))
        rest = rest.along(axis, depth, extent - 2 * depth)
    return [rest], shell
