"""The primal values that a derivative needs, computed again from a finished graph's operations.

Only what is asked for is recorded, so the derivative along one path does not pay for the others.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fieldwright.ir.control import fold, while_loop
from fieldwright.ir.graph import LEAVES, Node, current_graph
from fieldwright.ir.outline import emit_call
from fieldwright.ir.values import Scalar, cast, emit


class Primal:
    """The values of one run of a graph, or of one iteration of a loop in it.

    `supply(primal, node)` gives the numbers of a load, and any leaf that is not `known`.
    """

    def __init__(self, known: Mapping[Node, Scalar], supply: Callable[[Primal, Node], Any]) -> None:
        self._known: dict[Node, Any] = {old: cast(new, old.dtype) for old, new in known.items()}
        self._supply, self._position = supply, current_graph().position()
        self._outer: Primal | None = None
        self._loop: Any = None
        self._state: Callable[[], Sequence[Scalar]] | None = None

    def inside(
        self, node: Node, index: Scalar, state: Callable[[], Sequence[Scalar]] | None
    ) -> Primal:
        """The values of one iteration. `state` gives its variables, if any are needed."""
        inner = Primal({} if node.loop.index is None else {node.loop.index: index}, self._supply)
        inner._outer, inner._loop, inner._state = self, node.loop, state
        return inner

    def __getitem__(self, node: Any) -> Any:
        if not isinstance(node, Node):
            return node
        if self._outer and node.block is not self._loop.body:
            return self._outer[node]
        if node not in self._known:
            with current_graph().resumed(self._position) as graph:
                for missing in self._missing(node):
                    if missing not in self._known:
                        graph.origin = missing.location
                        self._known[missing] = self._record(missing)
        return self._known[node]

    def count(self, node: Node) -> Scalar:
        """The number of iterations of a loop, which for a while loop differs between lanes."""
        return self[node.args[0]] if node.args else self[node][0]

    def state_after(self, node: Node, count: Scalar) -> Sequence[Scalar]:
        """The variables of a loop after `count` iterations, which are run again for that."""
        starts = [self[carry.start] for carry in node.loop.carries]
        return fold(count, lambda index, state: self._step(node, index, state), starts)

    def _step(self, node: Node, index: Scalar, state: Sequence[Scalar]) -> list[Scalar]:
        inner = self.inside(node, index, lambda: state)
        return [inner[carry.update] for carry in node.loop.carries]

    def _missing(self, node: Node) -> list[Node]:
        """A node and all that it needs from its block and that is not known yet, in order."""
        found, pending = set(), [node]
        while pending:
            needed = pending.pop()
            if needed.block is node.block and needed not in found and needed not in self._known:
                found.add(needed)
                pending += () if needed.op in ("load", "loop") else needed.args
        return sorted(found, key=lambda needed: needed.id)

    def _record(self, node: Node) -> Any:
        """Record one node. That of a loop gives its count if it is a while loop, and its state."""
        match node.op:
            case "const":
                return cast(node.attr, node.dtype)
            case "part":
                return self[node.args[0]][node.attr]
            case "result":
                _, state = self[node.args[0]]
                return state[node.args[0].loop.carries.index(node.carry)]
            case "carry" if self._state:
                variables = (carry.variable for carry in self._loop.carries)
                self._known.update(zip(variables, self._state(), strict=True))
                return self._known[node]
            case "loop" if node.args:
                return None, self.state_after(node, self.count(node))
            case "loop":
                return while_loop(
                    lambda counted: counted[1][0],
                    lambda counted: (counted[0] + 1, self._step(node, None, counted[1])),
                    (0, [self[carry.start] for carry in node.loop.carries]),
                )
            case op if op == "load" or op in LEAVES:
                return self._supply(self, node)
        args = tuple(self[arg] for arg in node.args)
        if node.op == "call":
            return emit_call(node.callee, args)
        return emit(node.op, node.dtype, args, node.attr)
