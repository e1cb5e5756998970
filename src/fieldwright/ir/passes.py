"""What is done to a graph after tracing: drop dead code, fuse multiply-adds, place the loads."""

from collections import Counter
from collections.abc import Iterator

from fieldwright.ir.graph import FLOATS, Block, Graph, Node, kernel_error, walk


def finish(graph: Graph) -> None:
    uses = count_uses(graph)
    for node in walk(graph.root):
        if node.op in ("add", "sub") and node.dtype in FLOATS and uses[node]:
            _fuse(node, uses)
    _Scheduler(uses).schedule(graph.root, graph.results)
    graph.parameters = {node: value for node, value in graph.parameters.items() if uses[node]}


def _effects(block: Block) -> Iterator[Node]:
    """Stores and sums, and the loops that hold any."""
    for node in block.nodes:
        if node.op in ("store", "sum"):
            yield node
        elif node.op == "loop" and (inner := list(_effects(node.attr.body))):
            yield from (*inner, node)


def count_uses(graph: Graph) -> Counter[Node]:
    """How often live code uses each node. A dead node has no uses."""
    blocks = {graph.root, *(node.attr.body for node in walk(graph.root) if node.op == "loop")}
    uses: Counter[Node] = Counter()
    pending = [*_effects(graph.root), *graph.results]
    while pending:
        node = pending.pop()
        uses[node] += 1
        if uses[node] > 1:
            continue
        if node.block not in blocks:
            message = f"this value is used in `{graph.name}` without being passed as an argument"
            raise kernel_error(message, node.location)
        pending += node.args
        if node.op == "result":
            pending.append(node.attr.variable)
        elif node.op == "carry":
            loop, carry = node.attr
            pending += (loop, carry.start, carry.update)
        elif node.op == "loop" and node.attr.index is None:
            pending.append(node.attr.carries[0].variable)
    return uses


def _fuse(node: Node, uses: Counter[Node]) -> None:
    """Absorb a product that has no other use; the later one, so that sums become chains."""
    products = [x for x in node.args if x.op == "mul" and uses[x] == 1 and x.block is node.block]
    if not products:
        return
    product = max(products, key=lambda x: x.id)
    first = product is node.args[0]
    node.op = "fma" if node.op == "add" else "fms" if first else "fnma"
    node.args = (*product.args, node.args[first])
    uses[product] = 0


class _Scheduler:
    """Keeps the order of the formula, but reads each number only when it is first needed."""

    def __init__(self, uses: Counter[Node]) -> None:
        self.uses = uses
        self.unread: dict[Node, None] = {}

    def schedule(self, block: Block, results: list[Node]) -> None:
        traced, block.nodes = block.nodes, []
        for node in traced:
            if not self.uses[node]:
                continue
            if node.op == "part":
                self.unread[node] = None
                continue
            self.read(list(node.args))
            if node.op == "loop":
                loop = node.attr
                loop.carries = [carry for carry in loop.carries if self.uses[carry.variable]]
                self.read([carry.start for carry in loop.carries])
                self.schedule(loop.body, [carry.update for carry in loop.carries])
            elif node.op == "store":
                self.read([part for part in self.unread if _reads(part, node)])
            block.nodes.append(node)
        self.read(results)

    def read(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node in self.unread:
                del self.unread[node]
                node.block.nodes.append(node)


def _reads(part: Node, store: Node) -> bool:
    source = part.args[0]
    return source.op == "load" and source.attr.memory is store.attr.memory
