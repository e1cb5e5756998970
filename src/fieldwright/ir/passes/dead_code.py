"""Dead-code elimination, by marking what the stores, sums and results need."""

from fieldwright.ir.dependencies import has_effect, inputs
from fieldwright.ir.graph import Graph, all_nodes, kernel_error


def count_uses(graph: Graph) -> None:
    """Set `uses` of each node to how often live code uses it. A dead node has no uses."""
    nodes = all_nodes(graph.root)
    blocks = {graph.root, *[node.loop.body for node in nodes if node.op == "loop"]}
    pending = [node for node in nodes if node.dtype is None and has_effect(node)] + graph.results
    while pending:
        node = pending.pop()
        if node.block not in blocks:
            message = f"this value is used in `{graph.name}` without being passed as an argument"
            raise kernel_error(message, node.location)
        node.uses += 1
        if node.uses > 1:
            continue
        pending += node.args
        if node.op in ("result", "carry"):
            pending += inputs(node)
        elif node.op == "loop" and node.loop.index is None:
            pending.append(node.loop.carries[0].variable)


def drop_dead_code(graph: Graph) -> None:
    """Remove the nodes, loop variables and parameters that have no uses."""
    loops = [node.loop for node in all_nodes(graph.root) if node.op == "loop"]
    for block in [graph.root, *[loop.body for loop in loops]]:
        block.nodes = [node for node in block.nodes if node.uses]
    for loop in loops:
        loop.carries = [carry for carry in loop.carries if carry.variable.uses]
    graph.parameters = {node: value for node, value in graph.parameters.items() if node.uses}
