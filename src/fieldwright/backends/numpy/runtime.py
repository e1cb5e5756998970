"""Running the interpreter over a domain."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fieldwright.backends.base import Backend, Executable, Launch
from fieldwright.backends.numpy.interpreter import Interpreter
from fieldwright.geometry.layouts import Layout
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.graph import LEAVES, Block, DType, Graph, Memory, Node, walk

#: The interpreter keeps every intermediate value; this bounds how many it holds at once.
_NUMBERS_IN_FLIGHT = 10_000_000


class NumpyBackend(Backend):
    name = "numpy"
    streaming_bytes = 16 * 2**20
    benchmark_extent = 4

    def __init__(self, threads: int | None) -> None:
        """It has one thread, whatever is asked for."""

    def describe(self) -> dict[str, Any]:
        return {"device": "interpreter", "compiler": f"NumPy {np.__version__}"}

    def width(self, real: DType) -> int:
        return 1

    def _native_layout(self, real: DType, itemsize: int, size: int) -> Layout:
        return Layout(32, pack=2 - size % 2)  # As on a GPU, so that CI covers packs too.

    def _build(self, graph: Graph, schedule: Schedule) -> Executable:
        return _Interpreted(graph)


class _Interpreted(Executable):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def source(self) -> str:  # type: ignore[override]
        return "\n".join([f"kernel {self._graph.name}:", *_listing(self._graph.root, "  ")])

    def bind(
        self, parameters: Mapping[Node, Any], arrays: Mapping[Memory, Any], tasks: int
    ) -> Launch:
        return _Interpretation(self._graph, parameters, arrays, tasks)


@dataclass
class _Interpretation(Launch):
    graph: Graph
    parameters: Mapping[Node, Any]
    arrays: Mapping[Memory, Any]
    tasks: int

    def start(self) -> None:
        for memory, array in self.arrays.items():
            if memory.summed:
                array[:] = 0
        numbers = sum(1 for _ in walk(self.graph.root)) + sum(m.length for m in self.graph.memories)
        step = min(2**14, 1 + _NUMBERS_IN_FLIGHT // (1 + numbers))
        with np.errstate(all="ignore"):
            for first in range(0, self.tasks, step):
                tasks = np.arange(first, min(first + step, self.tasks), dtype=np.int32)
                Interpreter(self.graph, self.parameters, self.arrays, tasks)


def _name(node: Node) -> str:
    if node.op in ("const", "parameter"):
        return str(node.attr)
    if node.op == "result":
        return _name(node.attr.variable)
    return f"{node.op}{node.id}" if node.op in LEAVES else f"v{node.id}"


def _listing(block: Block, indent: str) -> Iterator[str]:
    for node in block.nodes:
        if node.op == "result":
            continue
        detail = node.attr if isinstance(node.attr, str | int) else ""
        if node.op in ("load", "store", "sum", "call"):
            detail = getattr(node.attr, "memory", node.attr).name
        carries = node.attr.carries if node.op == "loop" else []
        yield from (f"{indent}{_name(c.variable)} = {_name(c.start)}" for c in carries)
        text = f"{_name(node)} = {node.op} {detail}({', '.join(map(_name, node.args))})"
        yield f"{indent}{text}  # {node.location[0]}:{node.location[1]}"
        if node.op == "loop":
            yield from _listing(node.attr.body, indent + "  ")
        yield from (f"{indent}  {_name(c.variable)} = {_name(c.update)}" for c in carries)
