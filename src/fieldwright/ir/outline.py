"""Functions that stay functions in the generated code."""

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
    """Compile a function once and call it, instead of copying it into each place of use.

    Use it as a decorator, with or without `adjoint`. It keeps large kernels quick to compile.
    Outside a kernel the function runs as ordinary Python.

    Args:
        formula: A function that takes and returns numbers, vectors, matrices and tuples of them.
            It sees nothing else of the kernel that calls it, and so no field.
        adjoint: Its derivative, for `Gradient` to use in place of the automatic one.
            `adjoint(G, *arguments)` is given the gradient with respect to the result, and returns
            a tuple of the gradients with respect to the arguments.

    Returns:
        A function that takes the same arguments, by position.

    Example:
        `cube = fw.function(lambda y: y**3, adjoint=lambda G, y: (3 * y**2 * G,))`
    """
    if formula is None:
        return partial(function, adjoint=adjoint)

    traces: dict[Hashable, tuple[Environment, _Trace]] = {}

    def traced(*key: Any) -> _Trace:
        if key not in traces or traces[key][0].has_changed():
            trace = _trace(formula, adjoint, *key)
            traces[key] = Environment([formula, adjoint]), trace
        return traces[key][1]

    @wraps(formula)
    def call(*arguments: Any) -> Any:
        if not is_tracing():
            return formula(*arguments)
        caller, packing = current_graph(), packing_of(arguments)
        # The mask goes along so that a while loop in the function ignores idle lanes.
        args = tuple(cast(x, dtype_of(x)) for x in [*packing.split(arguments), caller.active])
        kinds = packing, tuple(x.dtype for x in args), caller.real
        graph, result_packing, parts = traced(*kinds, Mode.PLAIN if caller.integers else None)
        if caller.integers and _needs_guards(caller.checks, graph, args):
            if caller.faults:  # Only a kernel can report faults, so the body goes into it.
                return formula(*packing.assemble(args))
            graph, result_packing, parts = traced(*kinds, Mode.WIDE)
        results = iter(emit_call(graph, args))
        return result_packing.assemble(
            [next(results) if isinstance(x, Value) else x for x in parts]
        )

    # As an attribute it is found by whatever looks for all that a formula can read.
    call.declared_adjoint = adjoint  # type: ignore[attr-defined]
    return call


def _trace(
    formula: Any, adjoint: Any, packing: Any, dtypes: Sequence[DType], real: DType, mode: Any
) -> _Trace:
    """Trace a function for arguments of one packing. The last of the `dtypes` is the mask's."""
    checks = Checks(mode) if mode else None
    with Graph(formula.__name__, real, definition_location(formula), checks).tracing() as graph:
        graph.arguments = emit_arguments(dtypes)
        graph.active = graph.arguments[-1]
        with in_formula():
            result = call_formula(formula, *packing.assemble(graph.arguments))
        result_packing = packing_of(result)
        parts = result_packing.split(result)
        graph.results = [part for part in parts if isinstance(part, Value)]
    finish(graph)

    def declared(arguments: list[Any], seeds: dict[int, Any]) -> Any:
        given = (seeds.get(k, 0.0) for k in range(len(graph.results)))
        G = result_packing.gradient([next(given) if isinstance(x, Value) else 0.0 for x in parts])
        gradients = call_formula(adjoint, G, *packing.assemble(arguments))
        if not isinstance(gradients, (tuple, list)) or len(gradients) != len(packing.items):
            message = "an adjoint returns a tuple with a gradient for each argument"
            raise kernel_error(message, definition_location(adjoint))
        return packing.adjoints(gradients)

    graph.adjoint = declared if adjoint else None
    return graph, result_packing, parts


def emit_arguments(dtypes: Sequence[DType]) -> list[Any]:
    """Record the arguments of the function that is being traced."""
    return [emit("argument", dtype, attr=k, depends=LANE) for k, dtype in enumerate(dtypes)]


def emit_call(callee: Graph, args: tuple[Value, ...]) -> list[Value]:
    """Record a call of a finished function, and give its results."""
    call = emit("call", None, args, callee, depends=LANE)
    return [emit("part", result.dtype, (call,), k) for k, result in enumerate(callee.results)]


def _needs_guards(checks: Checks, callee: Graph, args: Sequence[Value]) -> bool:
    """Whether these arguments may be faulty, or fail a condition of the callee's plain trace."""
    if checks.faults and checks.faults.may_have(args):
        return True
    pairs = zip(callee.arguments, args, strict=True)
    integers = {own.id: x for own, x in pairs if x.dtype not in FLOATS}

    def holds(*ranges: Any) -> bool:
        return callee.checks.hold(dict(zip(integers, ranges, strict=True)))  # type: ignore[no-any-return]

    return checks.needs_guard(holds, *integers.values())
