"""How far a kernel reads into other ranks' blocks, as a function of its integer arguments.

The offsets of its loads are kept as a small program of plain lists, which can be stored. That is
evaluated for all the values that directions, batch members and loop counters can take.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fieldwright.compiler.trace import Trace
from fieldwright.geometry.halo_order import Reach
from fieldwright.geometry.split import Split
from fieldwright.ir.graph import FLOATS, Node, all_nodes
from fieldwright.ir.operations import OPERATIONS

_RULES: dict[str, Callable[..., Any]] = {
    **{op: own.evaluate for op, own in OPERATIONS.items() if own.evaluate},
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "cast": np.asarray,
}
_MAX_CASES = 2**18


class Offsets(NamedTuple):
    """Expressions refer to each other by their positions."""

    #: An operation, its arguments, and whether it is a truth value. "const" and "number" have a
    #: value or an argument's position instead, and "below" is any integer below its argument.
    expressions: Sequence[tuple[str, Any, bool]]
    #: The position of an array, and the direction, distance and possible axes of each step.
    loads: Sequence[tuple[int, Sequence[tuple[int, int, Sequence[int]]]]]


def offsets_of(trace: Trace) -> Offsets:
    """Those of the loads that may read a halo."""
    loads = [node.access.place for node in trace.accesses if node.op == "load" and node.access.halo]
    if not loads:
        return Offsets([], [])
    limits: dict[Any, Any] = dict(trace.walk.own_indices)
    loops = (node for node in all_nodes(trace.graph.root) if node.op == "loop" and node.args)
    limits |= {node.loop.index: node.args[0] for node in loops}
    numbers: dict[Node, int] = {node: k for k, node in enumerate(trace.numbers)}
    expressions, positions = list[tuple[str, Any, bool]](), dict[Any, int]()

    def position(x: Any) -> int:
        key = ("node", x.id) if isinstance(x, Node) else x
        if key not in positions:
            found = expression(x)
            positions[key] = len(expressions)
            expressions.append((*found, getattr(x, "dtype", None) == "bool"))
        return positions[key]

    def expression(x: Any) -> tuple[str, Any]:
        if not isinstance(x, Node):
            return "const", int(x)
        if x.dtype in FLOATS:
            return "unknown", []
        if x in limits:
            return "below", [position(limits[x])]
        if x in numbers:
            return "number", numbers[x]
        if x.op == "const" or trace.graph.parameters.get(x) is not None:
            return "const", int(trace.graph.parameters.get(x, x.attr))
        return (x.op, list(map(position, x.args))) if x.op in _RULES else ("unknown", [])

    def steps(site: Any) -> Any:
        axes = list(enumerate(site.directions))
        for step in site._steps:
            along = tuple(k for k, axis in axes if not step.direction._differs_from(axis))
            yield position(step.direction.index), position(step.distance), along

    arrays = {id(handle): k for k, handle in enumerate(trace.handles)}
    distinct = {(arrays[id(place.handle)], tuple(steps(place.site))): None for place in loads}
    return Offsets(expressions, list(distinct))


def halo_reaches(offsets: Offsets, numbers: Sequence[Any], split: Split) -> dict[int, Reach]:
    """The reach for the position of each array. An unknown distance gives an infinite depth."""
    ndim = len(split.shape)
    depths: defaultdict[int, Any] = defaultdict(float)
    corners: defaultdict[int, int] = defaultdict(int)
    for array, steps in offsets.loads:
        values, moved = _PossibleValues(offsets, numbers), [np.array(0.0)] * ndim
        for direction, distance, axes in steps:
            mu, n = values.of(direction), values.of(distance)
            mu = values.any_below(ndim) if mu is None else mu
            for axis in axes:
                if mu is None:
                    moved[axis] = moved[axis] + math.inf
                else:
                    moved[axis] = moved[axis] + np.where(
                        mu == axis, math.inf if n is None else n, 0
                    )
        depths[array] = np.maximum(depths[array], [np.abs(offset).max() for offset in moved])
        at_once = int(np.max(sum(moved[axis] != 0 for axis in split.axes)))
        corners[array] = max(corners[array], at_once)
    return {array: Reach(tuple(depths[array].tolist()), corners[array]) for array in depths}


class _PossibleValues:
    """Each independent unknown has an array axis, so values that belong together stay together."""

    def __init__(self, offsets: Offsets, numbers: Sequence[Any]) -> None:
        self._expressions, self._numbers = offsets.expressions, numbers
        self._found: dict[int, np.ndarray | None] = {}
        self._axes, self._cases = 0, 1

    def any_below(self, count: int) -> np.ndarray | None:
        """A new unknown, from 0 to below `count`."""
        if count <= 1:
            return np.array(0)
        if self._cases * count > _MAX_CASES:
            return None
        self._axes, self._cases = self._axes + 1, self._cases * count
        return np.arange(count).reshape(-1, *[1] * (self._axes - 1))

    def of(self, position: int) -> np.ndarray | None:
        """All the values of an expression, or None if there is no telling."""
        if position not in self._found:
            self._found[position] = self._work_out(*self._expressions[position])
        return self._found[position]

    def _work_out(self, op: str, operands: Any, is_truth: bool) -> np.ndarray | None:
        if op in ("const", "number"):
            return np.array(operands if op == "const" else self._numbers[operands])
        args = list(map(self.of, operands))
        known = [arg for arg in args if arg is not None]
        if op == "below":
            return self.any_below(int(known[0].max())) if known else None
        if op in _RULES and len(known) == len(args):
            return np.asarray(_RULES[op](*args), np.int64)
        if is_truth:
            return self.any_below(2)
        masks = [arg for arg in known if op == "and" and arg.min() >= 0]
        return self.any_below(int(masks[0].max()) + 1) if masks else None
