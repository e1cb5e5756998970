"""Evaluating a graph on NumPy arrays, with one array element for each task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fieldwright.ir.functions import MATH
from fieldwright.ir.graph import FLOATS, NUMPY_TYPES, Block, Graph, Memory, Node
from fieldwright.ir.operations import OPERATIONS


class Interpreter(dict[Node, Any]):
    """The value of each node, for the given tasks."""

    def __init__(
        self, graph: Graph, inputs: Mapping[Node, Any], arrays: Mapping[Memory, Any], tasks: Any
    ) -> None:
        super().__init__({node: NUMPY_TYPES[node.dtype](x) for node, x in inputs.items()})
        self.tasks, self.arrays = tasks, dict(arrays)
        for memory in graph.memories:
            if memory.kind == "local":
                size = len(tasks) * memory.length
                self.arrays[memory] = np.empty(size, NUMPY_TYPES[memory.dtype])
        self.run(graph.root)

    def __missing__(self, leaf: Node) -> Any:
        if leaf.op == "task":
            return self.tasks
        return NUMPY_TYPES[leaf.dtype](0 if leaf.op == "lane" else leaf.attr)

    def run(self, block: Block) -> None:
        """Evaluate a block. An operation that the table cannot evaluate has a method here."""
        for node in block.nodes:
            args = [self[arg] for arg in node.args]
            rule = OPERATIONS[node.op].evaluate
            self[node] = rule(*args) if rule else getattr(self, f"_{node.op}")(node, *args)

    def _div(self, node: Node, a: Any, b: Any) -> Any:
        return a / b if node.dtype in FLOATS else (a - np.fmod(a, b)) // b

    def _math(self, node: Node, *args: Any) -> Any:
        return MATH[node.attr](*args)

    def _cast(self, node: Node, x: Any) -> Any:
        return x.astype(NUMPY_TYPES[node.dtype])

    def _bitcast(self, node: Node, x: Any) -> Any:
        return x.view(NUMPY_TYPES[node.dtype])

    def _part(self, node: Node, parts: list[Any]) -> Any:
        return parts[node.attr]

    def _result(self, node: Node, _: None) -> Any:
        return self[node.carry.variable]

    def _call(self, node: Node, *args: Any) -> list[Any]:
        inputs = dict(zip(node.callee.arguments, args, strict=True))
        callee = Interpreter(node.callee, inputs, {}, self.tasks)
        return [callee[result] for result in node.callee.results]

    def _loop(self, node: Node, count: Any = None) -> None:
        loop = node.loop
        self.update({carry.variable: self[carry.start] for carry in loop.carries})
        index = 0
        while self[loop.carries[0].variable].any() if count is None else index < count:
            if loop.index is not None:
                self[loop.index] = np.int32(index)
            self.run(loop.body)
            self.update({carry.variable: self[carry.update] for carry in loop.carries})
            index += 1

    def _addresses(self, memory: Memory, offset: Any, stride: Any) -> list[Any]:
        if memory.kind == "local":
            offset = offset + np.arange(len(self.tasks)) * memory.length
        return [offset + (k // memory.pack * stride + k % memory.pack) for k in range(memory.size)]

    def _load(self, node: Node, offset: Any, stride: Any) -> list[Any]:
        memory, halo = node.access.memory, node.access.halo
        if not halo:
            return [self.arrays[memory][at] for at in self._addresses(memory, offset, stride)]
        addresses = self._addresses(halo, np.maximum(offset, ~offset), stride)
        near, far, is_far = self.arrays[memory], self.arrays[halo], offset < 0
        # Each task reads both arrays, the wrong one at address 0.
        return [np.where(is_far, far[at * is_far], near[at * ~is_far]) for at in addresses]

    def _active(self, mask: Any, *values: Any) -> list[Any]:
        _, mask, *arrays = np.broadcast_arrays(self.tasks, mask, *values)
        return [array[mask] for array in arrays]

    def _store(self, node: Node, offset: Any, stride: Any, mask: Any, *values: Any) -> None:
        memory = node.access.memory
        for at, value in zip(self._addresses(memory, offset, stride), values, strict=True):
            addresses, numbers = self._active(mask, at, value)
            self.arrays[memory][addresses] = numbers

    def _sum(self, node: Node, offset: Any, mask: Any, *values: Any) -> None:
        total = self.arrays[node.access.memory]
        for k, value in enumerate(values):
            slots, terms = self._active(mask, offset + k, value)
            total += np.bincount(slots, terms, minlength=total.size)
