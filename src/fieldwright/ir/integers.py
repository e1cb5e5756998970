"""A formula's integer arithmetic, which gives Python's value or an error and never wraps around.

An operation that is proved to fit its type is recorded as it is. Any other is done in 64 bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fieldwright.ir.checks import Checks, Mode, clamp_index, within
from fieldwright.ir.graph import DType, Op, current_graph, wrapping
from fieldwright.ir.operations import OPERATIONS
from fieldwright.ir.ranges import RULES, TYPE_RANGES, Range, quotient_range, remainder_range
from fieldwright.ir.values import Scalar, Value, cast, select

_OVERFLOW = "an integer is beyond the range of {} bits; compute with floats, as in 1.0 * n"
_ZERO = "an integer is divided by zero"


def _plain(op: Op, a: Scalar, b: Scalar) -> Scalar:
    """The machine's own operation, which is what an operator gives in a `wrapping` function."""
    return OPERATIONS[op].evaluate(a, b)  # type: ignore[misc]


def _wide(x: Scalar) -> Value:
    return cast(x, "i64")


class ExactIntegers:
    """The operators hand integers to this while a formula, and not the core, is running."""

    def __init__(self, checks: Checks) -> None:
        self._checks = checks

    @wrapping
    def arithmetic(self, op: Op, a: Scalar, b: Scalar, dtype: DType) -> Scalar:
        """The exact result of "add", "sub" or "mul"."""
        if not self._checks.needs_guard(_fits(op, dtype), a, b):
            return _plain(op, a, b)
        wide_a, wide_b = _wide(a), _wide(b)
        result = _plain(op, wide_a, wide_b)
        if self._checks.needs_guard(_fits(op, "i64"), a, b):
            # Both tests refuse a few numbers that would just have fitted.
            if op == "mul":
                overflows = abs(cast(a, "f64") * cast(b, "f64")) >= 2.0**63 - 2.0**12
            else:
                half = _plain(op, wide_a >> 1, wide_b >> 1)
                overflows = (half >= 2**62 - 1) | (half <= 1 - 2**62)
            result = self._checks.mark(result, overflows, _OVERFLOW.format(64))
        return self._as_plain(result, dtype)

    @wrapping
    def shift(self, op: Op, a: Scalar, count: Scalar, dtype: DType) -> Scalar:
        """The exact result of "shl" or "shr"."""
        counts, fits = Range(0, int(dtype[1:]) - 1), _fits(op, dtype)

        def is_plain(of_a: Range, of_count: Range) -> bool:
            return of_count.lies_in(counts) and (op == "shr" or fits(of_a, of_count))

        if not self._checks.needs_guard(is_plain, a, count):
            return _plain(op, a, count)
        wide, count = _wide(a), _wide(count)
        allowed = Range(0, TYPE_RANGES["i64"].high) if self._checks.is_wide else counts
        bits = clamp_index(within(count, allowed, "an integer is shifted by a negative count"), 64)
        result = _plain(op, wide, bits)
        if op == "shl":
            overflows = (result >> bits != wide) | ((count > 62) & (wide != 0))
            result = self._checks.mark(result, overflows, _OVERFLOW.format(64))
        return self._as_plain(result, dtype)

    @wrapping
    def divisor(self, b: Scalar) -> Scalar:
        """Give back `b`, which must not be zero."""
        if self._checks.needs_guard(lambda of_b: not of_b.holds(0), b):
            return self._checks.mark(b, b == 0, _ZERO)
        return b

    @wrapping
    def floor_divmod(self, a: Scalar, b: Scalar, dtype: DType) -> tuple[Scalar, Scalar]:
        """The quotient and remainder as Python defines them."""

        def fits(of_a: Range, of_b: Range) -> bool:
            """Whether the quotient fits. The least number over -1 would stop the processor."""
            return of_a.low > TYPE_RANGES[dtype].low or not of_b.holds(-1)

        divisor = self.divisor(b)
        if self._checks.needs_guard(fits, a, b):
            traps = (_wide(a) == TYPE_RANGES["i64"].low) & (b == -1)
            harmless = select(traps, 1, _wide(divisor))
            divisor = self._checks.mark(harmless, traps, _OVERFLOW.format(64))
        quotient, remainder = divmod(a, divisor)
        if quotient is not a:
            self._checks.declare(quotient, quotient_range, a, b)
            self._checks.declare(remainder, remainder_range, b)
        return self._as_plain(quotient, dtype), self._as_plain(remainder, dtype)

    @wrapping
    def truncated(self, x: Value) -> Scalar:
        """A float rounded towards zero. Nothing is known of the ranges of floats."""
        if not self._checks.needs_guard(lambda: False):
            return cast(x, "i32")
        fits = abs(x) < 2.0**63
        message = "fw.integer is given NaN, infinity or a number beyond the range of 64 bits"
        return self._as_plain(self._checks.mark(_wide(select(fits, x, 0)), ~fits, message), "i32")

    def _as_plain(self, result: Scalar, dtype: DType) -> Scalar:
        """An audit reports a result that needed more bits than plain code gives it."""
        if self._checks.mode is not Mode.AUDITED or not isinstance(result, Value):
            return result
        return cast(within(result, TYPE_RANGES[dtype], _OVERFLOW.format(dtype[1:])), dtype)


def _fits(op: Op, dtype: DType) -> Callable[[Range, Range], bool]:
    """A test of whether the result fits. The least number does not, since its sign may move."""
    allowed = Range(-TYPE_RANGES[dtype].high, TYPE_RANGES[dtype].high)
    return lambda a, b: RULES[op](a, b).lies_in(allowed)


@contextmanager
def in_formula() -> Iterator[None]:
    """Treat the arithmetic in the `with` statement as a formula's: exact, if it is checked."""
    graph = current_graph()
    graph.integers = graph.checks and ExactIntegers(graph.checks)
    try:
        yield
    finally:
        graph.integers = None
