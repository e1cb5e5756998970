"""What must hold for a kernel to give its formula's value, and how that is made sure of.

Indices must be in range, divisors not zero, and integers small enough for their type. A formula
is first traced as if all that held. What the ranges of its integers do not prove then is proved
for each launch, from its integer arguments. Only if that fails is it traced again, with guards.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from fieldwright.ir.faults import Faults
from fieldwright.ir.graph import FLOATS, DType, current_graph, is_tracing, kernel_error, wrapping
from fieldwright.ir.ranges import TYPE_RANGES, Fact, Range, Ranges
from fieldwright.ir.values import Scalar, Value, cast, dtype_of, select


class Mode(enum.Enum):
    """What the generated code does where nothing is proved."""

    #: It does nothing, and the trace lists the conditions under which it is right.
    PLAIN = enum.auto()
    #: It does as Python would: integers widen to 64 bits, and negative indices count from the end.
    WIDE = enum.auto()
    #: It does as WIDE, and reports what is an error in Python too, or is beyond 64 bits.
    GUARDED = enum.auto()
    #: It reports all that plain code would get wrong.
    AUDITED = enum.auto()


class Checks:
    """The conditions under which one graph is right, and what is known of its integers."""

    def __init__(self, mode: Mode) -> None:
        self.mode = mode
        self.is_wide = mode in (Mode.WIDE, Mode.GUARDED)
        self.faults = Faults() if mode in (Mode.GUARDED, Mode.AUDITED) else None
        #: Tests on the ranges of some integers, which a plain trace has left open.
        self.conditions: list[tuple[Callable[..., bool], tuple[Scalar, ...]]] = []
        self._facts: dict[int, Fact] = {}
        self._ranges = Ranges(self._facts, {})

    def declare(self, x: Scalar, rule: Callable[..., Range], *inputs: Scalar) -> None:
        """Note that the range of `x` is `rule` of those of the inputs."""
        if isinstance(x, Value) and x.op != "const" and not any(x is y for y in inputs):
            self._facts.setdefault(x.id, (rule, inputs))
            self._ranges.forget(x)

    def is_proved(self, test: Callable[..., bool], *integers: Scalar) -> bool:
        """Whether the ranges of the integers pass the test in every launch."""
        return test(*map(self._ranges.of, integers))

    def needs_guard(self, test: Callable[..., bool], *integers: Scalar) -> bool:
        """Whether the code must allow for integers whose ranges fail the test."""
        if self.is_proved(test, *integers):
            return False
        if self.mode is Mode.PLAIN:
            self.conditions.append((test, integers))
        return self.mode is not Mode.PLAIN

    def hold(self, known: Mapping[int, Range]) -> bool:
        """Whether plain code is right if the nodes with these ids lie in these ranges."""
        ranges = Ranges(self._facts, known)
        return all(test(*map(ranges.of, integers)) for test, integers in self.conditions)

    def mark(self, value: Scalar, is_faulty: Scalar, message: str) -> Scalar:
        """The integer `value`, which it is an error to use where `is_faulty` holds."""
        return self.faults.mark(value, is_faulty, message) if self.faults else value


def current_checks() -> Checks | None:
    """The checks of the graph being traced, if there is one and it is checked."""
    return current_graph().checks if is_tracing() else None


def counting_type() -> DType:
    """The type of an integer variable, whose later values are not known when it is made."""
    graph = current_graph()
    return "i64" if graph.integers and graph.checks.is_wide else "i32"


def declare_range(x: Scalar, low: int, limit: Scalar) -> Scalar:
    """Give back `x`, of which the core knows that low <= x < limit."""
    if checks := current_checks():
        checks.declare(x, lambda limit: Range(low, max(low, limit.high - 1)), limit)
    return x


def within(x: Scalar, allowed: Range, message: str) -> Scalar:
    """Give back the integer `x`, which it is an error to use outside the allowed range."""
    checks = current_checks()
    if checks and checks.needs_guard(lambda found: found.lies_in(allowed), x):
        return checks.mark(x, (x < allowed.low) | (x > allowed.high), message)
    return x


def narrowed(x: Scalar, what: str) -> Value:
    """An integer in 32 bits. `what` names it in errors."""
    if dtype_of(x) in FLOATS:
        raise kernel_error(f"{what} must be an integer; convert it with fw.integer")
    if dtype_of(x) == "u32":  # The core's own words, of which only the bits matter.
        return cast(x, "i32")
    message = f"{what} is beyond the range of 32-bit integers"
    if not isinstance(x, Value) and not TYPE_RANGES["i32"].holds(x):
        raise kernel_error(message)
    return cast(within(x, TYPE_RANGES["i32"], message), "i32")


def sound_lanes(values: Iterable[Scalar]) -> Scalar:
    """The lanes on which a store or sum of these values takes effect. Their faults are errors."""
    faults = current_graph().faults
    return faults.report(faults.code(values)) if faults else current_graph().active


@wrapping
def clamp_index(index: Value, length: Scalar) -> Value:
    """An index forced into range, since idle lanes and unselected branches read memory too."""
    return cast(select(index < 0, 0, select(index < length, index, length - 1)), "i32")


@wrapping
def checked_index(index: Any, length: int, name: str, from_end: bool = True) -> Scalar:
    """An index into `name` that is an error if it is out of range. It still has to be clamped.

    A negative one counts from the end as in Python, unless `from_end` is false.
    """
    if not isinstance(index, (Value, int, np.integer)):
        raise kernel_error(f"an index must be an integer, not {type(index).__name__}")
    if not isinstance(index, Value):
        if not (-length if from_end else 0) <= index < length:
            raise kernel_error(f"index {index} of {name} is outside the range 0 to {length - 1}")
        return int(index) % length
    if index.dtype in FLOATS:
        raise kernel_error("an index must be an integer; convert it with fw.integer")
    checks = current_checks()
    if checks and checks.is_wide and from_end and checks.needs_guard(lambda r: r.low >= 0, index):
        index = select(index < 0, index + length, index)
    message = f"an index of {name} is outside the range 0 to {length - 1}"
    return within(index, Range(0, length - 1), message)


def safe_index(index: Any, length: int, name: str, from_end: bool = True) -> Scalar:
    """An index that is checked, and with which memory can be read whatever its value."""
    index = checked_index(index, length, name, from_end)
    return clamp_index(index, length) if isinstance(index, Value) else index
