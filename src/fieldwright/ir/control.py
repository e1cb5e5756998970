"""Selection and run-time loops. Outside a kernel they run on ordinary numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fieldwright.ir.checks import checked_index, counting_type, declare_range, narrowed, sound_lanes
from fieldwright.ir.dependencies import has_effect
from fieldwright.ir.environment import Environment
from fieldwright.ir.graph import (
    LANE,
    LOOP,
    TASK,
    Carry,
    Loop,
    all_nodes,
    current_graph,
    is_tracing,
    kernel_error,
    wrapping,
)
from fieldwright.ir.packing import join, packing_of
from fieldwright.ir.values import Scalar, Value, cast, common_type, dtype_of, emit, select, wider

State = TypeVar("State")


def where(condition: Scalar, a: Any, b: Any) -> Any:
    """Select between two values, as `a if condition else b` does in Python.

    Both are computed, but nothing of the other one leaks: no NaN, no fault and no derivative.

    Args:
        condition: A comparison, or several that are joined by `&`, `|` and `~`.
        a: The value where the condition holds: a number, vector, matrix or tuple of them.
        b: The value elsewhere. It has the same shape, but 0 also stands for a vector or matrix.

    Returns:
        The selected value.

    Example:
        `fw.where(r > 0, fw.sin(r) / r, 1.0)`
    """
    packing = join(packing_of(a), packing_of(b))
    pairs = zip(packing.split(a), packing.split(b), strict=True)
    return packing.assemble([select(condition, x, y) for x, y in pairs])


def pick(index: Scalar, options: Sequence[Any]) -> Any:
    """Select one of a few values by an index that may be known only at run time.

    All options are computed. For many of them, use a `Buffer` or a `Local`.

    Args:
        index: An integer. A negative one counts from the end.
        options: Numbers, vectors, matrices or tuples of them, all of one shape.

    Returns:
        `options[index]`.

    Raises:
        KernelError: If the index is out of range and the result is used.
    """
    if not isinstance(index, Value) or current_graph().integers:
        index = checked_index(index, len(options), "fw.pick's options")
    if not isinstance(index, Value):
        return options[index]
    chosen = options[0]
    for k in range(1, len(options)):
        chosen = where(index >= k, options[k], chosen)
    return chosen


def fold(
    items: Any, step: Callable[[Any, State], State], state: State, *, turns: float = 0
) -> State:
    """Run `state = step(item, state)` for each item, in a loop that is not unrolled.

    Args:
        items: A count, which gives 0, 1, ..., or directions such as `mu.others`.
        step: Gives the next state. It is traced once, so it must not change Python's variables.
        state: The first state: a number, vector, matrix or tuple of them.
        turns: The mean of a count that the kernel computes, by which profiles count flops.

    Returns:
        The state after the last item.

    Example:
        `fw.fold(n, lambda k, factorial: factorial * (k + 1), 1.0)`
    """
    count, item = _enumerate(items)
    if not is_tracing():
        for index in range(count):
            state = step(item(index), state)
        return state
    step, graph = _as_body(step), current_graph()
    if _differs_between_points(count) and (count.varying or not graph.tasks_branch):

        def turn(counted: tuple[Scalar, State]) -> tuple[Scalar, State]:
            index = declare_range(counted[0], 0, count)
            return _following(index), step(item(index), counted[1])

        return _while(lambda counted: counted[0] < count, turn, (0, state), turns)[1]
    outer = graph.in_while_loop
    graph.in_while_loop = outer or _differs_between_points(count)  # The same limits hold.
    result = _loop(count, lambda index, state: step(item(index), state), state, turns)
    graph.in_while_loop = outer
    return result  # type: ignore[no-any-return]


def for_each(items: Any, body: Callable[[Any], Any], *, turns: float = 0) -> None:
    """Call `body(item)` for each item, in a loop that is not unrolled.

    Args:
        items: A count, which gives 0, 1, ..., or directions such as `mu.others`.
        body: A function that stores or sums. It must not change Python's variables.
        turns: The mean of a count that the kernel computes, by which profiles count flops.

    Example:
        `fw.for_each(x.directions, lambda mu: sums.add(phi[x] * phi[x + mu], mu))`
    """
    if is_tracing():
        body = _as_body(body)

    def step(item: Any, no_state: tuple[()]) -> tuple[()]:
        body(item)
        return no_state

    fold(items, step, (), turns=turns)


def sum_over(items: Any, term: Callable[[Any], Any], *, turns: float = 0) -> Any:
    """Add up `term(item)` for each item, in a loop that is not unrolled.

    Args:
        items: A count, which gives 0, 1, ..., or directions such as `mu.others`.
        term: Gives a number, vector or matrix. It must not change Python's variables.
        turns: The mean of a count that the kernel computes, by which profiles count flops.

    Returns:
        The sum.

    Example:
        `fw.sum_over(x.directions, lambda mu: phi[x + mu] + phi[x - mu])`
    """
    count, item = _enumerate(items)
    if is_tracing():
        term = _as_body(term)
    if not is_tracing() or _differs_between_points(count):
        return fold(items, lambda item, total: total + term(item), 0, turns=turns)
    graph, faults = current_graph(), _LoopFaults([count])
    # The zero is made after the term, when its shape is known, so the term is traced only once.
    with graph.nested_block() as body:
        index = declare_range(emit("index", "i32", depends=LOOP, key=None), 0, count)
        value = term(item(index))
        packing = packing_of(value)
        carries = []
        for part in packing.split(value):
            zero = cast(0, wider(common_type(part, 0), counting_type()))
            variable = _variable(zero)
            carries.append(Carry(variable, zero, variable + part))
        loop = Loop(body, index, carries, turns)
        faults.add_carry(loop)
    return packing.assemble(faults.close(loop, count))


def while_loop(
    condition: Callable[[State], Scalar], step: Callable[[State], State], state: State
) -> State:
    """Run `while condition(state): state = step(state)`, for each site or event on its own.

    Args:
        condition: Says whether a state needs another step.
        step: Gives the next state. It may store, but not add to a sum or change Python's variables.
        state: The first state: a number, vector, matrix or tuple of them.

    Returns:
        The first state for which the condition is false.

    Example:
        `fw.while_loop(lambda y: abs(y * y - a) > 1e-12 * a, lambda y: (y + a / y) / 2, a)`
    """
    if not is_tracing():
        while condition(state):
            state = step(state)
        return state
    return _while(condition, step, state)


def _while(
    condition: Callable[[State], Scalar],
    step: Callable[[State], State],
    state: State,
    turns: float = 0,
) -> State:
    graph, condition, step = current_graph(), _as_body(condition), _as_body(step)

    def masked_step(_: None, masked: tuple[Scalar, State]) -> tuple[Scalar, State]:
        running, old = masked
        outer = graph.active, graph.in_while_loop
        graph.active, graph.in_while_loop = running, True
        new = step(old)
        result = running & cast(condition(new), "bool"), where(running, new, old)
        graph.active, graph.in_while_loop = outer
        return result

    start = graph.active & cast(condition(state), "bool"), state
    return _loop(None, masked_step, start, turns)[1]  # type: ignore[no-any-return]


def when(condition: Scalar, body: Callable[[], None]) -> None:
    """Run `if condition: body()`, for a body that stores or sums.

    A vector of sites skips a body that only stores if none of them needs it. A profile counts the
    body's operations at every site, and marks the kernel's rates as upper bounds.

    Args:
        condition: A comparison, or several that are joined by `&`, `|` and `~`.
        body: A function without arguments. It must not change Python's variables.

    Example:
        `fw.when(slot < 10, lambda: bins.add(weight, slot))`
    """
    if not is_tracing():
        if condition:
            body()
        return
    graph, body = current_graph(), _as_body(body)
    outer, condition = graph.active, cast(condition, "bool")
    start = cast(sound_lanes([condition]) & condition, "bool")
    with graph.nested_block() as block:
        graph.active = running = _variable(start)
        body()
        graph.active = outer
        loop = Loop(block, None, [Carry(running, start, cast(False, "bool"))], is_conditional=True)
    if any(node.op == "sum" for node in all_nodes(block)):
        # The threads of a GPU add their terms together, so all must take the one turn.
        loop.index = emit("index", "i32", depends=LOOP, key=None)
    _close_loop(loop, None if loop.index is None else 1)


def _as_body(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make sure that a function changes nothing in Python, since it is traced only once."""

    def body(*arguments: Any) -> Any:
        before = Environment([function])
        result = function(*arguments)
        if name := before.overwritten():
            raise kernel_error(
                f"the body of a run-time loop or of fw.when changes `{name}` in Python, which "
                "happens once and not at each site; use the loop's state, fw.where or an fw.Local"
            )
        return result

    return body


@wrapping
def _following(index: Scalar) -> Scalar:
    return index + 1


def _enumerate(items: Any) -> tuple[Scalar, Callable[[Scalar], Any]]:
    """The length of a loop over `items`, and a function from its counter to the item."""
    if hasattr(items, "at_run_time"):
        return len(items), items.at_run_time
    if hasattr(items, "__index__"):
        count = getattr(items, "index", items)  # A direction counts as its index.
        if is_tracing() and (isinstance(count, Value) or abs(count) >= 2**31):
            count = narrowed(count, "the length of a loop")
        return count, lambda index: index
    raise kernel_error("a run-time loop runs over a count or over directions")


def _differs_between_points(count: Scalar) -> bool:
    return isinstance(count, Value) and bool(count.depends & (LANE | TASK))


def _variable(start: Value) -> Value:
    return emit("carry", start.dtype, depends=LANE | LOOP, key=None)


def _loop(count: Scalar | None, step: Callable[..., Any], state: Any, turns: float = 0) -> Any:
    """Trace `step`, and again with a wider state if it needs one, as when 0 becomes a matrix."""
    while True:
        packing = packing_of(state)
        starts = [cast(part, dtype_of(part)) for part in packing.split(state)]
        faults = _LoopFaults([count, *starts])
        with current_graph().nested_block() as body:
            index = None
            if count is not None:
                index = emit("index", "i32", depends=LOOP | getattr(count, "depends", 0), key=None)
                declare_range(index, 0, count)
            variables = [_variable(start) for start in starts]
            new = step(index, packing.assemble(variables))
            joined = join(packing, packing_of(new))
            originals, updates = joined.split(state), joined.split(new)
            dtypes = list(map(common_type, originals, updates))
            if joined == packing and dtypes == [start.dtype for start in starts]:
                carries = list(map(Carry, variables, starts, map(cast, updates, dtypes)))
                loop = Loop(body, index, carries, turns)
                faults.add_carry(loop)
                break
        state = joined.assemble(list(map(cast, originals, dtypes)))
    return packing.assemble(faults.close(loop, count))


class _LoopFaults:
    """A fault in a loop's count or in any of its variables makes all its results faulty."""

    def __init__(self, inputs: Sequence[Scalar]) -> None:
        self._faults = current_graph().faults
        self._at_start = self._faults.code(inputs) if self._faults else 0
        self._carry: Carry | None = None

    def add_carry(self, loop: Loop) -> None:
        """Add a variable that keeps the code of the first fault. Call this at the body's end."""
        code = self._faults.code(carry.update for carry in loop.carries) if self._faults else 0
        if isinstance(code, Value) or isinstance(self._at_start, Value):
            start = cast(self._at_start, "i32")
            variable = _variable(start)
            first: Scalar = self._faults.either(variable, code)
            self._carry = Carry(variable, start, first)
            loop.carries.append(self._carry)
            if loop.index is None:  # With nonsense in its state it might never end.
                running = loop.carries[0]
                running.update = running.update & (first == 0)

    def close(self, loop: Loop, count: Scalar | None) -> list[Scalar]:
        """Record the loop, and give its results."""
        if self._carry is None:
            return _close_loop(loop, count)
        if count is not None:
            count = select(self._faults.code([count]) == 0, count, 0)
        *results, code = _close_loop(loop, count)
        self._faults.attach(results, code)
        if any(map(has_effect, loop.body.nodes)):
            self._faults.report(code)
        return results


def _close_loop(loop: Loop, count: Scalar | None) -> list[Scalar]:
    """Record a loop whose body has been traced, and give the last values of its variables."""
    node = emit("loop", None, () if count is None else (cast(count, "i32"),), loop, key=None)
    for carry in loop.carries:
        carry.loop, carry.variable.attr = node, carry
    return [emit("result", c.variable.dtype, (node,), c, depends=LANE) for c in loop.carries]
