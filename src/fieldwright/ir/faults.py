"""Following a fault, such as an index out of range, from where it arises to where it matters.

All branches of a formula are computed, in idle lanes too, so a fault is no error by itself. It
travels with the value as a code, which is 0 where the value is sound, and a selection passes on
only the code of the branch that it takes. A store or a sum of a faulty value writes the code to a
word of memory in its place, and the launch then raises the error that the code stands for.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from fieldwright.ir.graph import Access, Location, Memory, Node, current_graph, formula_location
from fieldwright.ir.values import Scalar, Value, cast, dtype_of, emit, select

#: The codes that travel with one value, by their ids.
_Codes = dict[int, Value]


class Faults:
    """The faults of one kernel, while it is traced."""

    def __init__(self) -> None:
        self.memory = Memory("fault", "buffer", "i32", 1, length=1)
        #: What each code means, and the line that it comes from.
        self.meanings: dict[int, tuple[str, Location]] = {}
        self._codes: dict[int, _Codes] = {}
        self._is_following = True

    def mark(self, value: Scalar, is_faulty: Scalar, message: str) -> Value:
        """A copy of an integer that is faulty wherever `is_faulty` holds."""
        location = formula_location()
        # A hash, so that the generated source is the same in every process.
        number = zlib.crc32(repr((message, location)).encode()) >> 2 | 1
        self.meanings[number] = message, location
        with self._bookkeeping():
            code = cast(select(is_faulty, number, 0), "i32")
        value = cast(value, dtype_of(value))
        copy = emit("cast", value.dtype, (value,), key=code.id)
        self._codes[copy.id] = self._of([value, is_faulty]) | {code.id: code}
        return copy

    def attach(self, values: Iterable[Value], code: Value) -> None:
        """Let a code travel with each of these values."""
        for value in values:
            self._codes[value.id] = self._of([value]) | {code.id: code}

    def may_have(self, values: Iterable[Scalar]) -> bool:
        """Whether any of the values can be faulty."""
        return bool(self._of(values))

    def code(self, values: Iterable[Scalar]) -> Scalar:
        """The code of the first fault of any of the values, or a plain 0 if none can have one."""
        return self._first(list(self._of(values).values()))

    def either(self, code: Scalar, later: Scalar) -> Scalar:
        """The earlier of two codes, unless it is 0."""
        return self._first([x for x in (code, later) if isinstance(x, Value)])

    def report(self, code: Scalar) -> Scalar:
        """Make a fault an error in the active lanes, and give those of them that have none."""
        active = current_graph().active
        if not isinstance(code, Value):
            return active
        where = cast(0, "i64"), cast(1, "i64"), cast(active & (code != 0), "bool")
        emit("store", None, (*where, code), Access(self.memory), key=None)
        self.memory.written = True
        return active & (code == 0)

    def follow(self, node: Node) -> None:
        """Give a new node the faults of the arguments on which its value depends."""
        if not self._is_following or not (codes := self._of(node.args)):
            return
        if node.op == "select":
            codes = self._of_selection(*node.args)
        elif node.op in ("and", "or") and node.dtype == "bool":
            a, b = node.args
            codes = self._unless_decided(a, b, node.op) | self._unless_decided(b, a, node.op)
        self._codes[node.id] = codes

    def _of_selection(self, condition: Node, a: Node, b: Node) -> _Codes:
        of_a, of_b = self._of([a]), self._of([b])
        certain = self._of([condition]) | {k: code for k, code in of_a.items() if k in of_b}
        own_a, own_b = (
            self._first([code for k, code in codes.items() if k not in certain])
            for codes in (of_a, of_b)
        )
        with self._bookkeeping():
            return certain | _listed(select(condition, own_a, own_b))

    def _unless_decided(self, operand: Node, other: Node, op: str) -> _Codes:
        """The faults of an operand of `&` or `|`, except where a sound `other` decides alone."""
        code, of_other = self.code([operand]), self.code([other])
        with self._bookkeeping():
            if_needed = select(other, code, 0) if op == "and" else select(other, 0, code)
            return _listed(select(of_other != 0, code, if_needed))

    def _of(self, values: Iterable[Scalar]) -> _Codes:
        codes: _Codes = {}
        for value in values:
            if isinstance(value, Node):
                codes |= self._codes.get(value.id, {})
        return codes

    def _first(self, codes: Sequence[Value]) -> Scalar:
        with self._bookkeeping():
            return reduce(lambda a, b: select(a != 0, a, b), codes) if codes else 0

    @contextmanager
    def _bookkeeping(self) -> Iterator[None]:
        """Stop following faults while codes are computed, since those have none of their own."""
        before, self._is_following = self._is_following, False
        yield
        self._is_following = before


def _listed(code: Scalar) -> _Codes:
    return {code.id: code} if isinstance(code, Value) else {}
