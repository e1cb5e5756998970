"""Reading each number of a load or call only when it is first needed, which saves registers."""

from collections.abc import Sequence

from fieldwright.ir.graph import Block, Graph, Node


def place_loads(graph: Graph) -> None:
    """Move each `part` down to its first use, but not into a loop or past a store to its memory."""
    unread: dict[Node, None] = {}  # A set that keeps its order.

    def read(nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.op == "part" and node in unread:
                del unread[node]
                node.block.nodes.append(node)

    def place(block: Block, results: Sequence[Node]) -> None:
        traced, block.nodes = block.nodes, []
        for node in traced:
            if node.op == "part":
                unread[node] = None
                continue
            read(node.args)
            if node.op == "loop":
                read([carry.start for carry in node.loop.carries])
                place(node.loop.body, [carry.update for carry in node.loop.carries])
            elif node.op == "store":
                read([part for part in unread if _may_overwrite(node, part.args[0])])
            block.nodes.append(node)
        read(results)

    place(graph.root, graph.results)


def _may_overwrite(store: Node, source: Node) -> bool:
    return source.op == "load" and source.access.memory is store.access.memory
