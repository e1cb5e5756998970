import numpy as np

import fieldwright as fw
from fieldwright.compiler.trace import Trace
from fieldwright.ir.graph import LEAVES
from fieldwright.ir.passes.register_pressure import with_few_values


def most_waiting(nodes):
    last_use = {arg: k for k, node in enumerate(nodes) for arg in node.args}
    change = np.zeros(len(nodes), int)
    for k, node in enumerate(nodes):
        if node.varying and node.dtype == "f64":
            change[k] += 1
            change[last_use[node]] -= 1
    return change.cumsum().max()


@fw.kernel
def two_terms(x, out, a, b, c, d):
    out[x] = 2 * (a[x] + b[x]) + 3 * (c[x] - d[x])


def test_the_order_is_valid_and_keeps_fewer_values():
    with fw.use("cpu"):
        fields = [fw.Field(fw.Lattice([8]), fw.Element((6,))) for _ in range(5)]
        binding = two_terms._binding(fields[0].domain, *fields)
    nodes = Trace(binding.variants.request(binding.domain, binding.arguments)).graph.root.nodes
    order, known = with_few_values(nodes), set()
    for node in order:
        assert all(arg in known or arg.op in LEAVES for arg in node.args)
        known.add(node)
    assert len(order) == len(nodes)
    assert most_waiting(order) <= 12 + 3 < 24 <= most_waiting(nodes)  # The result has 12.
