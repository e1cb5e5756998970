"""Which nodes of a finished graph depend on which."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from fieldwright.ir.graph import FLOATS, Block, Graph, Node, all_nodes


def inputs(node: Node) -> Sequence[Node]:
    """The arguments of a node, or the values that a loop hands to it."""
    if node.op == "result":
        return [node.carry.variable]
    if node.op == "carry":
        return [node.carry.start, node.carry.update, *node.carry.loop.args]
    return node.args


def has_effect(node: Node) -> bool:
    """Whether it is a store or a sum, or a loop that holds one."""
    if node.op == "loop":
        return any(map(has_effect, node.loop.body.nodes))
    return node.op in ("store", "sum")


def closure(nodes: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """The nodes, and all that can be reached from them by `following`."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += following(node)
    return found


def contents(block: Block) -> list[Node]:
    """The nodes of a block at every depth, with the variables of its loops."""
    nodes = all_nodes(block)
    return nodes + [c.variable for node in nodes if node.op == "loop" for c in node.loop.carries]


class Dependencies:
    """The users of each node of a finished graph, and the loops around it."""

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
                self.loops[node.loop.body] = (*self.loops[node.block], node)

    def varied_by(self, sources: Iterable[Node]) -> set[Node]:
        """The nodes that change smoothly with the sources, as integers and comparisons do not."""

        def smooth_users(node: Node) -> Iterable[Node]:
            return (u for u in self.users[node] if u.dtype in FLOATS or u.dtype is None)

        return closure(sources, smooth_users)
