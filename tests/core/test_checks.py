"""Indices, edges and integers: Python's value or an error, and no guards where none is needed."""

import math

import numpy as np
import pytest

import fieldwright as fw

LINE = fw.Lattice([8])


def is_guarded(kernel, *arguments):
    return bool(kernel.bind(*arguments)._binding.compiled.faults)


def table():
    return fw.Buffer(3).assign([10.0, 20.0, 30.0])


@fw.kernel
def entry(x, values, k):
    return values[k]


def test_an_index_means_what_it_does_for_a_list(backend):
    assert [entry(fw.ONCE, table(), k) for k in range(-3, 3)] == [10, 20, 30] * 2
    line = entry.formula.__code__.co_firstlineno + 2
    for k in 3, -4, 2**32 + 1:
        with pytest.raises(fw.KernelError, match=rf"test_checks.py:{line}: .*`values`.* 0 to 2"):
            entry(fw.ONCE, table(), k)


def test_only_a_launch_that_may_fail_is_guarded(uncompiled):
    @fw.kernel
    def provable(x, mu, f, values, n, step):
        i = fw.minimum(x.coordinates[0] * n, 2)
        return fw.sum_over(n, lambda k: values[k] + values[i] * f[x + step * mu] / (k + 1) ** 2)

    arguments = LINE.links, fw.Field(LINE), table()
    assert not is_guarded(provable, *arguments, 3, -5)
    assert is_guarded(provable, *arguments, 4, -5)


def test_a_fault_is_an_error_only_where_its_value_is_used(backend):
    @fw.kernel
    def ratios(x, out, values, limit):
        (i,) = x.coordinates
        value = values[i] + 6 // (3 - i)
        out[x] = fw.where((i < limit) & (values[i] > 0), value, -1.0)

    ratios(LINE, out := fw.Field(LINE), table(), 3)
    assert out.to_numpy().tolist() == [12, 23, 36] + [-1] * 5
    with pytest.raises(fw.KernelError, match="outside the range"):
        ratios(LINE, out, table(), 4)
    ratios(LINE, out, table(), 2)  # The error is not raised again.


def test_an_edge_is_an_error_unless_the_read_is_guarded(backend):
    @fw.kernel
    def difference(x, out, f, last):
        out[x] = fw.where(x.coordinates[1] < last, f[x + x.directions[1]] - f[x], 0.0)

    grid, values = fw.Grid((5, 3)), np.arange(15.0).reshape(5, 3) ** 2
    f = fw.Field(grid).assign(values)
    difference(grid, out := f.like(), f, 2)
    assert np.array_equal(out.to_numpy()[:, :2], np.diff(values))
    with pytest.raises(fw.KernelError, match="`f` is read beyond the edge"):
        difference(grid, out, f, 3)
    assert not is_guarded(difference, grid.box((0, 0), (5, 2)), out, f, 3)


@pytest.mark.parametrize("value", [3.5, -1.0, math.nan, 1e30])
def test_a_histogram_has_no_bin_for_overflow(backend, value):
    @fw.kernel
    def histogram(x, bins, f):
        bins.add(1, fw.integer(f[x]))

    f, bins = fw.Field(LINE).assign([0.5] * 7 + [value]), fw.Buffer(3)
    with pytest.raises(fw.KernelError, match=r"`bins`|fw\.integer"):
        histogram(LINE, bins, f)
    assert bins.to_numpy().tolist() == [7, 0, 0]


def test_sums_under_a_condition_and_their_gradient(backend):
    @fw.kernel
    def positive_squares(x, bins, f):
        (i,) = x.coordinates
        fw.when(i < 3, lambda: fw.when(f[x] > 0, lambda: bins.add(f[x] ** 2, i)))

    f, bins = fw.Field(LINE).assign([1.0, -2, 3, 4, 5, 6, 7, 8]), fw.Buffer(3)
    gradient = fw.Gradient(lambda f: positive_squares(LINE, bins, f) or bins, f)
    assert gradient().to_numpy().tolist() == [2, 0, 6] + [0] * 5
    assert bins.to_numpy().tolist() == [1, 0, 9]


def test_a_replay_and_a_gradient_report_faults(backend):
    @fw.kernel
    def weighted(x, f, values, k):
        return values[k[...]] * f[x] * (k[...] * 2**31) ** 2 / 2**62

    f, k = fw.Field(LINE), fw.Buffer((), fw.INTEGER).assign(-1)
    values = table()
    gradient = fw.Gradient(lambda f: weighted(LINE, f, values, k), f)
    assert gradient().to_numpy().tolist() == [30] * 8
    k.assign(3)
    with pytest.raises(fw.KernelError):
        gradient()


@pytest.mark.parametrize(
    ("formula", "a", "b"),
    [
        (lambda a, b: a * b, 100_000, 100_000),
        (lambda a, b: a + b, 2**31 - 1, 1),
        (lambda a, b: -a - b, -(2**31), 0),
        (lambda a, b: a // b, -(2**31), -1),
        (lambda a, b: a % 2**35 + b, -7, 0),
        (lambda a, b: a << b, 3, 40),
        (lambda a, b: a >> b, -5, 100),
        (lambda a, b: fw.integer(1e3 * a) + b, 10**9, 1),
        (lambda a, b: fw.fold(b, lambda i, n: n * a, 1), 3, 30),
        (lambda a, b: fw.sum_over(b, lambda i: a), 2**30, 9),
        (lambda a, b: fw.function(lambda n: n**3)(a) - b, 100_000, 1),
    ],
)
def test_integers_do_not_wrap(backend, formula, a, b):
    assert fw.kernel(lambda x, a, b: formula(a, b))(fw.ONCE, a, b) == formula(a, b)


def store_integer(x, n, a, b):
    n[x] = a * b


@pytest.mark.parametrize(
    ("formula", "a", "b", "message"),
    [
        (lambda x, n, a, b: a % b, 7, 0, "divided by zero"),
        (lambda x, n, a, b: a / b, 7, 0, "divided by zero"),
        (lambda x, n, a, b: a << b, 7, -1, "negative count"),
        (lambda x, n, a, b: a**5 * b, 100_000, 1, "beyond the range of 64 bits"),
        (lambda x, n, a, b: a // b, -(2**63), -1, "beyond the range of 64 bits"),
        (lambda x, n, a, b: a + b, 2**63, 0, "does not fit 64 bits"),
        (lambda x, n, a, b: fw.sum_over(a, lambda i: 1.0), 2**32 + 1, 0, "length of a loop"),
        (lambda x, n, a, b: fw.sum_over(a, lambda i: 1.0), 2.5, 0, "must be an integer"),
        (lambda x, n, a, b: fw.pick(a, [1.0, 2.0]), 2, 0, "outside the range 0 to 1"),
        (lambda x, n, a, b: fw.Local([1.0, 2.0])[a], 2, 0, "outside the range 0 to 1"),
        (lambda x, n, a, b: n[x.at(s=a)], -1, 0, "batch axis 's'"),
        (lambda x, n, a, b: n[x.at(S=a)], 0, 0, "batch axis named 'S'"),
        (lambda x, n, a, b: n[LINE.site(a)], 0.5, 0, "must be an integer"),
        (lambda x, n, a, b: n[x + a], fw.Lattice((2, 2)).directions[1], 0, "direction"),
        (lambda x, n, a, b: a.of_event(b).uniform(), None, 2**32, "at most 32 bits"),
        (store_integer, 2**20, 2**20, "stored in `n` is beyond"),
    ],
)
def test_what_has_no_value_is_refused(uncompiled, formula, a, b, message):
    n = fw.Field(LINE, fw.INTEGER, batch={"s": 2})
    with pytest.raises(fw.FieldwrightError, match=message):
        fw.kernel(formula)(LINE, n, fw.Random(1) if a is None else a, b)


@pytest.mark.parametrize("value", [2**31, -(2**31) - 1, np.uint64(2**63)])
def test_an_array_of_integers_takes_none_that_it_would_cut(uncompiled, value):
    for array in fw.Field(LINE, fw.INTEGER), fw.Buffer(2, fw.INTEGER):
        array.assign(-(2**31))
        with pytest.raises(fw.FieldwrightError, match="32 bits"):
            array.assign(value)


def test_a_kernel_that_vouches_for_itself_can_be_audited(uncompiled, monkeypatch):
    def formula(x, values, k):
        return values[k * k - 1]

    assert not is_guarded(fw.kernel(formula, checked=False), fw.ONCE, table(), 5)
    monkeypatch.setenv("FIELDWRIGHT_CHECK", "all")
    audited = fw.kernel(formula, checked=False)
    assert audited(fw.ONCE, table(), 1) == 10
    for k in 0, 2, 2**16:
        with pytest.raises(fw.KernelError):
            audited(fw.ONCE, table(), k)
