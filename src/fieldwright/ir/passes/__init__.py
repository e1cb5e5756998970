"""The passes that take a graph from tracing to a back end, in the order in which they run.

1. `finish` runs `PIPELINE` on every kernel and outlined function.
2. `jam` interleaves copies of a kernel, if its schedule asks for a register tile. That comes after
   the compiler has counted the operations and bytes of one copy.
3. `register_pressure.with_few_values` orders each block for a CPU while it is rendered. It leaves
   the graph as it is, since all back ends share the graph of an outlined function.

With FIELDWRIGHT_VERIFY=1, as in the tests, the graph is verified before and after the first two.
"""

import os
from collections.abc import Callable, Sequence

from fieldwright.ir.graph import Graph, Node, paused_collector
from fieldwright.ir.passes.dead_code import count_uses, drop_dead_code
from fieldwright.ir.passes.load_placement import place_loads
from fieldwright.ir.passes.multiply_add import fuse_multiply_adds
from fieldwright.ir.passes.unroll_and_jam import UnrollAndJam
from fieldwright.ir.passes.unroll_and_jam import can_jam as can_jam
from fieldwright.ir.verifier import verify

PIPELINE = (count_uses, fuse_multiply_adds, drop_dead_code, place_loads)


def finish(graph: Graph) -> None:
    """Make a graph that has just been traced ready for a back end."""
    _run(graph, PIPELINE)


def jam(graph: Graph, leaf: Node, copies: int) -> None:
    """Make a finished graph do the work of `copies` tasks, in which `leaf` is 0, 1, ..."""
    _run(graph, [lambda graph: UnrollAndJam(graph, leaf, copies).interleave(graph.root)])


@paused_collector()
def _run(graph: Graph, passes: Sequence[Callable[[Graph], None]]) -> None:
    if os.environ.get("FIELDWRIGHT_VERIFY") == "1":
        passes = [verify, *passes, verify]
    for run_pass in passes:
        run_pass(graph)
