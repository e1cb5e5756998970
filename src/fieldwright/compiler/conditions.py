"""For which integer arguments plain code, which has no checks, gives its formula's value."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from fieldwright.compiler.trace import Trace
from fieldwright.ir.graph import FLOATS
from fieldwright.ir.ranges import TYPE_RANGES, Range

#: The position of an integer among the numbers of a call, and its least and greatest value.
Limit = tuple[int, int, int]
#: Limits within this distance of a call's integer are found exactly, and others to a factor of 2.
_NEAR = 2**12


def conditions_hold(trace: Trace, limits: Sequence[Limit]) -> bool:
    """Whether the conditions that the trace has left open hold for all integers within limits."""
    known = {trace.numbers[k].id: Range(low, high) for k, low, high in limits}
    return trace.graph.checks is None or bool(trace.graph.checks.hold(known))


def exactly(trace: Trace, numbers: Sequence[Any]) -> list[Limit]:
    """The limits that allow just the integers of one call."""
    return [(k, n, n) for k, n in enumerate(numbers) if trace.numbers[k].dtype not in FLOATS]


def proved_limits(trace: Trace, numbers: Sequence[Any]) -> list[Limit] | None:
    """Wide limits around the integers of a call, within which the conditions hold, if they do.

    A stored kernel has these in place of its conditions, and a call tests them in no time.
    """
    if conditions_hold(trace, []):
        return []
    point = exactly(trace, numbers)
    if not conditions_hold(trace, point):
        return None

    def room(k: int, sign: int) -> int:
        """How far one integer can move in one direction while the others stay."""
        n, whole = numbers[k], TYPE_RANGES[trace.numbers[k].dtype]
        others = [limit for limit in point if limit[0] != k]
        return _furthest(
            lambda d: conditions_hold(trace, [*others, (k, *sorted([n, n + sign * d]))]),  # type: ignore[list-item]
            whole.high - n if sign > 0 else n - whole.low,
        )

    rooms = [(k, n, room(k, -1), room(k, 1)) for k, n, _ in point]

    def within(most: int) -> list[Limit]:
        return [(k, n - min(most, down), n + min(most, up)) for k, n, down, up in rooms]

    return within(_furthest(lambda most: conditions_hold(trace, within(most)), 2**64))


def _furthest(holds: Callable[[int], bool], most: int) -> int:
    """A large distance up to `most` for which a test holds. It must hold for 0."""
    if holds(most):
        return most
    distances: list[int] = [
        *range(min(most, _NEAR)),
        *(2**k for k in range(12, most.bit_length() - 1)),
    ]
    # Bisection ends just after a distance that it has tested, so the result is always proved.
    return distances[bisect_left(distances, True, lo=1, key=lambda d: not holds(d)) - 1]
