"""Functions that stay functions in the generated code."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, overload

from fieldwright.ir.checks import Checks, Mode
from fieldwright.ir.environment import Environment
from fieldwright.ir.graph import (
    FLOATS,
    LANE,
    DType,
    Graph,
    call_formula,
    current_graph,
    definition_location,
    is_tracing,
    kernel_error,
)
from fieldwright.ir.integers import in_formula
from fieldwright.ir.packing import Packing, packing_of
from fieldwright.ir.passes import finish
from fieldwright.ir.values import Value, cast, dtype_of, emit

Formula = TypeVar("Formula", bound=Callable[..., Any])
#: A function's graph, the packing of its result, and the parts of that, traced or constant.
_Trace = tuple[Graph, Packing, list[Any]]


@overload
def function(formula: Formula, /) -> Formula: ...
@overload
def function(*, adjoint: Callable[..., Any]) -> Callable[[Formula], Formula]: ...
def function(formula: Any = None, /, *, adjoint: Callable[..., Any] | None = None) -> Any:
    """Compile `formula` once and call it, instead of copying it into each place of use.

    It takes and returns numbers, vectors, matrices and tuples of them, and sees nothing else of
    the kernel that calls it. `adjoint(G, *arguments)` declares its derivative: given the gradient
    with respect to the result, it returns a tuple of those with respect to the arguments.
    """
    if formula is None:
        return partial(function, adjoint=adjoint)

    traces: dict[Hashable, tuple[Environment, _Trace]] = {}

    def traced(*key: Any) -> _Trace:
        environment, found = traces.get(key, (None, None))
        if environment is None or found is None or environment.has_changed():
            found = trace(*key)
            traces[key] = Environment([formula, adjoint]), found
        return found

    def trace(packing: Any, dtypes: tuple[DType, ...], real: DType, mode: Mode | None) -> _Trace:
        location, checks = definition_location(formula), Checks(mode) if mode else None
        with Graph(formula.__name__, real, location, checks).tracing() as graph:
            graph.arguments = [
                emit("argument", dtype, attr=k, depends=LANE) for k, dtype in enumerate(dtypes)
            ]
            graph.active = graph.arguments[-1]
            with in_formula():
                result = call_formula(formula, *packing.assemble(graph.arguments))
            result_packing = packing_of(result)
            parts = result_packing.split(result)
            graph.results = [part for part in parts if isinstance(part, Value)]
        finish(graph)

        def declared(arguments: list[Any], seeds: dict[int, Any]) -> Any:
            slopes = (seeds.get(k, 0.0) for k in itertools.count())
            G = result_packing.gradient(
                [next(slopes) if isinstance(x, Value) else 0.0 for x in parts]
            )
            gradients = call_formula(adjoint, G, *packing.assemble(arguments))
            if not isinstance(gradients, tuple | list) or len(gradients) != len(packing.items):
                message = "an adjoint returns a tuple with a gradient for each argument"
                raise kernel_error(message, definition_location(adjoint))
            return packing.slopes(gradients)

        graph.adjoint = adjoint and declared
        return graph, result_packing, parts

    @wraps(formula)
    def call(*arguments: Any) -> Any:
        if not is_tracing():
            return formula(*arguments)
        caller = current_graph()
        packing: Any = packing_of(arguments)
        # The mask goes along so that a while loop in the function ignores idle lanes.
        args = tuple(cast(x, dtype_of(x)) for x in [*packing.split(arguments), caller.active])
        kinds, checks = (packing, tuple(x.dtype for x in args), caller.real), caller.checks
        graph, result_packing, parts = traced(*kinds, Mode.PLAIN if caller.integers else None)
        if caller.integers and _needs_guards(checks, graph, args):
            if checks.faults:  # Only a kernel can report faults, so the body goes into it.
                return formula(*packing.assemble(args))
            graph, result_packing, parts = traced(*kinds, Mode.WIDE)
        node = emit("call", None, args, graph, depends=LANE)
        results = (emit("part", x.dtype, (node,), k) for k, x in enumerate(graph.results))
        return result_packing.assemble(
            [next(results) if isinstance(part, Value) else part for part in parts]
        )

    call.declared_adjoint = adjoint  # type: ignore[attr-defined]
    return call


def _needs_guards(checks: Checks, callee: Graph, args: Sequence[Value]) -> bool:
    """Whether these arguments may be faulty, or fail a condition of the callee's plain trace."""
    if checks.faults and checks.faults.may_have(args):
        return True
    integers = {
        own.id: x for own, x in zip(callee.arguments, args, strict=True) if x.dtype not in FLOATS
    }

    def holds(*ranges: Any) -> bool:
        return callee.checks.hold(dict(zip(integers, ranges, strict=True)))  # type: ignore[no-any-return]

    return checks.needs_guard(holds, *integers.values())
