"""Counting the floating-point operations of a graph."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fieldwright.ir.graph import FLOATS, Block, Location, Node

_FLOPS = {"add": 1, "sub": 1, "mul": 1, "div": 1, "math": 1, "fma": 2, "fms": 2, "fnma": 2}


@dataclass
class Flops:
    """Operations per point: fixed numbers, and loops whose length is an argument.

    A loop of unknown length, such as a while loop, counts as zero unless its mean is given.
    """

    fixed: Counter[Location] = field(default_factory=Counter)
    loops: list[tuple[Node, "Flops"]] = field(default_factory=list)
    estimates: list[tuple[float, "Flops"]] = field(default_factory=list)

    def _bodies(self, parameters: Mapping[Node, Any]) -> list[tuple[float, "Flops"]]:
        known = [(max(0, parameters.get(n, n.attr)), body) for n, body in self.loops]
        return known + self.estimates

    def total(self, parameters: Mapping[Node, Any]) -> int:
        return self.fixed.total() + round(
            sum(n * body.total(parameters) for n, body in self._bodies(parameters))
        )

    def by_line(self, parameters: Mapping[Node, Any]) -> dict[Location, float]:
        lines: dict[Location, float] = dict(self.fixed)
        for turns, body in self._bodies(parameters):
            for line, flops in body.by_line(parameters).items():
                lines[line] = lines.get(line, 0) + float(turns) * flops
        return lines


def count_flops(block: Block) -> Flops:
    flops = Flops()
    for node in block.nodes:
        if node.dtype in FLOATS:
            flops.fixed[node.location] += _FLOPS.get(node.op, 0)
        elif node.op == "sum":
            flops.fixed[node.location] += node.attr.memory.size
        elif node.op == "call":
            inner = count_flops(node.attr.root).by_line({})
            flops.fixed.update({line: round(count) for line, count in inner.items()})
        elif node.op == "loop" and node.args and node.args[0].op in ("const", "parameter"):
            flops.loops.append((node.args[0], count_flops(node.attr.body)))
        elif node.op == "loop":
            flops.estimates.append((node.attr.turns, count_flops(node.attr.body)))
    return flops
