"""All the values that small integer expressions, such as offsets, can take in one launch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fieldwright.ir.functions import ELEMENTARY
from fieldwright.ir.graph import FLOATS, Graph, Node, walk

_RULES: dict[str, Callable[..., Any]] = {
    **ELEMENTARY,
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "select": np.where,
    "cast": np.asarray,
}
_MAX_CASES = 2**18


class Possibilities:
    """Each independent unknown has an array axis, so values that belong together stay together."""

    def __init__(self, graph: Graph, parameters: Mapping[Node, Any], ranges: Mapping[Any, int]):
        """`ranges` has nodes that are known to lie between 0 and a limit."""
        self._parameters, self._ranges = parameters, ranges
        self._counts = {
            n.attr.index: n.args[0] for n in walk(graph.root) if n.op == "loop" and n.args
        }
        self.forget()

    def forget(self) -> None:
        """Start on expressions that need not be related to the earlier ones."""
        self._found: dict[Node, np.ndarray | None] = {}
        self._axes, self._cases = 0, 1

    def unknown(self, count: int) -> np.ndarray | None:
        """A new one, from 0 to below `count`."""
        if count <= 1:
            return np.array(0)
        if self._cases * count > _MAX_CASES:
            return None
        self._axes, self._cases = self._axes + 1, self._cases * count
        return np.arange(count).reshape(-1, *[1] * (self._axes - 1))

    def of(self, x: Any) -> np.ndarray | None:
        """None if there is no telling."""
        if not isinstance(x, Node):
            return np.array(x)
        if x not in self._found:
            self._found[x] = self._work_out(x)
        return self._found[x]

    def _work_out(self, x: Node) -> np.ndarray | None:
        if x.dtype in FLOATS:
            return None
        if x in self._ranges:
            return self.unknown(self._ranges[x])
        if x.op == "const" or self._parameters.get(x) is not None:
            return np.array(int(self._parameters.get(x, x.attr)))
        if x in self._counts:
            count = self.of(self._counts[x])
            return None if count is None else self.unknown(int(count.max()))
        args = [self.of(arg) for arg in x.args] if x.op in _RULES else [None]
        if all(arg is not None for arg in args):
            return np.asarray(_RULES[x.op](*args), np.int64)
        if x.dtype == "bool":
            return self.unknown(2)
        masks = [arg for arg in args if x.op == "and" and arg is not None and arg.min() >= 0]
        return self.unknown(int(masks[0].max()) + 1) if masks else None
