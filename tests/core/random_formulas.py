"""Seeded random formulas, as text, with arguments for them.

AND, OR and NOT in the text stand for `&`, `|` and `~` in a kernel, and for Python's own words in
plain Python. Conditions and indices are made only of integers and of short binary fractions, so
that no rounding can change the path through a formula.
"""

import random
from dataclasses import dataclass, field

import numpy as np

#: Names that the core gives to its own parameters, or to the parts of the tuple `k`.
# fmt: off
NAMES = [
    "parity", "sites", "k0", "k1", "task", "tasks", "lane", "p", "extent0", "sub_extent0", "nu0",
    "rounds", "plane", "result", "fault", "f_sites", "table_size0", "batch_a", "directions",
    "chunks", "threads", "window_start0", "box_start0", "row_origin", "local0", "v1", "double",
]
# fmt: on
LATTICES = [(5,), (37,), (4, 6), (8, 4), (3, 5), (4, 4, 4), (2, 3, 4), (4, 2, 2, 4)]
GRIDS = [(9,), (21,), (6, 5), (11, 3), (5, 3, 4)]
LARGE = [1000, 46341, 100_000, 2**31 - 1, -(2**31), 2**31, 2**40 + 3, -(10**12)]
BINS, LENGTH = 5, 4


@dataclass
class Array:
    """A field, or a buffer if it has no sites. Its values are shaped as `assign` takes them."""

    values: np.ndarray
    batch: dict
    indices: tuple
    has_sites: bool
    layout: str = "aosoa"


@dataclass
class Case:
    shape: tuple
    is_grid: bool
    precision: str
    #: "all", "even", "odd", or the corners of a box.
    part: object
    #: None, "links" or a count.
    points: object
    batch: dict
    arrays: dict = field(default_factory=dict)
    #: For each call: the numbers among the arguments, and the global variable `coupling`.
    calls: list = field(default_factory=list)
    text: str = ""


def random_case(seed):
    rng = random.Random(seed)
    is_grid = rng.random() < 0.3
    shape = rng.choice(GRIDS if is_grid else LATTICES)
    parts = ["all", "all", _box(rng, shape)]
    if not is_grid and not any(n % 2 for n in shape):
        parts += ["even", "odd"]
    case = Case(
        shape,
        is_grid,
        precision=rng.choice(["double", "double", "single"]),
        part=rng.choice(parts),
        points=rng.choice([None, None, None, "links", 2]),
        batch=rng.choice([{}, {}, {"a": 2}, {"a": 2, "a_shift": 2}, {"a": 3, "b": 2}]),
    )
    _add_arrays(case, rng, np.random.default_rng(seed))
    first, second, real = rng.sample(NAMES, 3)
    for _ in range(2):
        numbers = {
            first: rng.randint(-3, 6),
            second: rng.choice(LARGE) if rng.random() < 0.2 else rng.randint(1, 4),
            real: rng.randint(-8, 8) / 4,
            "k": (rng.randint(0, LENGTH - 1), rng.randint(-8, 8) / 4),
            "nu": rng.randrange(len(shape)),
        }
        case.calls.append((numbers, 0.75 if rng.random() < 0.85 else -1.5))
    writer = _Writer(case, rng, integers=[first, second, "k[0]"], fractions=[real, "k[1]"])
    case.text = writer.formula()
    return case


def _box(rng, shape):
    start = [rng.randrange(min(n, 3)) for n in shape]
    return start, [rng.randint(max(a + 1, n - 2), n) for a, n in zip(start, shape, strict=True)]


def _add_arrays(case, rng, data):
    def add(name, kind, batch, indices=(), has_sites=True):
        size = (*batch.values(), *(case.shape if has_sites else ()), *indices)
        whole = data.integers(-8, 9, size=(2, *size))
        values = {
            "integer": whole[0],
            "real": whole[0] / 4,
            "complex": (whole[0] + 1j * whole[1]) / 4,
        }
        layout = "aosoa" if case.is_grid else rng.choice(["aosoa", "aosoa", "soa", "aos"])
        case.arrays[name] = Array(np.asarray(values[kind]), batch, indices, has_sites, layout)

    axes = list(case.batch.items())
    own = {None: (), "links": (len(case.shape),), 2: (2,)}[case.points]
    add("table", "real", dict(axes[1:]), (LENGTH,), has_sites=False)
    add("out", "real", case.batch, own)
    add("count", "integer", case.batch, own)
    add("wave", "complex", case.batch, own)
    add("slots", "real", case.batch, (*own, LENGTH))
    add("f", "real", dict(axes[::-1]))
    add("g", "real", {}, (LENGTH,))
    add("n", "integer", dict(axes[:1]))
    add("z", "complex", {})
    add("places", "integer", {}, (LENGTH,), has_sites=False)
    add("bins", "real", rng.choice([{}, case.batch]), (BINS,), has_sites=False)


class _Writer:
    """Each method gives the text of an expression of one type, at most `depth` operations deep."""

    def __init__(self, case, rng, integers, fractions):
        self.case, self.rng, self.made = case, rng, 0
        #: The names in scope, by type.
        self.names = {
            "integer": integers + ["j"] * (case.points == 2),
            "fraction": [*fractions, "coupling"],
            "real": [],
            "direction": ["nu"] + ["j"] * (case.points == "links"),
            "local": [],
        }
        #: How often an operation that may fail is left unguarded.
        self.daring = rng.choice([0, 0, 0, 0.05, 0.3])
        self.own = "j, x" if case.points else "x"

    def choose(self, *makers):
        return self.rng.choice(makers)()

    def dares(self):
        return self.rng.random() < self.daring

    def new_name(self):
        self.made += 1
        return f"t{self.made}"

    def scoped(self, make, **new):
        """The text of `make()` with some more names in scope."""
        before = self.names
        self.names = {kind: names + new.get(kind, []) for kind, names in before.items()}
        text = make()
        self.names = before
        return text

    def direction(self):
        known = self.rng.choice(self.names["direction"])
        options = [known, f"x.directions[{self.rng.randrange(len(self.case.shape))}]"]
        return self.rng.choice(options + [f"{known}.others[0]"] * (len(self.case.shape) > 1))

    def site(self, depth):
        def moved():
            distance = self.choose(
                lambda: str(self.rng.randint(1, 9)), lambda: f"({self.integer(depth - 1)} % 5)"
            )
            return (
                f"({self.site(depth - 1)} {self.rng.choice('+-')} {distance} * {self.direction()})"
            )

        def anywhere():
            return f"space.site({', '.join(self.integer(depth - 1) for _ in self.case.shape)})"

        def near():
            return f"(x {self.rng.choice('+-')} {self.direction()})"

        return self.choose(lambda: "x", near, *([moved, near, anywhere] if depth > 0 else []))

    def read(self, name, depth, index=""):
        site = self.site(depth)
        where = site
        if (axes := list(self.case.arrays[name].batch)) and self.rng.random() < 0.2:
            axis, member = self.rng.choice(axes), self.integer(depth - 1)
            member = member if self.dares() else f"{member} % {self.case.batch[axis]}"
            where = f"{site}.at({axis}=({member}) + zero)"
        text = f"{name}[{index}{where}]"
        if not self.case.is_grid or site == "x" or self.dares():
            return text
        inside = (
            f"({site}.coordinates[{axis}] >= 0) AND ({site}.coordinates[{axis}] < {n})"
            for axis, n in enumerate(self.case.shape)
        )
        return f"fw.where({' AND '.join(inside)}, {text}, {name}[{index}x])"

    def index(self, depth, length=LENGTH, least=-LENGTH):
        """`zero` is an argument, since a bad constant is refused even where it is not used."""
        n = self.integer(depth)
        if self.dares():
            return f"({n} + zero)"
        return self.choose(
            lambda: f"({n} % {length})",
            lambda: f"({n} % {length - least} + {least})",
            lambda: f"fw.minimum(fw.maximum({n}, 0), {length - 1})",
            lambda: str(self.rng.randrange(least, length)),
        )

    def looked_up(self, name, depth, otherwise):
        if self.rng.random() < 0.7:
            return f"{name}[{self.index(depth)}]"
        n = f"({self.integer(depth)} + zero)"
        return f"fw.where(({n} >= 0) AND ({n} < {LENGTH}), {name}[{n}], {otherwise})"

    def integer(self, depth):
        rng, less = self.rng, lambda: self.integer(depth - 1)
        leaves = [
            lambda: rng.choice(self.names["integer"]),
            lambda: rng.choice(self.names["integer"]),
            lambda: str(rng.choice(LARGE) if rng.random() < 0.05 else rng.randint(-3, 7)).join(
                "()"
            ),
            lambda: f"x.coordinates[{rng.randrange(len(self.case.shape))}]",
            lambda: "n[x]",
            lambda: f"{self.direction()}.index",
            lambda: f"x.member({rng.choice(list(self.case.batch))!r})" if self.case.batch else "1",
        ]
        if depth <= 0:
            return self.choose(*leaves)

        def divided():
            a, b, sign = less(), f"({less()} + zero)", rng.choice(["//", "%"])
            return f"({a} {sign} {b})" if self.dares() else f"fw.where({b} != 0, {a} {sign} {b}, 1)"

        def shifted():
            count = (
                f"({less()} % 70 - 2 + zero)"
                if self.dares()
                else f"({less()} % {rng.choice([3, 40])})"
            )
            return f"(({less()} + zero) {rng.choice(['<<', '>>'])} {count})"

        return self.choose(
            rng.choice(leaves),
            lambda: f"({less()} {rng.choice('+-*')} {less()})",
            lambda: f"({less()} {rng.choice('+-*&|^')} {less()})",
            lambda: f"({less()} {rng.choice(['//', '%'])} {rng.choice([2, 3, 8, -4, 2**33])})",
            lambda: f"({less()} ** {rng.choice([2, 2, 3, 6])})",
            lambda: f"{rng.choice(['abs', '-', '~'])}({less()})".join("()"),
            lambda: f"fw.{rng.choice(['minimum', 'maximum'])}({less()}, {less()})",
            lambda: f"fw.integer({self.fraction(depth - 1)})",
            lambda: f"({self.condition(depth - 1)} + {less()})",
            lambda: f"{self.site(depth - 1)}.{rng.choice(['parity', 'coordinates[0]'])}",
            lambda: self.read("n", depth - 1),
            lambda: self.looked_up("places", depth - 1, "2"),
            lambda: f"cubic({less()}, {less()})",
            lambda: self.selection(self.integer, depth - 1),
            lambda: self.loop("integer", self.integer, depth - 1),
            divided,
            shifted,
        )

    def fraction(self, depth):
        """A real number that is exact in single precision too."""

        def leaf():
            return self.choose(
                lambda: self.rng.choice(self.names["fraction"]),
                lambda: f"({self.rng.choice([0.0, 1.0, -1.0, 0.5, -2.25, 3.0])})",
                lambda: self.read("f", depth - 1),
                lambda: self.read("g", depth - 1, f"{self.index(depth - 1)}, "),
                lambda: self.looked_up("table", depth - 1, "0.5"),
            )

        return f"({leaf()} {self.rng.choice('+-*')} {leaf()})" if depth > 0 else leaf()

    def condition(self, depth):
        def compared():
            a, b = (
                self.choose(lambda: self.integer(depth), lambda: self.fraction(depth)) for _ in "ab"
            )
            return f"({a} + zero {self.rng.choice(['<', '<=', '==', '!=', '>', '>='])} {b})"

        def sites():
            return f"({self.site(depth)} {self.rng.choice(['==', '!='])} {self.site(depth)})"

        def joined():
            word = self.rng.choice(["AND", "OR"])
            return f"({self.condition(depth - 1)} {word} {self.condition(depth - 1)})"

        def negated():
            return f"(NOT {compared()})"

        return self.choose(compared, compared, sites, negated, *[joined] * (depth > 0))

    def real(self, depth):
        rng, less = self.rng, lambda: self.real(depth - 1)
        if depth <= 0:
            return rng.choice([self.fraction(0), *self.names["real"][-1:]])
        return self.choose(
            lambda: f"({less()} {rng.choice('+-*')} {less()})",
            lambda: f"({less()} {rng.choice('+-*')} {self.integer(depth - 1)})",
            lambda: f"({less()} / (1 + {less()} ** 2))",
            lambda: f"({self.integer(depth - 1)} / (1 + abs({self.integer(depth - 1)})))",
            lambda: f"fw.{rng.choice(['tanh', 'atan'])}({less()})",
            lambda: f"fw.sqrt(1 + abs({less()}))",
            lambda: f"fw.floor({self.fraction(depth - 1)})",
            lambda: f"fw.{rng.choice(['minimum', 'maximum'])}({less()}, {less()})",
            lambda: f"{self.complex(depth - 1)}.{rng.choice(['real', 'imag'])}",
            lambda: f"guarded({self.condition(depth - 1)}, {less()}, {self.integer(depth - 1)})",
            lambda: self.selection(self.real, depth - 1),
            lambda: self.loop("real", self.real, depth - 1),
            lambda: self.looked_up(
                rng.choice([*self.names["local"][-1:], "table"]), depth - 1, "0.5"
            ),
        )

    def complex(self, depth):
        less = lambda: self.complex(depth - 1)  # noqa: E731
        if depth <= 0:
            return self.read("z", 0)
        return self.choose(
            lambda: f"({less()} {self.rng.choice('+-*')} {less()})",
            lambda: f"({self.real(depth - 1)} {self.rng.choice('+-*')} {less()})",
            lambda: f"({less()} * {self.rng.choice([1j, -1j, 0.5 + 2j])})",
            lambda: f"({less()} / (5j + z[x]))",
            lambda: f"{less()}.conjugate()",
            lambda: self.selection(self.complex, depth - 1),
        )

    def selection(self, make, depth):
        if self.rng.random() < 0.7:
            return f"fw.where({self.condition(depth)}, {make(depth)}, {make(depth)})"
        return f"fw.pick({self.index(depth, 3, -3)}, [{make(depth)}, {make(0)}, {make(0)}])"

    def loop(self, kind, make, depth):
        i, state = self.new_name(), self.new_name()
        count = self.choose(lambda: "3", lambda: f"{self.integer(depth)} % 4 - 1")
        items, new = count, {"integer": [i]}
        if self.rng.random() < 0.3:
            items = self.rng.choice(["x.directions", "nu.others"])
            new = {"direction": [i]}
        term = self.scoped(lambda: make(depth), **new)
        form = self.rng.randrange(3)
        if form == 0:
            return f"fw.sum_over({items}, lambda {i}: {term})"
        if form == 1 or "direction" in new:
            step = f"{term} {self.rng.choice('+-*' if kind == 'integer' else '+-')} {state}"
            return f"fw.fold({items}, lambda {i}, {state}: {step}, {make(0)})"
        step = f"(lambda {i}: ({i} + 1, {term} - {state}[1]))({state}[0])"
        condition = f"{state}[0] + zero < {count}"
        return (
            f"fw.while_loop(lambda {state}: {condition}, lambda {state}: {step}, (0, {make(0)}))[1]"
        )

    def statements(self, count, depth):
        return [line for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        rng, name = self.rng, self.new_name()

        def variable():
            kind = rng.choice(["integer", "real"])
            line = f"{name} = {getattr(self, kind)(depth)}"
            self.names[kind] = [*self.names[kind], name]
            return [line]

        def local():
            line = f"{name} = fw.Local([1.0 * {self.real(1)}, {self.fraction(0)}], {LENGTH})"
            self.names["local"] = [*self.names["local"], name]
            return [line, f"{name}[{self.index(1)}] += {self.real(1)}"]

        def guarded():
            body = self.scoped(lambda: self.statements(2, depth - 1))
            condition = self.condition(1)
            return [
                f"def {name}():",
                *(f"    {line}" for line in body),
                f"fw.when({condition}, {name})",
            ]

        def repeated():
            body = self.scoped(lambda: stored(), integer=[f"{name}i"])
            count = self.choose(lambda: "2", lambda: f"{self.integer(1)} % 3")
            head = [f"def {name}({name}i, nothing):", f"    {body[0]}", "    return nothing"]
            return [*head, f"fw.fold({count}, {name}, ())"]

        def stored():
            targets = [
                lambda: f"out[{self.own}] {rng.choice(['=', '+='])} {self.real(depth)}",
                lambda: (
                    f"count[{self.own}] += {self.integer(depth)}{' % 1000003' * (not self.dares())}"
                ),
                lambda: f"wave[{self.own}] = {self.complex(depth)}",
                lambda: f"slots[{self.own[:-1]}{self.index(1)}, x] += {self.real(1)}",
                lambda: f"{rng.choice(self.names['local'])}[{self.index(1)}] = {self.real(1)}",
            ]
            return [self.choose(*targets[: 4 + bool(self.names["local"])])]

        def summed():
            return [f"bins.add({self.real(1)}, {self.index(depth, BINS, 0)})"]

        nested = [guarded, repeated] if depth > 1 else []
        return self.choose(variable, local, stored, stored, summed, *nested)

    def formula(self):
        point = "x, j" if self.case.points else "x"
        arguments = [point, *self.case.arrays, *self.case.calls[0][0], "zero", "space"]
        lines = self.statements(self.rng.randint(1, 3), self.rng.choice([1, 2, 2, 3]))
        lines.append(f"out[{self.own}] += {self.real(2)}")
        lines.append(f"count[{self.own}] ^= {self.integer(2)} % 1000003")
        lines.append(f"return table[0] * {self.real(1)}")
        return (
            FUNCTIONS + f"def formula({', '.join(arguments)}):\n    " + "\n    ".join(lines) + "\n"
        )


FUNCTIONS = """\
@fw.function
def cubic(a, b):
    return a * a * b - a

@fw.function
def guarded(condition, value, n):
    return fw.where(condition, value * coupling, 1.0 * (n % 3))

"""
