"""Functions that stay functions in the generated code."""

import itertools
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, TypeVar, overload

from fieldwright.ir.graph import (
    LANE,
    DType,
    Graph,
    call_formula,
    current_graph,
    definition_location,
    is_tracing,
    kernel_error,
)
from fieldwright.ir.packing import Packing, packing_of
from fieldwright.ir.passes import finish
from fieldwright.ir.values import Value, cast, dtype_of, emit

Formula = TypeVar("Formula", bound=Callable[..., Any])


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

    @cache
    def trace(
        packing: Any, dtypes: tuple[DType, ...], real: DType
    ) -> tuple[Graph, Packing, list[Any]]:
        with Graph(formula.__name__, real, definition_location(formula)).tracing() as graph:
            graph.arguments = [
                emit("argument", dtype, attr=k, depends=LANE) for k, dtype in enumerate(dtypes)
            ]
            graph.active = graph.arguments[-1]
            result = call_formula(formula, *packing.assemble(graph.arguments))
            result_packing = packing_of(result)
            parts = result_packing.split(result)
            graph.results = [part for part in parts if isinstance(part, Value)]
        finish(graph)

        def declared(arguments: list[Any], seeds: dict[int, Any]) -> Any:
            traced = (seeds.get(k, 0.0) for k in itertools.count())
            G = result_packing.gradient(
                [next(traced) if isinstance(x, Value) else 0.0 for x in parts]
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
        graph, result_packing, parts = trace(packing, tuple(x.dtype for x in args), caller.real)
        node = emit("call", None, args, graph, depends=LANE)
        results = (emit("part", x.dtype, (node,), k) for k, x in enumerate(graph.results))
        return result_packing.assemble(
            [next(results) if isinstance(part, Value) else part for part in parts]
        )

    return call
