"""Unroll and jam: several copies of a formula, interleaved operation by operation.

What does not depend on the leaf `copy` is done once for all of them. This is how one load of a
link serves several right-hand sides from a register.
"""

import copy
from typing import Any

from fieldwright.ir.graph import TASK, Block, Carry, Graph, Node, walk


def can_jam(graph: Graph) -> bool:
    """Copies would have to share local arrays and the progress of while loops."""
    loops = (node.attr for node in walk(graph.root) if node.op == "loop")
    while_loops = (loop.index is None or loop.index.depends & TASK for loop in loops)
    return not any(while_loops) and all(memory.kind != "local" for memory in graph.memories)


def jam(graph: Graph, leaf: Node, copies: int) -> None:
    _Jam(graph, leaf, copies).block(graph.root)


def _differing(graph: Graph, leaf: Node) -> set[Node]:
    """The nodes that each copy needs its own of. Loops feed back, so this takes several rounds."""
    found, count = {leaf}, 0
    while count < len(found):
        count = len(found)
        for node in walk(graph.root):
            if node.op == "loop":
                found.update(c.variable for c in node.attr.carries if {c.start, c.update} & found)
                continue
            inputs = [node.attr.variable] if node.op == "result" else node.args
            if node.op in ("store", "sum") or found.intersection(inputs):
                found.add(node)
    return found


class _Jam:
    def __init__(self, graph: Graph, leaf: Node, copies: int) -> None:
        self.graph, self.copies, self.differing = graph, range(copies), _differing(graph, leaf)
        self.clones: dict[tuple[Any, int], Any] = {}
        for k in self.copies:
            constant = self.clone(leaf, k)
            constant.op, constant.attr = "const", k

    def clone(self, node: Node, k: int) -> Node:
        if node not in self.differing:
            return node
        if (node, k) not in self.clones:
            twin = self.clones[node, k] = copy.copy(node)
            twin.id = self.graph.node_count = self.graph.node_count + 1
            twin.args = tuple(self.clone(arg, k) for arg in node.args)
            if node.op == "result":
                twin.attr = self.clones[node.attr, k]
        return self.clones[node, k]  # type: ignore[no-any-return]

    def block(self, block: Block) -> None:
        nodes: list[Node] = []
        for node in block.nodes:
            if node.op == "loop":
                self.block(node.attr.body)
                node.attr.carries = [twin for c in node.attr.carries for twin in self.carries(c)]
            nodes += dict.fromkeys(self.clone(node, k) for k in self.copies)
        block.nodes = nodes

    def carries(self, carry: Carry) -> list[Carry]:
        if carry.variable not in self.differing:
            return [carry]
        for k in self.copies:
            parts = (self.clone(x, k) for x in (carry.variable, carry.start, carry.update))
            self.clones[carry, k] = Carry(*parts)
        return [self.clones[carry, k] for k in self.copies]
