"""Counting the floating-point operations of a graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fieldwright.ir.graph import FLOATS, Block, Node

_FLOPS = {"add": 1, "sub": 1, "mul": 1, "div": 1, "math": 1, "fma": 2, "fms": 2, "fnma": 2}


@dataclass
class Flops:
    """Operations per point: a fixed number, and loops whose length is an argument.

    A loop of unknown length, such as a while loop, counts as zero unless its mean is given.
    """

    fixed: int = 0
    loops: list[tuple[Node, "Flops"]] = field(default_factory=list)
    estimates: list[tuple[float, "Flops"]] = field(default_factory=list)

    def total(self, parameters: Mapping[Node, Any]) -> int:
        known = [(max(0, parameters.get(n, n.attr)), body) for n, body in self.loops]
        return self.fixed + round(
            sum(n * body.total(parameters) for n, body in known + self.estimates)
        )


def count_flops(block: Block) -> Flops:
    flops = Flops()
    for node in block.nodes:
        if node.dtype in FLOATS:
            flops.fixed += _FLOPS.get(node.op, 0)
        elif node.op == "sum":
            flops.fixed += node.attr.memory.size
        elif node.op == "call":
            flops.fixed += count_flops(node.attr.root).total({})
        elif node.op == "loop" and node.args and node.args[0].op in ("const", "parameter"):
            flops.loops.append((node.args[0], count_flops(node.attr.body)))
        elif node.op == "loop":
            flops.estimates.append((node.attr.turns, count_flops(node.attr.body)))
    return flops
