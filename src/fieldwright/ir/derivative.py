"""Reverse-mode differentiation of a finished graph, recorded in the graph being traced.

The adjoint of a node is the derivative of the objective with respect to it. Each adjoint has a
mask, and means nothing where that is false. This is how a branch that `where` did not select gives
exactly zero, even if its own derivative is NaN. No value is stored on a tape: each is computed
again where it is needed. See A. Griewank and A. Walther, Evaluating Derivatives (SIAM, 2008).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fieldwright.ir import functions as f
from fieldwright.ir.control import fold
from fieldwright.ir.dependencies import Dependencies, closure, contents, inputs
from fieldwright.ir.graph import FLOATS, LANE, Block, Graph, Node, current_graph, kernel_error
from fieldwright.ir.outline import emit_arguments
from fieldwright.ir.passes import finish
from fieldwright.ir.primal import Primal
from fieldwright.ir.values import Scalar, Value, cast, emit, select

#: The derivatives of each function y(x) or y(x, z), with respect to each of its arguments.
_MATH: dict[str, Callable[..., Any]] = {
    "sqrt": lambda y, x: [0.5 / y],
    "exp": lambda y, x: [y],
    "expm1": lambda y, x: [f.exp(x)],
    "log": lambda y, x: [1 / x],
    "log1p": lambda y, x: [1 / (1 + x)],
    "sin": lambda y, x: [f.cos(x)],
    "cos": lambda y, x: [-f.sin(x)],
    "tan": lambda y, x: [1 + y * y],
    "asin": lambda y, x: [1 / f.sqrt(1 - x * x)],
    "acos": lambda y, x: [-1 / f.sqrt(1 - x * x)],
    "atan": lambda y, x: [1 / (1 + x * x)],
    "sinh": lambda y, x: [f.cosh(x)],
    "cosh": lambda y, x: [f.sinh(x)],
    "tanh": lambda y, x: [1 - y * y],
    "floor": lambda y, x: [0],
    "atan2": lambda y, x, z: [z / (x * x + z * z), -x / (x * x + z * z)],
    "pow": lambda y, x, z: [z * x ** (z - 1), select(y == 0, 0.0, y * f.log(x))],
}
#: The sign with which each argument enters. The first two of a product multiply each other.
_SUMS = {"add": (1, 1), "sub": (1, -1), "neg": (-1,), "cast": (1,)}
_PRODUCTS = {"mul": (1, 1), "fma": (1, 1, 1), "fms": (1, 1, -1), "fnma": (-1, -1, 1)}

LOCAL_ARRAYS = (
    "a derivative cannot pass through local arrays or random numbers; draw into a field "
    "beforehand, or move the array into a function with @fw.function(adjoint=...)"
)

#: Gives the adjoints of what a store or sum writes, and their mask.
Seeds = Callable[[Primal, Node], tuple[Sequence[Scalar], Scalar]]
#: Receives the adjoints of the numbers of a load.
Deliver = Callable[[Primal, Node, list[Scalar]], None]
#: Nested loops, outermost first, each with the index of one iteration.
Iteration = Sequence[tuple[Node, Scalar]]
#: The adjoint of each of a loop's variables.
_Carried = dict[Any, Scalar]


def written_values(effect: Node) -> tuple[Node, ...]:
    """The numbers that a store or sum writes."""
    return effect.args[3:] if effect.op == "store" else effect.args[2:]


def addends(node: Node) -> list[Node]:
    """The arguments that enter a node as they are, with the sign +."""
    if node.op in _SUMS:
        return [arg for arg, sign in zip(node.args, _SUMS[node.op], strict=True) if sign > 0]
    return [node.args[2]] if node.op in ("fma", "fnma") else []


class ReverseSweep:
    """Carries adjoints backwards through one block, to the `varied` nodes alone."""

    def __init__(
        self, primal: Primal, dependencies: Dependencies, varied: set[Node], seeds: Seeds | None
    ) -> None:
        self._primal, self._dependencies = primal, dependencies
        self._varied, self._seeds = varied, seeds
        self._adjoints: dict[Node, tuple[Scalar, Scalar]] = {}

    def add(self, node: Node, adjoint: Scalar, mask: Scalar = True) -> None:
        """Add to the adjoint of a node, in the lanes of the mask."""
        if node not in self._varied or (not isinstance(adjoint, Value) and adjoint == 0):
            return
        adjoint = cast(adjoint, node.dtype)
        if node in self._adjoints:
            earlier, earlier_mask = self._adjoints[node]
            if mask is not earlier_mask:
                earlier, adjoint = select(earlier_mask, earlier, 0.0), select(mask, adjoint, 0.0)
                mask = mask | earlier_mask
            adjoint = earlier + adjoint
        self._adjoints[node] = adjoint, mask

    def take(self, node: Node) -> Scalar:
        """Remove the adjoint of a node and give it, with zero outside its mask."""
        adjoint, mask = self._adjoints.pop(node, (0.0, True))
        return select(mask, adjoint, 0.0)

    def run(self, block: Block, path: Iteration = (), deliver: Deliver | None = None) -> None:
        """Sweep a block, and `deliver` the adjoints of the loads in the iteration `path`."""
        graph = current_graph()
        for node in reversed(block.nodes):
            graph.origin = node.location
            if node.op == "loop" and path and node is path[0][0]:
                self._descend(path, deliver)
                return
            if node.op == "loop":
                self._loop(node)
            elif node not in self._varied or node.op in ("part", "result"):
                continue
            elif node.op in ("store", "sum"):
                if self._seeds:
                    adjoints, mask = self._seeds(self._primal, node)
                    for value, adjoint in zip(written_values(node), adjoints, strict=True):
                        self.add(value, adjoint, mask)
            elif node.op == "call":
                self._call(node)
            elif node.op == "load":
                found = {p.attr: self.take(p) for p in self._dependencies.outputs[node]}
                if deliver:
                    size = node.access.memory.size
                    deliver(self._primal, node, [found.get(k, 0.0) for k in range(size)])
            elif node in self._adjoints:
                self._arithmetic(node, *self._adjoints.pop(node))

    def _arithmetic(self, node: Node, adjoint: Scalar, mask: Scalar) -> None:
        """Hand the adjoint of a node on to its arguments, by the chain rule."""
        value, op, args = self._primal, node.op, node.args
        for k, arg in enumerate(args):
            if arg not in self._varied:
                continue
            if op == "select":
                self.add(arg, adjoint, mask & (value[args[0]] if k == 1 else ~value[args[0]]))
                continue
            if op in _SUMS:
                share = _SUMS[op][k] * adjoint
            elif op in _PRODUCTS:
                share = _PRODUCTS[op][k] * adjoint * (value[args[1 - k]] if k < 2 else 1)
            elif op == "div":
                share = adjoint / value[args[1]] * (-value[node] if k else 1)
            else:
                share = adjoint * _MATH[node.attr](value[node], *(value[x] for x in args))[k]
            self.add(arg, share, mask)

    def _by_mask(self, node: Node) -> dict[Scalar, dict[Node, Scalar]]:
        """Take the adjoints of a call's or loop's outputs, keeping those of each mask apart."""
        groups: defaultdict[Scalar, dict[Node, Scalar]] = defaultdict(dict)
        for output in self._dependencies.outputs[node]:
            if output in self._adjoints:
                adjoint, mask = self._adjoints.pop(output)
                groups[mask][output] = adjoint
        return groups

    def _call(self, node: Node) -> None:
        """Hand the adjoints of a call's results to its arguments, through an adjoint function."""
        wanted = tuple(k for k, arg in enumerate(node.args) if arg in self._varied)
        for mask, adjoints in self._by_mask(node).items():
            callee, key = node.callee, (tuple(part.attr for part in adjoints), wanted)
            if key not in callee.derived:
                callee.derived[key] = _adjoint_of(callee, *key)
            function, used, found = callee.derived[key]
            given = [*node.args, *adjoints.values()]
            args = (self._primal[given[k]] if k < len(node.args) else given[k] for k in used)
            call = emit("call", None, tuple(args), function, depends=LANE)
            for position, k in enumerate(found):
                self.add(node.args[k], emit("part", node.args[k].dtype, (call,), position), mask)

    def _loop(self, node: Node) -> None:
        """Sweep a whole loop."""
        for mask, carried, outer in self._unwind(node, 0, self._varied):
            for carry, adjoint in carried.items():
                self.add(carry.start, adjoint, mask)
            for source, adjoint in outer.items():
                self.add(source, adjoint, mask)

    def _descend(self, path: Iteration, deliver: Deliver | None) -> None:
        """Unwind the iterations after the one that `path` names, and then sweep that one."""
        (node, index), primal = path[0], self._primal
        variables = (c.variable for c in node.loop.carries if c.variable in self._varied)
        varied = self._dependencies.varied_by(variables) & self._varied
        later = list(self._unwind(node, index + 1, varied))
        inner = primal.inside(node, index, lambda: primal.state_after(node, index))
        sweep = ReverseSweep(inner, self._dependencies, self._varied, self._seeds)
        for mask, carried, _ in later:
            for carry, adjoint in carried.items():
                sweep.add(carry.update, adjoint, mask)
        sweep.run(node.loop.body, path[1:], deliver)

    def _unwind(self, node: Node, first: Scalar, varied: set[Node]) -> Iterable[tuple[Any, ...]]:
        """Sweep a loop back to the start of iteration `first`, for each mask on its own.

        Gives the adjoints there of the carries, and those of what the loop takes from outside.
        """
        inside, groups = contents(node.loop.body), self._by_mask(node)
        effects = [n for n in inside if n.op in ("store", "sum") and n in varied and self._seeds]
        if effects:
            groups.setdefault(True, {})
        own = {*inside, *(carry.variable for carry in node.loop.carries)}

        def inputs_within(user: Node) -> Sequence[Node]:
            if user.op == "carry" and user.carry.loop is node:
                return [user.carry.update]
            return inputs(user) if user in own else []

        for mask, adjoints in groups.items():
            ends = {result.carry: adjoint for result, adjoint in adjoints.items()}
            seeded = effects if mask is True else []
            useful = varied & closure([*(c.variable for c in ends), *seeded], inputs_within)
            carried = {c: ends.get(c, 0.0) for c in node.loop.carries if c.variable in useful}
            outer = sorted((n for n in useful - own if n.dtype in FLOATS), key=lambda n: n.id)
            yield mask, *self._iterate_back(node, first, useful, carried, outer)

    def _iterate_back(
        self, node: Node, first: Scalar, useful: set[Node], carried: _Carried, outer: list[Node]
    ) -> tuple[_Carried, dict[Node, Scalar]]:
        """Sweep the iterations backwards. Each that needs its variables runs the loop up to it."""
        primal, count = self._primal, self._primal.count(node)

        def step(turn: Scalar, state: Any) -> Any:
            index = count - 1 - turn
            inner = primal.inside(node, index, lambda: primal.state_after(node, index))
            sweep = ReverseSweep(inner, self._dependencies, useful, self._seeds)
            for end, adjoint in zip([*(c.update for c in carried), *outer], state, strict=True):
                sweep.add(end, adjoint)
            sweep.run(node.loop.body)
            return list(map(sweep.take, nodes))

        nodes = [*(carry.variable for carry in carried), *outer]
        starts = [*carried.values(), *[0.0] * len(outer)]
        turns = count - first
        ends = fold(turns, step, [cast(x, n.dtype) for x, n in zip(starts, nodes, strict=True)])
        of_carries, of_outer = ends[: len(carried)], ends[len(carried) :]
        return dict(zip(carried, of_carries, strict=True)), dict(zip(outer, of_outer, strict=True))


def _adjoint_of(
    callee: Graph, seeded: tuple[int, ...], wanted: tuple[int, ...]
) -> tuple[Graph, list[int], list[int]]:
    """A function from its arguments and the adjoints of some results to those of some arguments.

    Also gives the positions of what that function takes, and of the adjoints that it returns.
    """
    with Graph(f"{callee.name}_adjoint", callee.real, callee.location).tracing() as graph:
        types = [x.dtype for x in [*callee.arguments, *(callee.results[k] for k in seeded)]]
        given = emit_arguments(types)
        arguments = given[: len(callee.arguments)]
        seeds = dict(zip(seeded, given[len(arguments) :], strict=True))
        graph.active = arguments[-1]
        if callee.adjoint:
            adjoints = callee.adjoint(arguments, seeds)
        elif callee.memories:
            raise kernel_error(LOCAL_ARRAYS, callee.location)
        else:
            primal = Primal(dict(zip(callee.arguments, arguments, strict=True)), Primal.__getitem__)
            dependencies = Dependencies(callee)
            varied = dependencies.varied_by(callee.arguments[k] for k in wanted)
            sweep = ReverseSweep(primal, dependencies, varied, None)
            for k, seed in seeds.items():
                sweep.add(callee.results[k], seed)
            sweep.run(callee.root)
            adjoints = [sweep.take(argument) for argument in callee.arguments]
        found = [k for k in wanted if isinstance(adjoints[k], Value) or adjoints[k] != 0]
        graph.results = [cast(adjoints[k], types[k]) for k in found]
    finish(graph)
    # An argument that is not passed need not be computed.
    used = [k for k, argument in enumerate(given) if argument.uses]
    graph.arguments = [given[k] for k in used]
    for position, argument in enumerate(graph.arguments):
        argument.attr = position
    return graph, used, found
