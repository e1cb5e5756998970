"""Traced arithmetic and control flow give what plain Python and NumPy give."""

import itertools
import math
import operator
import random

import numpy as np
import pytest
from helpers import assert_close, noisy_field

import fieldwright as fw
from fieldwright.ir.functions import MATH

EVENTS = fw.Lattice([37])


def evaluate(formula, *columns, element=fw.REAL, precision="double"):
    """`formula` of one number from each column, for each row, computed in a kernel."""
    lattice = fw.Lattice([len(columns[0])])
    kinds = (fw.INTEGER if np.asarray(c).dtype.kind == "i" else fw.REAL for c in columns)
    inputs = [
        fw.Field(lattice, kind, precision=precision).assign(column)
        for kind, column in zip(kinds, columns, strict=True)
    ]
    out = fw.Field(lattice, element, precision=precision)

    @fw.kernel
    def apply(x, out, inputs):
        out[x] = formula(*(field[x] for field in inputs))

    apply(lattice, out, inputs)
    return out.to_numpy()


def random_formula(seed):
    """Forty operations on three numbers, with the constants that the tracer folds away."""

    def formula(*values):
        rng, values = random.Random(seed), list(values)
        rules = [
            operator.add,
            operator.sub,
            operator.mul,
            lambda a, b: -a - b,
            lambda a, b: a / (1 + b * b),
            lambda a, b: fw.where(a < b, a * b, -b),
            lambda a, b: fw.maximum(a, b) - abs(a),
            lambda a, b: ((a + 1j * b) * (b - 1j)).imag,
        ]
        for _ in range(40):
            a, b = rng.choice(values), rng.choice([*values[-4:], 0, 1, -1, 0.5, -3.0])
            result = rng.choice(rules)(*rng.sample([a, b], 2))
            values.append(result / (1 + abs(result)))
        return sum(values)

    return formula


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-13), ("single", 1e-5)])
@pytest.mark.parametrize("seed", range(4))
def test_random_formulas(backend, seed, precision, tolerance):
    columns = np.random.default_rng(seed).normal(size=(3, 37))
    expected = [random_formula(seed)(*map(float, row)) for row in columns.T]
    actual = evaluate(random_formula(seed), *columns, precision=precision)
    assert_close(actual, expected, tolerance)


def test_functions(backend):
    names = sorted(set(MATH) - {"pow", "atan2"})
    a, b = np.random.default_rng(1).uniform(0.1, 0.9, size=(2, 37))
    actual = evaluate(
        lambda a, b: fw.Vector([*(getattr(fw, name)(a) for name in names), a**b, fw.atan2(a, -b)]),
        a,
        b,
        element=fw.Element((len(names) + 2,), "real"),
    )
    expected = [
        [*(getattr(math, name)(x) for name in names), x**y, math.atan2(x, -y)]
        for x, y in zip(a, b, strict=True)
    ]
    assert_close(actual, expected, 1e-15)


def test_integers_behave_as_in_python(backend):
    def formula(a, b):
        return fw.Vector(
            [a // b, a % b, a // 4, a % 4, a % -3, a >> 1, a << 2, a & b, a | b, a ^ b, ~a, abs(a)]
        )

    pairs = list(itertools.product(range(-9, 10), (-4, -3, -1, 1, 2, 7)))
    actual = evaluate(formula, *np.array(pairs).T, element=fw.Element((12,), "integer"))
    assert actual.tolist() == [list(formula(a, b)) for a, b in pairs]


def test_nan_stays_detectable_and_does_not_leak_from_an_unselected_branch(backend):
    values = np.array([-1.0, 4.0, np.nan, np.inf])
    actual = evaluate(
        lambda a: fw.Vector([fw.where(a > 0, fw.sqrt(a), 7.0), a - a, fw.minimum(a, 0.0)]),
        values,
        element=fw.Element((3,), "real"),
    )
    expected = [[7, 0, -1], [2, 0, 0], [7, np.nan, np.nan], [np.inf, np.nan, 0]]
    np.testing.assert_array_equal(actual, expected)


def collatz_steps(n):
    def step(state):
        n, steps = state
        return fw.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return fw.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def nested_loops(n):
    """The inner length differs between lanes, and the state changes type on the way."""
    return fw.sum_over(3, lambda i: fw.fold(n % 5 + i, lambda j, z: (z + j) * (0.5 + 1j), 0)).imag


def swapped_state(n):
    return fw.fold(7, lambda _, pair: (pair[1], pair[0] + pair[1]), (n, 1))[0]


outlined_collatz = fw.function(collatz_steps)


@pytest.mark.parametrize(
    "formula",
    [
        collatz_steps,
        nested_loops,
        swapped_state,
        lambda n: outlined_collatz(n) - outlined_collatz(n + 1),
        lambda n: fw.pick(n % 3, [n, 2.5, -n]),
    ],
)
def test_control_flow(backend, formula):
    numbers = np.arange(1, 38)
    assert_close(evaluate(formula, numbers), [float(formula(int(n))) for n in numbers])


def test_a_local_array_from_a_function_of_its_index(backend):
    def multiples(n):
        return fw.Local([0], 5, lambda k: k * n)[n % 5]

    numbers = np.arange(8)
    assert (evaluate(multiples, numbers, element=fw.INTEGER) == numbers % 5 * numbers).all()


def test_local_arrays_with_run_time_indices(backend):
    def digit_counts(n):
        counts = fw.Local([0], length=10)

        def count(rest):
            counts[rest % 10] += 1
            return rest // 10

        fw.while_loop(lambda rest: rest > 0, count, n)
        return fw.Vector(counts)

    numbers = np.random.default_rng(2).integers(1, 10 ** np.arange(1, 10).repeat(4))
    actual = evaluate(digit_counts, numbers, element=fw.Element((10,), "integer"))
    assert actual.tolist() == [[str(n).count(d) for d in "0123456789"] for n in numbers]


def test_a_load_sees_an_earlier_store_and_not_a_later_one(backend):
    @fw.kernel
    def shuffle(x, a, b):
        old = a[x]
        a[x] = b[x] + 1
        b[x] = a[x] * old

    (a, a0), (b, b0) = noisy_field(EVENTS), noisy_field(EVENTS, seed=1)
    shuffle(EVENTS, a, b)
    assert_close(b.to_numpy(), (b0 + 1) * a0)


def test_numbers_are_arguments_and_static_ones_are_not(backend):
    traces = []

    @fw.kernel(static="power")
    def moment(x, f, factor, power):
        traces.append(power)
        return factor * f[x] ** power

    f, values = noisy_field(EVENTS)
    for factor, power in [(1.5 + 1j, 2), (-2j, 2), (1j, 3)]:
        assert_close(moment(EVENTS, f, factor, power), factor * (values**power).sum())
    assert traces == [2, 3]
