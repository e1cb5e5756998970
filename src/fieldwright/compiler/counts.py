"""Counting the floating-point operations of a graph, as a function of its integer arguments."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from fieldwright.ir.graph import FLOATS, Block, Graph, Location, Node

_FLOPS = {"add": 1, "sub": 1, "mul": 1, "div": 1, "math": 1, "fma": 2, "fms": 2, "fnma": 2}


class Flops(NamedTuple):
    """The operations of one point within loops whose lengths are the numbers at `lengths`."""

    lengths: Sequence[int]
    #: A file, a line and its operations.
    lines: Sequence[tuple[str, int, float]]


def count_flops(graph: Graph, numbers: Sequence[Node]) -> list[Flops]:
    """A loop of unknown length, such as a while loop, counts as zero unless its mean is given."""
    positions = {node: k for k, node in enumerate(numbers)}
    found: defaultdict[tuple[int, ...], dict[Location, float]] = defaultdict(Counter)  # type: ignore[arg-type]

    def count(block: Block, turns: float, lengths: tuple[int, ...]) -> None:
        lines = found[lengths]
        for node in block.nodes:
            if node.op == "sum":
                lines[node.location] += turns * node.access.memory.size
            elif node.op == "call":
                count(node.callee.root, turns, lengths)
            elif node.op == "loop" and node.args and node.args[0] in positions:
                count(node.loop.body, turns, (*lengths, positions[node.args[0]]))
            elif node.op == "loop":
                count(node.loop.body, turns * _turns(graph, node), lengths)
            elif node.dtype in FLOATS and node.op in _FLOPS:
                lines[node.location] += turns * _FLOPS[node.op]

    count(graph.root, 1, ())
    return [Flops(key, [(*line, n) for line, n in lines.items()]) for key, lines in found.items()]


def _turns(graph: Graph, node: Node) -> Any:
    if not node.args or node.args[0].op not in ("const", "parameter"):
        return node.loop.turns
    return max(0, graph.parameters.get(node.args[0], node.args[0].attr))


def flops_by_line(counts: Sequence[Flops], numbers: Sequence[Any]) -> dict[Location, float]:
    """The operations of each line of Python for one point, in a call with these numbers."""
    lines: dict[Location, float] = defaultdict(float)
    for flops in counts:
        turns = math.prod(max(0, numbers[k]) for k in flops.lengths)
        for file, line, operations in flops.lines:
            lines[file, line] += turns * operations
    return dict(lines)
