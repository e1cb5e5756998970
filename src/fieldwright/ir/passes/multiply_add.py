"""Fusing multiply-adds. Compilers are told not to, so the graph fixes every rounding."""

from fieldwright.ir.graph import FLOATS, Graph, Op, all_nodes


def fuse_multiply_adds(graph: Graph) -> None:
    """Let each sum of floats absorb a product that has no other use, which then is dead."""
    for node in all_nodes(graph.root):
        if node.op not in ("add", "sub") or node.dtype not in FLOATS or not node.uses:
            continue
        left, right = node.args
        # Of two products it takes the later one, so that long sums become chains.
        for product in (left, right) if left.id > right.id else (right, left):
            if product.op == "mul" and product.uses == 1 and product.block is node.block:
                subtraction: Op = "fms" if product is left else "fnma"
                node.op = "fma" if node.op == "add" else subtraction
                node.args = (*product.args, right if product is left else left)
                product.uses = 0
                break
