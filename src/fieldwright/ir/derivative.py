"""Reverse-mode differentiation of a finished graph, recorded in the graph being traced.

The slope of a node is the derivative of the objective with respect to it. Each slope has a mask,
and means nothing where that is false. This is how a branch that `where` did not select gives
exactly zero, even if its own derivative is NaN.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fieldwright.ir import functions as f
from fieldwright.ir.control import fold
from fieldwright.ir.flow import Flow, closure, contents, inputs
from fieldwright.ir.graph import FLOATS, LANE, Block, Graph, Node, current_graph, kernel_error
from fieldwright.ir.passes import count_uses, finish
from fieldwright.ir.replay import Frame
from fieldwright.ir.values import Scalar, Value, cast, emit, select

#: For each function y of x, and of z if it has two arguments: its derivatives.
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

#: Gives the slopes of what a store or sum writes, and their mask.
Seeds = Callable[[Frame, Node], tuple[Sequence[Scalar], Scalar]]


def written_values(effect: Node) -> tuple[Node, ...]:
    return effect.args[3 if effect.op == "store" else 2 :]


def addends(node: Node) -> list[Node]:
    """The arguments that enter it as they are, with the sign +."""
    signs, first = (
        (_SUMS.get(node.op, ()), 0) if node.op not in _PRODUCTS else (_PRODUCTS[node.op], 2)
    )
    return [node.args[k] for k in range(first, len(signs)) if signs[k] > 0]


class Sweep:
    """Carries slopes backwards through one block, to the `varied` nodes alone."""

    def __init__(self, frame: Frame, flow: Flow, varied: set[Node], seeds: Seeds | None) -> None:
        self._frame, self._flow, self._varied, self._seeds = frame, flow, varied, seeds
        self._slopes: dict[Node, tuple[Scalar, Scalar]] = {}

    def add(self, node: Node, slope: Scalar, mask: Scalar = True) -> None:
        if node not in self._varied or (not isinstance(slope, Value) and slope == 0):
            return
        slope = cast(slope, node.dtype)
        if node in self._slopes:
            earlier, earlier_mask = self._slopes[node]
            if mask is not earlier_mask:
                earlier, slope = select(earlier_mask, earlier, 0.0), select(mask, slope, 0.0)
                mask = mask | earlier_mask
            slope = earlier + slope
        self._slopes[node] = slope, mask

    def take(self, node: Node) -> Scalar:
        slope, mask = self._slopes.pop(node, (0.0, True))
        return select(mask, slope, 0.0)

    def run(
        self,
        block: Block,
        path: Sequence[tuple[Node, Scalar]] = (),
        deliver: Callable[[Frame, Node, list[Scalar]], None] | None = None,
    ) -> None:
        """`deliver` gets the slopes of each varied load, in the iteration that `path` names."""
        graph = current_graph()
        for node in reversed(block.nodes):
            graph.origin = node.location
            if node.op == "loop" and path and node is path[0][0]:
                return self._descend(path, deliver)
            if node.op == "loop":
                self._loop(node)
            elif node not in self._varied or node.op in ("part", "result"):
                continue
            elif node.op in ("store", "sum"):
                if self._seeds:
                    slopes, mask = self._seeds(self._frame, node)
                    for value, slope in zip(written_values(node), slopes, strict=True):
                        self.add(value, slope, mask)
            elif node.op == "call":
                self._call(node)
            elif node.op == "load":
                found = {part.attr: self.take(part) for part in self._flow.outputs[node]}
                if deliver:
                    size = node.attr.memory.size
                    deliver(self._frame, node, [found.get(k, 0.0) for k in range(size)])
            elif node in self._slopes:
                self._arithmetic(node, *self._slopes.pop(node))
        return None

    def _arithmetic(self, node: Node, slope: Scalar, mask: Scalar) -> None:
        value, op, args = self._frame, node.op, node.args
        for k, arg in enumerate(args):
            if arg not in self._varied:
                continue
            if op == "select":
                self.add(arg, slope, mask & (value[args[0]] if k == 1 else ~value[args[0]]))
                continue
            if op in _SUMS:
                share = _SUMS[op][k] * slope
            elif op in _PRODUCTS:
                share = _PRODUCTS[op][k] * slope * (value[args[1 - k]] if k < 2 else 1)
            elif op == "div":
                share = slope / value[args[1]] * (-value[node] if k else 1)
            else:
                share = slope * _MATH[node.attr](value[node], *(value[x] for x in args))[k]
            self.add(arg, share, mask)

    def _by_mask(self, node: Node) -> dict[Scalar, dict[Node, Scalar]]:
        """The slopes of its outputs. Those with different masks must not mix on their way."""
        groups: defaultdict[Scalar, dict[Node, Scalar]] = defaultdict(dict)
        for output in self._flow.outputs[node]:
            if output in self._slopes:
                slope, mask = self._slopes.pop(output)
                groups[mask][output] = slope
        return groups

    def _call(self, node: Node) -> None:
        wanted = tuple(k for k, arg in enumerate(node.args) if arg in self._varied)
        for mask, slopes in self._by_mask(node).items():
            callee, key = node.attr, (tuple(part.attr for part in slopes), wanted)
            if key not in callee.derived:
                callee.derived[key] = _adjoint_of(callee, *key)
            adjoint, used, found = callee.derived[key]
            given = [*node.args, *slopes.values()]
            args = (self._frame[given[k]] if k < len(node.args) else given[k] for k in used)
            call = emit("call", None, tuple(args), adjoint, depends=LANE)
            for position, k in enumerate(found):
                self.add(node.args[k], emit("part", node.args[k].dtype, (call,), position), mask)

    def _loop(self, node: Node) -> None:
        for mask, carried, outer in self._unwind(node, 0, self._varied):
            for carry, slope in carried.items():
                self.add(carry.start, slope, mask)
            for source, slope in outer.items():
                self.add(source, slope, mask)

    def _descend(self, path: Sequence[tuple[Node, Scalar]], deliver: Any) -> None:
        (loop, index), frame = path[0], self._frame
        variables = (c.variable for c in loop.attr.carries if c.variable in self._varied)
        later = list(self._unwind(loop, index + 1, self._flow.varied_by(variables) & self._varied))
        inner = frame.inside(loop, index, lambda: frame.state_after(loop, index))
        sweep = Sweep(inner, self._flow, self._varied, self._seeds)
        for mask, carried, _ in later:
            for carry, slope in carried.items():
                sweep.add(carry.update, slope, mask)
        sweep.run(loop.attr.body, path[1:], deliver)

    def _unwind(self, loop: Node, first: Scalar, varied: set[Node]) -> Iterable[tuple[Any, ...]]:
        """Go back to the start of iteration `first`, for each mask on its own.

        Gives the slopes there of the carries, and those of what the loop takes from outside.
        """
        inside, groups = contents(loop.attr.body), self._by_mask(loop)
        effects = [n for n in inside if n.op in ("store", "sum") and n in varied and self._seeds]
        if effects:
            groups.setdefault(True, {})
        own = {*inside, *(carry.variable for carry in loop.attr.carries)}
        for mask, slopes in groups.items():
            ends = {result.attr: slope for result, slope in slopes.items()}
            seeded = effects if mask is True else []
            useful = varied & closure(
                [*(carry.variable for carry in ends), *seeded],
                lambda n: (
                    []
                    if n not in own
                    else [n.attr[1].update]
                    if _is_carry_of(n, loop)
                    else inputs(n)
                ),
            )
            carried = {c: ends.get(c, 0.0) for c in loop.attr.carries if c.variable in useful}
            outer = sorted((n for n in useful - own if n.dtype in FLOATS), key=lambda n: n.id)
            yield mask, *self._iterate_back(loop, first, useful, carried, outer)

    def _iterate_back(
        self,
        loop: Node,
        first: Scalar,
        useful: set[Node],
        carried: Mapping[Any, Scalar],
        outer: list[Node],
    ) -> tuple[dict[Any, Scalar], dict[Node, Scalar]]:
        """Nothing is stored: an iteration that needs its variables runs the loop up to itself."""
        frame, count = self._frame, self._frame.count(loop)

        def step(turn: Scalar, state: Any) -> Any:
            index = count - 1 - turn
            inner = frame.inside(loop, index, lambda: frame.state_after(loop, index))
            sweep = Sweep(inner, self._flow, useful, self._seeds)
            for node, slope in zip([*(c.update for c in carried), *outer], state, strict=True):
                sweep.add(node, slope)
            sweep.run(loop.attr.body)
            return [sweep.take(node) for node in nodes]

        nodes = [*(carry.variable for carry in carried), *outer]
        starts = [*carried.values(), *[0.0] * len(outer)]
        ends = iter(
            fold(
                count - first, step, [cast(x, n.dtype) for x, n in zip(starts, nodes, strict=True)]
            )
        )
        return {carry: next(ends) for carry in carried}, {node: next(ends) for node in outer}


def _is_carry_of(node: Node, loop: Node) -> bool:
    return node.op == "carry" and node.attr[0] is loop


def _adjoint_of(
    callee: Graph, seeded: tuple[int, ...], wanted: tuple[int, ...]
) -> tuple[Graph, list[int], list[int]]:
    """A function from its arguments and the slopes of some results to those of some arguments.

    Also gives the positions of what that function takes, and of the slopes that it returns.
    """
    with Graph(f"{callee.name}_adjoint", callee.real, callee.location).tracing() as graph:
        types = [x.dtype for x in [*callee.arguments, *(callee.results[k] for k in seeded)]]
        given = [emit("argument", dtype, attr=k, depends=LANE) for k, dtype in enumerate(types)]
        arguments = given[: len(callee.arguments)]
        seeds = dict(zip(seeded, given[len(arguments) :], strict=True))
        graph.active = arguments[-1]
        if callee.adjoint:
            slopes = callee.adjoint(arguments, seeds)
        elif callee.memories:
            raise kernel_error(LOCAL_ARRAYS, callee.location)
        else:
            flow = Flow(callee)
            frame = Frame(dict(zip(callee.arguments, arguments, strict=True)), Frame.__getitem__)
            sweep = Sweep(frame, flow, flow.varied_by(callee.arguments[k] for k in wanted), None)
            for k, seed in seeds.items():
                sweep.add(callee.results[k], seed)
            sweep.run(callee.root)
            slopes = [sweep.take(argument) for argument in callee.arguments]
        found = [k for k in wanted if isinstance(slopes[k], Value) or slopes[k] != 0]
        graph.results = [cast(slopes[k], types[k]) for k in found]
    finish(graph)
    # An argument that is not passed need not be computed.
    uses = count_uses(graph)
    used = [k for k, argument in enumerate(given) if uses[argument]]
    graph.arguments = [given[k] for k in used]
    for position, argument in enumerate(graph.arguments):
        argument.attr = position
    return graph, used, found


LOCAL_ARRAYS = (
    "a derivative cannot pass through local arrays or random numbers; draw into a field "
    "beforehand, or move the array into a function with @fw.function(adjoint=...)"
)
