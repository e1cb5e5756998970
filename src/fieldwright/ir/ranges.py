"""The least and greatest value that an integer of a graph can take.

This is interval arithmetic, as in W. H. Harrison, IEEE Trans. Softw. Eng. 3 (1977) 243.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fieldwright.ir.graph import Node, Op


class Range(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    def lies_in(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high

    def holds(self, number: int) -> bool:
        return self.low <= number <= self.high

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


TYPE_RANGES = {
    "bool": Range(0, 1),
    "i32": Range(-(2**31), 2**31 - 1),
    "u32": Range(0, 2**32 - 1),
    "i64": Range(-(2**63), 2**63 - 1),
}
#: What the core knows of a node: a rule that gives its range from those of some other integers.
Fact = tuple[Callable[..., Range], Sequence[Any]]


def _at_corners(operation: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    """The rule for an operation that is monotonic in each of its two arguments."""

    def rule(a: Range, b: Range) -> Range:
        corners = [operation(x, y) for x in a for y in b]
        return Range(min(corners), max(corners))

    return rule


def _bitwise(a: Range, b: Range) -> Range:
    limit = 1 << max(a.magnitude, b.magnitude).bit_length()
    return Range(0 if min(a.low, b.low) >= 0 else -limit, limit - 1)


def _and(a: Range, b: Range) -> Range:
    masks = [x.high for x in (a, b) if x.low >= 0]
    return Range(0, min(masks)) if masks else _bitwise(a, b)


def _shift_count(count: int) -> int:
    return min(max(count, 0), 64)


#: The range of an operation's exact result, which its type may be too small for.
RULES: dict[Op, Callable[..., Range]] = {
    "add": lambda a, b: Range(a.low + b.low, a.high + b.high),
    "sub": lambda a, b: Range(a.low - b.high, a.high - b.low),
    "mul": _at_corners(operator.mul),
    "neg": lambda a: Range(-a.high, -a.low),
    "shl": _at_corners(lambda a, count: a << _shift_count(count)),
    "shr": _at_corners(lambda a, count: a >> _shift_count(count)),
    "and": _and,
    "or": _bitwise,
    "xor": _bitwise,
    "cast": lambda a: a,
}


def quotient_range(a: Range, b: Range) -> Range:
    """The range of a // b, wherever b is not zero."""
    if b.holds(0):
        return Range(-a.magnitude, a.magnitude)
    return _at_corners(operator.floordiv)(a, b)


def remainder_range(b: Range) -> Range:
    """The range of a % b, which has the sign of b."""
    return Range(min(b.low + 1, 0), max(b.high - 1, 0))


class Ranges:
    """Works out ranges on demand. `facts` and `known` values are listed by the ids of nodes."""

    def __init__(self, facts: Mapping[int, Fact], known: Mapping[int, Range]) -> None:
        self._facts, self._found = facts, dict(known)

    def of(self, x: Any) -> Range:
        """The range of a traced integer or truth value, or of a plain one."""
        if not isinstance(x, Node):
            return Range(int(x), int(x))
        pending = [x]  # No recursion, since a chain of operations may be very long.
        while pending:
            node = pending.pop()
            if node.id in self._found:
                continue
            rule, inputs = self._facts.get(node.id) or _rule_of(node)
            if missing := [n for n in inputs if isinstance(n, Node) and n.id not in self._found]:
                pending += [node, *missing]
                continue
            exact, whole = rule(*map(self.of, inputs)), TYPE_RANGES[node.dtype]
            self._found[node.id] = exact if exact.lies_in(whole) else whole
        return self._found[x.id]

    def forget(self, node: Node) -> None:
        """Drop the range of a node, because a new fact is known about it."""
        self._found.pop(node.id, None)


def _rule_of(node: Node) -> Fact:
    if node.op == "const":
        return RULES["cast"], [node.attr]
    if node.op == "select" and node.dtype != "bool":
        return _selection(*node.args)
    if node.op in RULES and all(arg.dtype in TYPE_RANGES for arg in node.args):
        return RULES[node.op], node.args
    return lambda: TYPE_RANGES[node.dtype], []


def _selection(condition: Node, chosen: Node, other: Node) -> Fact:
    """The rule for `select`. A comparison narrows its branches, so that clamps are understood."""
    if condition.op not in ("lt", "le") or condition.args[0].dtype not in TYPE_RANGES:
        return _union, [chosen, other]
    left, right = condition.args
    gap = int(condition.op == "lt")

    def rule(a: Range, b: Range, of_left: Range, of_right: Range) -> Range:
        if chosen is left:
            a = Range(a.low, min(a.high, of_right.high - gap))
        elif chosen is right:
            a = Range(max(a.low, of_left.low + gap), a.high)
        if other is left:
            b = Range(max(b.low, of_right.low + 1 - gap), b.high)
        elif other is right:
            b = Range(b.low, min(b.high, of_left.high - 1 + gap))
        return _union(*(branch for branch in (a, b) if branch.low <= branch.high))

    return rule, [chosen, other, left, right]


def _union(*ranges: Range) -> Range:
    return Range(min(x.low for x in ranges), max(x.high for x in ranges))
