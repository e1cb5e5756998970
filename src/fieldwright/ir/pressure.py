"""An order of the same operations in which fewer values wait in a CPU's few registers.

A formula on matrices finishes each matrix before it starts the next. So a sum of loaded numbers
is put off until it is needed, and a new value is added to others as soon as it is there. A GPU
is better off with the formula's order, since it needs its loads early.
"""

from collections import defaultdict
from collections.abc import Sequence

from fieldwright.ir.graph import FLOATS, Node

_SUMS, _PRODUCTS = ("add", "sub", "neg"), ("mul", "fma", "fms", "fnma")
#: A value with more uses than this would be replaced by too many.
_MOST_EARLY_USES = 2
#: With 16 registers, a value that waits for more operations than this has seldom kept its own.
_LONGEST_WAIT = 16


def _is_in(node: Node, operations: Sequence[str]) -> bool:
    return node.op in operations and node.dtype in FLOATS and node.varying


def _is_constant_read(node: Node) -> bool:
    return node.op == "part" and node.args[0].op == "load" and not node.args[0].attr.memory.written


def with_few_values(nodes: Sequence[Node]) -> list[Node]:
    """The nodes of one block, reordered."""
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)
    order: list[Node] = []
    unplaced, put_off = set(nodes), dict[Node, None]()

    def is_ready_sum(node: Node) -> bool:
        return _is_in(node, _SUMS) and unplaced.isdisjoint(node.args)

    def place(first: Node) -> None:
        pending = [first]
        while pending:
            if (node := pending.pop()) not in unplaced:
                continue
            if missing := [arg for arg in node.args if arg in unplaced]:
                pending += [node, *reversed(missing)]
                continue
            unplaced.remove(node)
            order.append(node)
            uses = users[node]
            is_arithmetic = _is_in(node, _SUMS + _PRODUCTS)
            if is_arithmetic and len(uses) <= _MOST_EARLY_USES and all(map(is_ready_sum, uses)):
                pending += reversed(uses)

    def catch_up() -> None:
        for node in put_off:
            place(node)
        put_off.clear()

    for node in nodes:
        is_sum_of_reads = _is_in(node, _SUMS) and all(
            arg in put_off and arg.op == "part" for arg in node.args
        )
        if users[node] and node.varying and (_is_constant_read(node) or is_sum_of_reads):
            put_off[node] = None
            continue
        if node.op == "loop":  # Its body may use any of them.
            catch_up()
        place(node)
    catch_up()
    return order


def repeated_reads(order: Sequence[Node]) -> dict[Node, list[Node]]:
    """For each operation, the numbers to read again, which a compiler would have spilled.

    Reading one where it lies costs the same as reading it from the stack, and saves the store.
    """
    last_use: dict[Node, int] = {}
    repeated: dict[Node, list[Node]] = defaultdict(list)
    clock = 0
    for node in order:
        if node.varying and _is_constant_read(node) and node.args[0].attr.memory.is_aligned:
            last_use[node] = clock
        elif _is_in(node, _SUMS + _PRODUCTS):
            clock += 1
            for arg in filter(last_use.__contains__, node.args):
                if clock - last_use[arg] > _LONGEST_WAIT:
                    repeated[node].append(arg)
                last_use[arg] = clock
    return repeated
