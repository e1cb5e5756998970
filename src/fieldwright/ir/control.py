"""Selection and run-time loops. Outside a kernel they run on ordinary numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

from fieldwright.ir.functions import clamp_index
from fieldwright.ir.graph import (
    LANE,
    LOOP,
    TASK,
    Carry,
    Loop,
    Node,
    current_graph,
    is_tracing,
    kernel_error,
)
from fieldwright.ir.packing import join, packing_of
from fieldwright.ir.values import Scalar, Value, cast, common_type, dtype_of, emit, select

State = TypeVar("State")


def where(condition: Scalar, a: Any, b: Any) -> Any:
    """`a` where the condition holds and `b` elsewhere. Both are computed."""
    packing = join(packing_of(a), packing_of(b))
    pairs = zip(packing.split(a), packing.split(b), strict=True)
    return packing.assemble([select(condition, x, y) for x, y in pairs])


def pick(index: Scalar, options: Sequence[Any]) -> Any:
    """`options[index]` for a few options and an index that may be traced."""
    if not isinstance(index, Value):
        return options[clamp_index(index, len(options))]
    return reduce(
        lambda chosen, k: where(index >= k, options[k], chosen), range(1, len(options)), options[0]
    )


def fold(
    items: Any, step: Callable[[Any, State], State], state: State, *, turns: float = 0
) -> State:
    """A loop that stays a loop: `state = step(item, state)` for each item.

    `items` is a count, giving 0, 1, ..., or a set of directions such as `mu.others`. If the
    kernel computes the count, `turns` is its mean, by which the profile counts operations.
    """
    count, item = _enumerate(items)
    if not is_tracing():
        return reduce(lambda state, i: step(item(i), state), range(count), state)
    if _differs_between_points(count) and (count.varying or not current_graph().tasks_branch):
        return while_loop(
            lambda s: s[0] < count, lambda s: (s[0] + 1, step(item(s[0]), s[1])), (0, state)
        )[1]
    graph = current_graph()
    outer = graph.in_while_loop
    graph.in_while_loop = outer or _differs_between_points(count)  # The same limits hold.
    result = _loop(count, lambda index, state: step(item(index), state), state, turns)
    graph.in_while_loop = outer
    return result  # type: ignore[no-any-return]


def sum_over(items: Any, term: Callable[[Any], Any], *, turns: float = 0) -> Any:
    """The sum of `term(item)` as a run-time loop, with `items` and `turns` as in `fold`."""
    count, item = _enumerate(items)
    if not is_tracing() or _differs_between_points(count):
        return fold(items, lambda item, total: total + term(item), 0, turns=turns)
    # The zero is made after the term, when its shape is known, so the term is traced only once.
    with current_graph().nested_block() as body:
        index = emit("index", "i32", depends=LOOP, key=None)
        value = term(item(index))
        packing = packing_of(value)
        carries = []
        for part in packing.split(value):
            zero = cast(0, common_type(part, 0))
            variable = _variable(zero)
            carries.append(Carry(variable, zero, variable + part))
    return packing.assemble(_close_loop(Loop(body, index, carries, turns), count))


def while_loop(
    condition: Callable[[State], Scalar], step: Callable[[State], State], state: State
) -> State:
    """`while condition(state): state = step(state)`, for each site or event on its own."""
    if not is_tracing():
        while condition(state):
            state = step(state)
        return state
    graph = current_graph()

    def masked_step(_: None, masked: tuple[Scalar, State]) -> tuple[Scalar, State]:
        running, old = masked
        outer = graph.active, graph.in_while_loop
        graph.active, graph.in_while_loop = running, True
        new = step(old)
        result = running & cast(condition(new), "bool"), where(running, new, old)
        graph.active, graph.in_while_loop = outer
        return result

    start = graph.active & cast(condition(state), "bool"), state
    return _loop(None, masked_step, start)[1]  # type: ignore[no-any-return]


def when(condition: Scalar, body: Callable[[], None]) -> None:
    """`if condition: body()`, for a body that stores. A vector skips it if all its sites do."""
    if not is_tracing():
        return body() if condition else None
    graph = current_graph()

    def once(_: None, running: Scalar) -> bool:
        outer = graph.active, graph.in_while_loop
        graph.active, graph.in_while_loop = running, True
        body()
        graph.active, graph.in_while_loop = outer
        return False

    _loop(None, once, graph.active & cast(condition, "bool"))
    return None


def _enumerate(items: Any) -> tuple[Scalar, Callable[[Scalar], Any]]:
    if hasattr(items, "at_run_time"):
        return len(items), items.at_run_time
    if isinstance(items, Value | int) or hasattr(items, "__index__"):
        return items, lambda index: index
    raise kernel_error("a run-time loop runs over a count or over directions")


def _differs_between_points(count: Scalar) -> bool:
    return isinstance(count, Value) and bool(count.depends & (LANE | TASK))


def _variable(start: Node) -> Value:
    return emit("carry", start.dtype, depends=LANE | LOOP, key=None)


def _loop(
    count: Scalar | None, step: Callable[[Any, Any], Any], state: Any, turns: float = 0
) -> Any:
    """Trace `step`, and again with a wider state if it needs one, as when 0 becomes a matrix."""
    while True:
        packing = packing_of(state)
        starts = [cast(part, dtype_of(part)) for part in packing.split(state)]
        with current_graph().nested_block() as body:
            index = (
                None
                if count is None
                else emit("index", "i32", depends=LOOP | getattr(count, "depends", 0), key=None)
            )
            variables = [_variable(start) for start in starts]
            new = step(index, packing.assemble(variables))
            joined = join(packing, packing_of(new))
            originals, updates = joined.split(state), joined.split(new)
            dtypes = list(map(common_type, originals, updates))
            if joined == packing and dtypes == [start.dtype for start in starts]:
                carries = list(map(Carry, variables, starts, map(cast, updates, dtypes)))
                break
        state = joined.assemble(list(map(cast, originals, dtypes)))
    return packing.assemble(_close_loop(Loop(body, index, carries, turns), count))


def _close_loop(parts: Loop, count: Scalar | None) -> list[Scalar]:
    carries = parts.carries
    args = () if count is None else (cast(count, "i32"),)
    loop = emit("loop", None, args, parts, key=None)
    for carry in carries:
        carry.variable.attr = (loop, carry)
    return [emit("result", carry.variable.dtype, (loop,), carry, depends=LANE) for carry in carries]
