"""Unroll and jam: several copies of a formula, interleaved operation by operation.

What does not depend on the leaf `copy` is done once for all of them. This is how one load of a
link serves several right-hand sides from a register. See S. Carr and K. Kennedy, ACM Trans.
Program. Lang. Syst. 16 (1994) 1768.
"""

from fieldwright.ir.dependencies import Dependencies, closure
from fieldwright.ir.graph import TASK, Block, Carry, Graph, Node, all_nodes


def can_jam(graph: Graph) -> bool:
    """Whether the graph has no local arrays and no while loops, which copies cannot share."""
    counters = [node.loop.index for node in all_nodes(graph.root) if node.op == "loop"]
    has_while_loop = any(index is None or index.depends & TASK for index in counters)
    return not has_while_loop and all(memory.kind != "local" for memory in graph.memories)


class UnrollAndJam:
    """The copies of one graph, in which `leaf` becomes the constants 0, 1, ..."""

    def __init__(self, graph: Graph, leaf: Node, copies: int) -> None:
        self._graph, self._copies = graph, range(copies)
        effects = [node for node in all_nodes(graph.root) if node.op in ("store", "sum")]
        #: The nodes that each copy needs its own of.
        self._differing = closure([leaf, *effects], Dependencies(graph).users.__getitem__)
        self._clones: dict[tuple[Node, int], Node] = {}
        for k in self._copies:
            constant = self._clone(leaf, k)
            constant.op, constant.attr = "const", k

    def interleave(self, block: Block) -> None:
        """Replace each node of the block by its copies."""
        nodes: list[Node] = []
        for node in block.nodes:
            if node.op == "loop":
                self.interleave(node.loop.body)
                node.loop.carries = [twin for c in node.loop.carries for twin in self._carries(c)]
            nodes += dict.fromkeys(self._clone(node, k) for k in self._copies)
        block.nodes = nodes

    def _clone(self, node: Node, k: int) -> Node:
        if node not in self._differing:
            return node
        if (node, k) not in self._clones:
            twin = self._clones[node, k] = type(node)()
            for slot in Node.__slots__:
                setattr(twin, slot, getattr(node, slot))
            twin.id = self._graph.node_count = self._graph.node_count + 1
            twin.args = tuple([self._clone(arg, k) for arg in node.args])
            if node.op == "result":
                twin.attr = self._clones[node.carry.variable, k].carry
        return self._clones[node, k]

    def _carries(self, carry: Carry) -> list[Carry]:
        if carry.variable not in self._differing:
            return [carry]
        twins = []
        for k in self._copies:
            twin = Carry(*(self._clone(x, k) for x in (carry.variable, carry.start, carry.update)))
            twin.loop, twin.variable.attr = carry.loop, twin
            twins.append(twin)
        return twins
