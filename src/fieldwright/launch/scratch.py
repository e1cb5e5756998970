"""Arrays that are made while a sequence is recorded. Each replay must find them zero again."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from fieldwright.compiler.places import for_each
from fieldwright.fields.buffer import Buffer
from fieldwright.geometry.lattice import ONCE
from fieldwright.ir.graph import Memory
from fieldwright.launch.kernel import BoundKernel, kernel


@kernel
def clear_scratch(x: Any, array: Any, is_field: bool) -> None:
    def clear(*indices: Any) -> None:
        array[(*indices, x) if is_field else indices] = 0

    for_each(array.indices, clear)


def clearing(array: Any, later_steps: Sequence[Any]) -> BoundKernel | None:
    """The kernel that zeroes a new array, if it is scratch and the later steps need that."""
    # A host step may do anything with a field, and is listed without a memory.
    uses: list[tuple[Any, Any, Memory | None]] = []
    for step in later_steps:
        if isinstance(step, BoundKernel):
            named = zip(step._arguments.arrays, step._compiled.memories, strict=False)
            uses += [(step, view, m) for (_, view), m in named if view._whole is array._whole]
        elif not isinstance(array, Buffer):
            uses.append((step, array, None))
    if not any(memory is None or memory.written or memory.summed for _, _, memory in uses):
        return None
    first, view, memory = uses[0]
    if memory and _overwrites(first, view, memory):
        return None
    with array.backend._opened(array._array, False) as numbers:
        if numbers.any():  # The program has filled it, so it is state and no scratch.
            return None
    if isinstance(array, Buffer):
        return clear_scratch.bind(ONCE, array, False)
    return clear_scratch.bind(array.domain.sites, array, True)


def _overwrites(bound: BoundKernel, array: Any, memory: Memory) -> bool:
    """Whether the kernel is sure to write all of the array without reading it."""
    graph, point = bound._compiled.graph, bound._compiled.walk
    if memory.summed:
        return True
    if array._picked or not memory.written or any(array is read for read in bound._read()):
        return False
    if memory.kind == "field" and array.domain.sites != bound._domain.sites:
        return False
    own = [*point._members.values(), point.index.index if point.index else None]
    places = [n.attr.place for n in graph.root.nodes if n.op == "store" and n.attr.memory is memory]
    written: set[tuple[int, ...]] = set()
    for keys in (place.keys for place in places):
        # Each of the point's own indices takes all its values, and a constant takes one.
        running = {id(key.index) for key in keys if any(key.index is index for index in own)}
        if len(running) + sum(isinstance(key.index, int) for key in keys) == len(keys):
            values = (range(k._ndim) if id(k.index) in running else [k.index] for k in keys)
            written.update(itertools.product(*values))
    indices = array.shape if isinstance(array, Buffer) else array.indices
    return len(written) == math.prod((*indices, *array.batch.values()))
