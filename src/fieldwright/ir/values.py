"""Traced scalars, and the simplifications made as each operation is recorded.

Exact constants stay Python numbers, so `0 * x` is 0 and costs nothing. Signs move outwards until
an addition absorbs them, which makes conjugates and gamma matrices free. An operation that has
been recorded before is not recorded again, which is known as value numbering.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fieldwright.ir.graph import (
    FLOATS,
    LEAVES,
    NUMPY_TYPES,
    DType,
    Node,
    Op,
    current_graph,
    formula_location,
    kernel_error,
    refuse_as_key,
)

#: The type of a number in a formula, for annotations: a traced value, a Python or NumPy number, or
#: a NumPy array of numbers.
Scalar = Any

MAX_OPERATIONS = 2_000_000
_RANK = {dtype: rank for rank, dtype in enumerate(NUMPY_TYPES)}
_DISCRETE = frozenset({"bool", "i32", "i64"})
#: The types in which a checked formula's arithmetic is exact.
_CHECKED = ("i32", "i64")
_COMPLEX = (complex, np.complexfloating)
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def emit(
    op: Op,
    dtype: DType | None,
    args: tuple[Node, ...] = (),
    attr: Any = None,
    *,
    depends: int = 0,
    key: Any = (),
) -> Value:
    """Record an operation, or return its twin. `key` stands in for `attr`; None means no twins."""
    graph = current_graph()
    for arg in args:
        depends |= arg.depends
        if not arg.block.is_open:
            raise kernel_error(
                "a value is used outside the loop, function or kernel that computed it; "
                "return it from there"
            )
    if key is not None:
        key = (op, dtype, key or attr, *map(id, args))
        node: Value | None = graph.twins.get(key)
        if node is not None and node.block.is_open:
            return node
    node = _Discrete() if dtype in _DISCRETE or op == "parameter" else Value()
    node.op, node.dtype, node.args = op, dtype, args
    node.attr, node.depends, node.uses = attr, depends, 0
    node.id = graph.node_count = graph.node_count + 1
    if node.id > MAX_OPERATIONS:
        raise kernel_error(f"over {MAX_OPERATIONS:,} operations: use run-time loops or functions")
    if op in LEAVES:
        node.location = graph.location
        node.block = graph.block if op in ("index", "carry") else graph.root
    else:
        node.location, node.block = graph.origin or formula_location(skip=2), graph.block
        graph.block.nodes.append(node)
    if key is not None:
        graph.twins[key] = node
    if graph.faults:
        graph.faults.follow(node)
    return node


def parameter(name: str, dtype: DType, value: Any = None, owner: Any = None) -> Value:
    """A number handed over at launch, so that the code does not depend on it.

    There is one for each name and owner. Its `attr` is the name; its value, where tracing knows
    it, is kept in `Graph.parameters`.
    """
    node = emit("parameter", dtype, attr=name, key=(name, owner))
    current_graph().parameters[node] = value
    return node


def dtype_of(x: Scalar) -> DType:
    """The type of a node, or the type that an ordinary number takes by itself."""
    if isinstance(x, Node):
        return x.dtype  # type: ignore[no-any-return]
    if isinstance(x, (bool, np.bool_)):
        return "bool"
    if isinstance(x, (int, np.integer)):
        return "i32" if -(2**31) <= x < 2**31 else "i64"
    if isinstance(x, (float, np.floating)):
        return current_graph().real
    raise kernel_error(f"expected a real number, got {type(x).__name__}")


def wider(a: DType, b: DType) -> DType:
    """The later of two types in the order of promotion."""
    return a if _RANK[a] >= _RANK[b] else b


def common_type(a: Scalar, b: Scalar, if_bool: DType = "bool") -> DType:
    """The type in which two numbers are combined, with `if_bool` in the place of "bool".

    An ordinary number adopts the type of a traced one where that can hold it.
    """
    if not isinstance(a, Value):
        a, b = b, a
    dtype: DType = a.dtype if isinstance(a, Value) else dtype_of(a)
    if isinstance(b, Value):
        fits = b.dtype == dtype
    elif dtype == "u32":
        fits = isinstance(b, int) and 0 <= b < 2**32
    else:
        fits = dtype in FLOATS and isinstance(b, _NUMBERS)
    dtype = dtype if fits else wider(dtype, dtype_of(b))
    return if_bool if dtype == "bool" else dtype


def cast(x: Scalar, dtype: DType) -> Value:
    """`x` as a node of the given type. Floats become integers by truncation."""
    if isinstance(x, Value):
        if x.dtype == dtype:
            return x
        return x != 0 if dtype == "bool" else emit("cast", dtype, (x,))
    # A shortcut for the many constants that recur. Equal zeros may differ in their signs.
    twins, key = current_graph().twins, (dtype, type(x), x)
    if isinstance(x, _NUMBERS) and (x or dtype not in FLOATS) and key in twins:
        return twins[key]  # type: ignore[no-any-return]
    dtype_of(x)  # This refuses all but real numbers.
    try:
        number = NUMPY_TYPES[dtype](x if dtype in (*FLOATS, "bool") else int(x)).item()
    except OverflowError:
        raise kernel_error(f"the integer {x} does not fit {dtype[1:]} bits") from None
    node = twins[key] = emit("const", dtype, attr=number, key=repr(number))
    return node


def _without_sign(x: Scalar, dtype: DType) -> tuple[Any, bool]:
    """`x` as a node of the given type with no minus sign, and whether it had one."""
    if not isinstance(x, Value) or x.dtype != dtype:
        x = cast(x, dtype)
    if x.op == "neg":
        return x.args[0], True
    if x.op == "const" and dtype in FLOATS and x.attr < 0:
        return cast(-x.attr, dtype), True
    return x, False


def negate(x: Value) -> Scalar:
    """The negative of a traced value."""
    if x.dtype == "bool":
        x = cast(x, "i32")
    if x.dtype in _CHECKED and (exact := current_graph().integers):
        return exact.arithmetic("sub", 0, x, x.dtype)
    return x.args[0] if x.op == "neg" else emit("neg", x.dtype, (x,))


def add(a: Scalar, b: Scalar, subtract: bool = False) -> Scalar:
    """`a + b` or `a - b`, where at least one of them is traced."""
    dtype = common_type(a, b, "i32")
    if not isinstance(b, Value) and b == 0:
        return cast(a, dtype)
    if not isinstance(a, Value) and a == 0:
        return negate(cast(b, dtype)) if subtract else cast(b, dtype)
    if dtype in _CHECKED and (exact := current_graph().integers):
        return exact.arithmetic("sub" if subtract else "add", a, b, dtype)
    (a, minus_a), (b, minus_b) = _without_sign(a, dtype), _without_sign(b, dtype)
    if minus_a == (minus_b != subtract):
        total = emit("add", dtype, (a, b) if a.id <= b.id else (b, a))
        return negate(total) if minus_a else total
    return emit("sub", dtype, (b, a) if minus_a else (a, b))


def multiply(a: Scalar, b: Scalar) -> Scalar:
    """`a * b`, where at least one of them is traced."""
    if not isinstance(a, Value):
        a, b = b, a
    dtype = common_type(a, b, "i32")
    if not isinstance(b, Value):
        if b == 0:
            return 0.0 if dtype in FLOATS else 0
        if b in (1, -1):
            return cast(a, dtype) if b == 1 else negate(cast(a, dtype))
    if dtype in _CHECKED and (exact := current_graph().integers):
        return exact.arithmetic("mul", a, b, dtype)
    (a, minus_a), (b, minus_b) = _without_sign(a, dtype), _without_sign(b, dtype)
    product = emit("mul", dtype, (a, b) if a.id <= b.id else (b, a))
    return negate(product) if minus_a != minus_b else product


def float_type(dtype: DType) -> DType:
    """The type of a quotient, root or other real function of numbers of this type."""
    return dtype if dtype in FLOATS else current_graph().real


def divide(a: Scalar, b: Scalar) -> Scalar:
    """`a / b`, which is a float even for integers."""
    dtype = float_type(common_type(a, b))
    is_of_integers = wider(dtype_of(a), dtype_of(b)) in ("bool", *_CHECKED)
    if is_of_integers and (exact := current_graph().integers):
        b = exact.divisor(b)
    if not isinstance(a, Value) and a == 0:
        return 0.0
    if not isinstance(b, Value) and abs(math.frexp(b)[0]) == 0.5:
        return multiply(cast(a, dtype), 1 / b)  # Exact for a power of two.
    return emit("div", dtype, (cast(a, dtype), cast(b, dtype)))


def _integer_type(a: Scalar, b: Scalar, what: str) -> DType:
    dtype = common_type(a, b)
    if dtype in FLOATS:
        raise kernel_error(f"{what} needs integers; convert with fw.integer or use fw.floor")
    return dtype


def floor_divmod(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Python's divmod. A zero divisor counts as one, since an idle lane must not trap."""
    dtype = wider(_integer_type(a, b, "// or %"), "i32")
    if dtype in _CHECKED and (exact := current_graph().integers):
        return exact.floor_divmod(a, b, dtype)  # type: ignore[no-any-return]
    if isinstance(b, int) and b > 0 and b & (b - 1) == 0:
        a = cast(a, dtype)
        return a >> (b.bit_length() - 1), a & (b - 1)
    a, b = cast(a, dtype), cast(select(b == 0, 1, b), dtype)
    quotient = emit("div", dtype, (a, b))
    remainder = a - quotient * b
    rounded_up = (remainder != 0) & ((remainder ^ b) < 0)
    return select(rounded_up, quotient - 1, quotient), select(rounded_up, remainder + b, remainder)


def bitwise(op: Op, a: Scalar, b: Scalar) -> Scalar:
    """One of `&`, `|`, `^`, `<<` and `>>`."""
    dtype = _integer_type(a, b, "a bitwise operation")
    if op in ("shl", "shr"):
        if not isinstance(b, Value) and b == 0:
            return a
        dtype = wider(dtype, "i32")
        if dtype in _CHECKED and (exact := current_graph().integers):
            return exact.shift(op, a, b, dtype)
        return emit(op, dtype, (cast(a, dtype), cast(b, dtype)))
    if not isinstance(a, Value):
        a, b = b, a
    if not isinstance(b, Value):
        if not b:
            return b if op == "and" else cast(a, dtype)
        if dtype == "bool" and op != "xor":
            return a if op == "and" else True
    a, b = cast(a, dtype), cast(b, dtype)
    return emit(op, dtype, (a, b) if a.id <= b.id else (b, a))


def compare(op: Op, a: Scalar, b: Scalar) -> Value:
    """One of `<`, `<=`, `==` and `!=`."""
    dtype = common_type(a, b, "i32")
    return emit(op, "bool", (cast(a, dtype), cast(b, dtype)))


def select(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """`a` where the condition holds, else `b`. Nothing of the other one leaks, not even NaN."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, a, b)
    if not isinstance(condition, Value):
        return a if condition else b
    if a is b or (not isinstance(a, Value) and not isinstance(b, Value) and a == b):
        return a
    dtype = common_type(a, b)
    return emit("select", dtype, (cast(condition, "bool"), cast(a, dtype), cast(b, dtype)))


def math_function(name: str, *arguments: Scalar) -> Value:
    """One of `functions.MATH`, of one or two arguments."""
    dtype = float_type(common_type(arguments[0], arguments[-1]))
    return emit("math", dtype, tuple(cast(x, dtype) for x in arguments), name)


def power(base: Scalar, exponent: Scalar) -> Scalar:
    """`base ** exponent`, by multiplications if the exponent is a constant integer."""
    if isinstance(exponent, (int, np.integer)):
        return integer_power(base, int(exponent))
    if isinstance(exponent, float) and exponent == 0.5:
        return math_function("sqrt", base)
    return math_function("pow", base, exponent)


def integer_power(base: Any, exponent: int) -> Any:
    """A power of a real or complex number, by repeated squaring."""
    if exponent < 0:
        return 1 / integer_power(base, -exponent)
    if exponent < 2:
        return base if exponent else 1
    root = integer_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


Operator = Callable[[Any, Any], Any]


def _operators(name: str, rule: Operator) -> tuple[Operator, Operator]:
    """The forward and reflected Python operators for a rule on real operands."""

    def method(special_name: str, is_reflected: bool) -> Operator:
        def apply(self: Value, other: Any) -> Any:
            if isinstance(other, _REAL_OPERANDS):
                return rule(other, self) if is_reflected else rule(self, other)
            if isinstance(other, _COMPLEX) and hasattr(Value.as_complex, special_name):
                return getattr(Value.as_complex(self, 0), special_name)(other)
            return NotImplemented

        return apply

    return method(f"__{name}__", False), method(f"__r{name}__", True)


def refuse_assignment(value: Any, *_: Any) -> NoReturn:
    """Refuse to change a part of a value, which would be lost: reading an array gives no view."""
    raise kernel_error(
        "a part of a number, vector or matrix cannot be assigned to; make a whole new one, as in "
        "z[x] = fw.Complex(1.0, z[x].imag)"
    )


class Value(Node):
    """A number that is known only when the kernel runs."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy scalars defer to our operators.
    __hash__ = object.__hash__

    #: Builds `1j * x`. The algebra layer, which defines complex numbers, sets it.
    as_complex: Any

    __add__, __radd__ = _operators("add", add)
    __sub__, __rsub__ = _operators("sub", lambda a, b: add(a, b, subtract=True))
    __mul__, __rmul__ = _operators("mul", multiply)
    __truediv__, __rtruediv__ = _operators("truediv", divide)
    __divmod__, __rdivmod__ = _operators("divmod", floor_divmod)
    __floordiv__, __rfloordiv__ = _operators("floordiv", lambda a, b: floor_divmod(a, b)[0])
    __mod__, __rmod__ = _operators("mod", lambda a, b: floor_divmod(a, b)[1])
    __pow__, __rpow__ = _operators("pow", power)
    __and__, __rand__ = _operators("and", lambda a, b: bitwise("and", a, b))
    __or__, __ror__ = _operators("or", lambda a, b: bitwise("or", a, b))
    __xor__, __rxor__ = _operators("xor", lambda a, b: bitwise("xor", a, b))
    __lshift__, __rlshift__ = _operators("lshift", lambda a, b: bitwise("shl", a, b))
    __rshift__, __rrshift__ = _operators("rshift", lambda a, b: bitwise("shr", a, b))
    __lt__, __gt__ = _operators("lt", lambda a, b: compare("lt", a, b))
    __le__, __ge__ = _operators("le", lambda a, b: compare("le", a, b))
    __eq__ = _operators("eq", lambda a, b: compare("eq", a, b))[0]
    __ne__ = _operators("ne", lambda a, b: compare("ne", a, b))[0]
    __neg__ = negate

    def conjugate(self) -> Value:
        return self

    __pos__ = conjugate

    def __abs__(self) -> Scalar:
        return select(self < 0, -self, self)

    def __invert__(self) -> Scalar:
        return self ^ {"bool": True, "u32": 2**32 - 1}.get(self.dtype, -1)

    real = property(lambda self: self, refuse_assignment)
    imag = property(lambda self: 0.0 if self.dtype in FLOATS else 0, refuse_assignment)

    def __bool__(self) -> NoReturn:
        raise kernel_error(
            "a Python `if`, `while`, `and`, `or`, `min` or `max` cannot depend on a traced value; "
            "use fw.where(condition, a, b), fw.while_loop, & and |, or fw.minimum and fw.maximum"
        )

    def __index__(self, *_: Any) -> NoReturn:
        raise kernel_error(
            "Python needs this number now, but it is known only when the kernel runs; use fw.fold "
            "for a loop, fw.pick or fw.Local for an index, fw.sqrt and the like for math's "
            "functions, or name the argument in @fw.kernel(static=...)"
        )

    __round__ = __index__

    def __repr__(self) -> str:
        return f"<traced {self.dtype} from {self.location[0]}:{self.location[1]}>"


class _Discrete(Value):
    """An integer or a kernel's argument: the kinds of number that people look up in tables."""

    __slots__ = ()

    def __hash__(self) -> int:
        refuse_as_key()
        return object.__hash__(self)


_REAL_OPERANDS = (Value, *_NUMBERS)
