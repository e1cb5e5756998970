"""The halos that a kernel needs, from the offsets in its trace."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fieldwright.geometry.halo import Reach
from fieldwright.geometry.site import Site
from fieldwright.geometry.walk import Walk
from fieldwright.ir.graph import FLOATS, Graph, Node, kernel_error
from fieldwright.ir.graph import walk as all_nodes
from fieldwright.ir.possibilities import Possibilities


class Reaches:
    """Offsets may depend on integer arguments, so they are worked out when a kernel is bound."""

    def __init__(self, graph: Graph, walk: Walk, numbers: Sequence[Node]) -> None:
        self._graph, self._walk = graph, walk
        self._loads = [n for n in all_nodes(graph.root) if n.op == "load" and n.attr.halo]
        self._integers = [number for number in numbers if number.dtype not in FLOATS]
        self._for = lru_cache(64)(self._work_out)

    def __call__(self, parameters: Mapping[Node, Any]) -> dict[Any, Reach]:
        """For the handle of each field that may be read on other ranks."""
        return self._for(*(parameters[n] for n in self._integers)) if self._loads else {}

    def _work_out(self, *integers: int) -> dict[Any, Reach]:
        walk, split = self._walk, self._walk.split
        ranges = {walk._members[axis]: size for axis, size in walk.used_batch.items()}
        if walk.index is not None:
            ranges[walk.index.index] = walk.index._ndim
        known = self._graph.parameters | dict(zip(self._integers, integers, strict=True))
        possible = Possibilities(self._graph, known, ranges)
        depths: defaultdict[Any, Any] = defaultdict(float)
        corners: defaultdict[Any, int] = defaultdict(int)
        for place in (load.attr.place for load in self._loads):
            offsets = _offsets(place.site, possible)
            furthest = [np.abs(offset).max() for offset in offsets]
            depths[place.handle] = np.maximum(depths[place.handle], furthest)
            at_once = int(np.max(sum(offsets[axis] != 0 for axis in split.axes)))
            corners[place.handle] = max(corners[place.handle], at_once)
        if problem := split.too_thin(np.max(list(depths.values()), axis=0).tolist()):
            raise kernel_error(f"`{self._graph.name}` {problem}", self._graph.location)
        found = {}
        for handle, needed in depths.items():
            deep = [int(depth) if axis in split.axes else 0 for axis, depth in enumerate(needed)]
            deep[0] += deep[0] % 2 * (handle.domain.parity is not None)  # Pairs stay together.
            found[handle] = Reach(tuple(deep), corners[handle])
        return found


def _offsets(site: Site, possible: Possibilities) -> list[Any]:
    """Along each axis, all that may occur. Infinity stands for one that is not known."""
    possible.forget()
    ndim = len(site.shape)
    offsets: list[Any] = [np.array(0.0)] * ndim
    for step in site._steps:
        direction, distance = possible.of(step.direction.index), possible.of(step.distance)
        direction = possible.unknown(ndim) if direction is None else direction
        for axis in range(ndim):
            if step.direction._differs_from(site.directions[axis]):
                continue
            along = True if direction is None else direction == axis
            unknown = direction is None or distance is None
            offsets[axis] = offsets[axis] + np.where(along, math.inf if unknown else distance, 0)  # type: ignore[arg-type]
    return offsets
