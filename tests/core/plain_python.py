"""A formula's text run as plain Python, site by site. Nothing here comes from Fieldwright."""

import ast
import functools
import itertools
import math
import operator
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

OPERATORS = {
    "Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "Div": operator.truediv,
    "FloorDiv": operator.floordiv, "Mod": operator.mod, "Pow": operator.pow,
    "LShift": operator.lshift, "RShift": operator.rshift,
    "BitAnd": operator.and_, "BitOr": operator.or_, "BitXor": operator.xor,
}  # fmt: skip


class Fault(Exception):
    """Python has raised an error, or a number is stored where it does not fit."""


class Run:
    """One launch. With a `stand_in`, an operation that fails gives that number instead."""

    def __init__(self, case, values, stand_in=None):
        self.case, self.stand_in = case, stand_in
        self.values = {name: array.copy() for name, array in values.items()}
        #: The largest integer so far, and the largest real number, which sets the rounding errors.
        self.largest_integer, self.scale = 0, 1.0
        self.members = {}

    def failed(self, what):
        if self.stand_in is None:
            raise Fault(what)
        return self.stand_in

    def binary(self, name, a, b):
        try:
            result = OPERATORS[name](a, b)
        except (ZeroDivisionError, ValueError) as error:
            return self.failed(error)
        except OverflowError as error:
            raise Fault(error) from None
        if isinstance(result, int):
            self.largest_integer = max(self.largest_integer, abs(result))
            if result.bit_length() > 1000:  # Constants may pass 64 bits, since Python folds them.
                raise Fault("an integer is far beyond 64 bits")
        elif isinstance(result, float | complex):
            self.scale = max(self.scale, abs(a), abs(b), abs(result))
        return result

    def item(self, items, index):
        try:
            return items[index]
        except IndexError as error:
            return self.failed(error)

    def points(self):
        case = self.case
        start, stop = (
            ([0] * len(case.shape), case.shape) if isinstance(case.part, str) else case.part
        )
        directions = _directions(range(len(case.shape)), len(case.shape))
        seconds = {None: [()], "links": [(mu,) for mu in directions], 2: [(0,), (1,)]}[case.points]
        for place in itertools.product(*map(range, start, stop)):
            if case.part != ("odd", "even")[sum(place) % 2]:
                yield from ((Site(self, place), *second) for second in seconds)

    def launch(self, numbers, coupling):
        """Change the arrays as the kernel would. Gives its sums, with the axes of the batch."""
        case, before = self.case, self.values["bins"]
        self.values["bins"], totals = np.zeros_like(before), np.zeros(tuple(case.batch.values()))
        scope = {"fw": self.functions(), "binary": self.binary, "coupling": coupling}
        exec(_compiled(case.text), scope)
        arguments = {name: Array(self, name) for name in case.arrays} | numbers
        arguments["nu"] = Direction(numbers["nu"], len(case.shape))
        space = SimpleNamespace(site=lambda *place: Site(self, place))
        for members in np.ndindex(*totals.shape):
            self.members = dict(zip(case.batch, members, strict=True))
            for point in self.points():
                totals[members] += scope["formula"](*point, **arguments, zero=0, space=space)
        if "bins.add" not in case.text:
            self.values["bins"] = before
        return totals

    def functions(self):
        def items(given):
            return range(given) if isinstance(given, int) else given

        def fold(given, step, state):
            for item in items(given):
                state = step(item, state)
            return state

        def while_loop(condition, step, state):
            while condition(state):
                state = step(state)
            return state

        return SimpleNamespace(
            function=lambda formula: formula,
            fold=fold,
            sum_over=lambda given, term: fold(
                given, lambda k, s: self.binary("Add", s, term(k)), 0
            ),
            while_loop=while_loop,
            when=lambda condition, body: body() if condition else None,
            pick=lambda index, options: self.item(options, index),
            Local=lambda values, length: Local(self, values * (length // len(values))),
            minimum=min,
            maximum=max,
            integer=int,
            floor=lambda x: float(math.floor(x)),
            **{name: getattr(math, name) for name in ("sqrt", "tanh", "atan")},
        )


class _AsPlainPython(ast.NodeTransformer):
    """`fw.where` becomes `if` and `else`, and the run sees the result of each operator."""

    def visit_Call(self, node):
        self.generic_visit(node)
        if ast.unparse(node.func) == "fw.where":
            return ast.IfExp(*node.args)
        return node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        arguments = [ast.Constant(type(node.op).__name__), node.left, node.right]
        return ast.Call(ast.Name("binary", ast.Load()), arguments, [])


@functools.lru_cache(1)
def _compiled(text):
    tree = ast.parse(text.replace("AND", "and").replace("OR", "or").replace("NOT", "not"))
    return compile(ast.fix_missing_locations(_AsPlainPython().visit(tree)), "<plain>", "exec")


@dataclass(frozen=True)
class Direction:
    index: int
    ndim: int
    distance: int = 1

    @property
    def others(self):
        return _directions(range(self.index + 1, self.index + self.ndim), self.ndim)

    def __rmul__(self, distance):
        return replace(self, distance=distance)


def _directions(axes, ndim):
    return [Direction(axis % ndim, ndim) for axis in axes]


class Site:
    def __init__(self, run, place, members=None):
        self.run, self.members, shape = run, members or {}, run.case.shape
        if run.case.is_grid and any(abs(c) >= 2**31 for c in place):
            run.largest_integer = math.inf  # A kernel may refuse such a site.
        self.coordinates = place if run.case.is_grid else tuple(map(operator.mod, place, shape))
        self.parity = sum(self.coordinates) % 2

    @property
    def directions(self):
        return _directions(range(len(self.coordinates)), len(self.coordinates))

    def member(self, axis):
        return self.run.members[axis]

    def at(self, **members):
        return Site(self.run, self.coordinates, members)

    def __add__(self, step):
        place = list(self.coordinates)
        place[step.index] += step.distance
        return Site(self.run, tuple(place))

    def __sub__(self, step):
        return self + -step.distance * step

    def __eq__(self, other):
        return self.coordinates == other.coordinates

    __hash__ = None


class Local:
    def __init__(self, run, values):
        self.run, self.values = run, values

    def __getitem__(self, index):
        return self.run.item(self.values, index)

    def __setitem__(self, index, value):
        if -len(self.values) <= index < len(self.values):
            self.values[index] = value
        else:  # With a stand-in, it goes anywhere.
            self.values[self.run.failed(index) % len(self.values)] = value


class Array:
    def __init__(self, run, name):
        self.run, self.values, self.kind = run, run.values[name], run.case.arrays[name]

    def _place(self, key):
        """Only indices count from the end, and no coordinate or member does."""
        key = [getattr(k, "index", k) for k in (key if isinstance(key, tuple) else (key,))]
        site = key.pop() if self.kind.has_sites else SimpleNamespace(coordinates=(), members={})
        members = [site.members.get(axis, self.run.members[axis]) for axis in self.kind.batch]
        if min(*members, *site.coordinates, 0, 0) < 0:
            raise IndexError(site.coordinates, members)
        return *members, *site.coordinates, *key

    def __getitem__(self, key):
        try:
            value = self.values[self._place(key)].item()
        except (IndexError, OverflowError) as error:
            return self.values.dtype.type(self.run.failed(error)).item()
        if not isinstance(value, int):  # `+=` rounds to the size of what was there.
            self.run.scale = max(self.run.scale, abs(value))
        return value

    def __setitem__(self, key, value):
        if self.values.dtype.kind == "i" and not -(2**31) <= value < 2**31:
            raise Fault(f"{value} is stored in 32 bits")
        try:
            self.values[self._place(key)] = value
        except (IndexError, OverflowError) as error:
            raise Fault(error) from None

    def add(self, value, index):
        if not 0 <= index < self.kind.indices[0]:
            raise Fault(f"there is no bin {index}")
        self.values[self._place(index)] += value
