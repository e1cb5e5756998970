"""Which nodes of a finished graph depend on which."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from fieldwright.ir.graph import FLOATS, Block, Graph, Node, walk


def inputs(node: Node) -> Sequence[Node]:
    """Its arguments, or what a loop hands to it."""
    if node.op == "result":
        return [node.attr.variable]
    if node.op == "carry":
        loop, carry = node.attr
        return [carry.start, carry.update, *loop.args]
    return node.args


def closure(nodes: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += following(node)
    return found


def contents(block: Block) -> list[Node]:
    """Its nodes at every depth, with the variables of its loops."""
    nodes = list(walk(block))
    return nodes + [c.variable for node in nodes if node.op == "loop" for c in node.attr.carries]


class Flow:
    def __init__(self, graph: Graph) -> None:
        self.users: defaultdict[Node, list[Node]] = defaultdict(list)
        #: The parts of each load and call, and the results of each loop.
        self.outputs: defaultdict[Node, list[Node]] = defaultdict(list)
        #: The loops around each block, outermost first.
        self.loops: dict[Block, tuple[Node, ...]] = {graph.root: ()}
        for node in contents(graph.root):
            for source in inputs(node):
                self.users[source].append(node)
            if node.op in ("part", "result"):
                self.outputs[node.args[0]].append(node)
            elif node.op == "loop":
                self.loops[node.attr.body] = (*self.loops[node.block], node)

    def varied_by(self, sources: Iterable[Node]) -> set[Node]:
        """What changes smoothly with the sources. Integers and comparisons do not."""

        def smooth_users(node: Node) -> Iterable[Node]:
            return (u for u in self.users[node] if u.dtype in FLOATS or u.dtype is None)

        return closure(sources, smooth_users)
