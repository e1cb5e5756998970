"""A check that a graph is well formed. What it finds is a defect of the core, not of a formula."""

import re
from collections.abc import Sequence
from functools import cache

from fieldwright.ir.graph import LEAVES, Block, Graph, Node, Op
from fieldwright.ir.operations import OPERATIONS


class MalformedGraph(AssertionError):
    """A node breaks a rule of the intermediate representation."""


def verify(graph: Graph) -> None:
    """Raise `MalformedGraph` unless each node has its specified types and follows its arguments."""
    _verify_block(graph.root, set(), graph.results)


def _require(condition: object, node: Node, problem: str) -> None:
    if not condition:
        file, line = node.location
        raise MalformedGraph(f"{file}:{line}: v{node.id} = {node.op} {problem}")


def _verify_block(block: Block, defined: set[int], results: Sequence[Node]) -> None:
    """`defined` has the `id()` of each node in scope, and `results` are used at the block's end."""
    for node in block.nodes:
        _require(node.block is block and id(node) not in defined, node, "is out of place")
        _verify_uses(node.args, defined)
        _verify_node(node)
        if node.op == "loop":
            index, carries = node.loop.index, node.loop.carries
            _require(bool(node.args) == (index is not None), node, "has only a count or a counter")
            _verify_uses([carry.start for carry in carries], defined)
            for carry in carries:
                _verify_node(carry.variable)
                dtypes = {carry.variable.dtype, carry.start.dtype, carry.update.dtype}
                _require(len(dtypes) == 1, carry.variable, "changes its type")
            inside = defined | {id(index), *(id(carry.variable) for carry in carries)}
            _verify_block(node.loop.body, inside, [carry.update for carry in carries])
        defined.add(id(node))
    _verify_uses(results, defined)


def _verify_uses(nodes: Sequence[Node], defined: set[int]) -> None:
    for node in nodes:
        # An open block is a calling kernel's. `count_uses` tells the user of that mistake.
        if id(node) not in defined and not node.block.is_open:
            is_everywhere = node.op in LEAVES and node.op not in ("index", "carry")
            _require(is_everywhere, node, "is used where it is not defined")
            _verify_node(node)
            defined.add(id(node))


def _verify_node(node: Node) -> None:
    dtypes = [arg.dtype for arg in node.args]
    problem = _mismatch(node.op, node.attr.__class__, *dtypes, "->", node.dtype)
    _require(not problem, node, problem)
    for arg in node.args:
        _require(not arg.depends & ~node.depends, node, "varies less than its arguments")
    if node.op == "part":
        numbers = _number_types(node.args[0])
        _require(numbers[node.attr : node.attr + 1] == [node.dtype], node, "is not in its source")
    elif node.op == "result":
        loop = node.args[0]
        _require(loop.op == "loop" and node.carry in loop.loop.carries, node, "is not its loop's")
    elif node.op == "call":
        _require(dtypes == [x.dtype for x in node.callee.arguments], node, "has wrong arguments")
    elif node.op in ("store", "sum"):
        written = dtypes[3:] if node.op == "store" else dtypes[2:]
        _require(written == _number_types(node), node, "does not fit its memory")


def _number_types(node: Node) -> list[str]:
    """The types of the results of a call, or of the numbers of an element in memory."""
    if node.op == "call":
        return [result.dtype for result in node.callee.results]
    return [node.access.memory.dtype] * node.access.memory.size


@cache
def _mismatch(op: Op, attribute: type, *words: str | None) -> str:
    """How an operation with this class of attribute and this signature departs from the table."""
    if op not in OPERATIONS:
        return "is no operation"
    operation, signature = OPERATIONS[op], " ".join(map(str, words))
    patterns = [operation.signature.replace("T", dtype) for dtype in operation.types]
    if not re.fullmatch("|".join(patterns), signature):
        return f"has the types `{signature}`, and not `{operation.signature}`"
    return "" if issubclass(attribute, operation.attribute) else "has the wrong attribute"
