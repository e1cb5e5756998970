"""Dead-code elimination, by marking what the stores, sums and results need."""

from fieldwright.ir.graph import Block, Graph, Node, all_blocks, kernel_error


def count_uses(graph: Graph) -> None:
    """Set `uses` of each node to how often live code uses it. A dead node has no uses."""
    blocks, pending = set(all_blocks(graph.root)), [*_effects(graph.root), *graph.results]
    while pending:
        node = pending.pop()
        if node.block not in blocks:
            message = f"this value is used in `{graph.name}` without being passed as an argument"
            raise kernel_error(message, node.location)
        node.uses += 1
        if node.uses > 1:
            continue
        pending += node.args
        if node.op == "result":
            pending.append(node.carry.variable)
        elif node.op == "carry":
            pending += (node.carry.loop, node.carry.start, node.carry.update)
        elif node.op == "loop" and node.loop.index is None:
            pending.append(node.loop.carries[0].variable)


def _effects(block: Block) -> list[Node]:
    """The stores and sums in a block, and the loops that hold any."""
    effects = []
    for node in block.nodes:
        if node.op in ("store", "sum"):
            effects.append(node)
        elif node.op == "loop" and (inner := _effects(node.loop.body)):
            effects += [*inner, node]
    return effects


def drop_dead_code(graph: Graph) -> None:
    """Remove the nodes, loop variables and parameters that have no uses."""
    for block in all_blocks(graph.root):
        block.nodes = [node for node in block.nodes if node.uses]
        for loop in [node.loop for node in block.nodes if node.op == "loop"]:
            loop.carries = [carry for carry in loop.carries if carry.variable.uses]
    graph.parameters = {node: value for node, value in graph.parameters.items() if node.uses}
