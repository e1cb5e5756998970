"""Reductions."""

import numpy as np
import pytest
from helpers import assert_close, noise, noisy_field

import fieldwright as fw


@fw.kernel
def scale_and_sum(x, f):
    f[x] = v = 2 * f[x]
    return fw.norm2(v), v.outer(v)


@pytest.mark.parametrize("shape", [(8, 8, 4, 4), (3, 5, 7), (1,)])
def test_sums_are_fused_and_have_one_value_for_each_member(backend, shape):
    lattice = fw.Lattice(shape)
    f, values = noisy_field(lattice, fw.Element((2,)), batch={"rhs": 3})
    bound = scale_and_sum.bind(lattice, f)
    bound()
    norms, matrices = bound()
    values = 4 * values.reshape(3, -1, 2)
    assert_close(norms, (abs(values) ** 2).sum(axis=(1, 2)))
    assert_close(matrices, np.einsum("rni,rnj->rij", values, values.conj()))


@pytest.mark.parametrize("shape", [(4, 4, 4, 16), (3, 3, 3, 5)])
def test_sums_by_time_slice_and_by_bin(backend, shape):
    @fw.kernel
    def tally(x, f, slices, bins):
        slices.add(f[x], x.coordinates[3])
        bins.add(1, fw.integer(abs(f[x]) * 2))

    lattice = fw.Lattice(shape)
    f, values = noisy_field(lattice)
    slices, bins = fw.Buffer(shape[3]).assign(np.nan), fw.Buffer(16)
    for _ in range(200):  # A race between threads would show only now and then.
        tally(lattice, f, slices, bins)
        assert_close(slices.to_numpy(), values.sum(axis=(0, 1, 2)))
    assert_close(bins.to_numpy(), np.bincount((abs(values) * 2).astype(int).ravel(), None, 16), 0)


@fw.kernel
def total(x, f):
    return f[x]


def test_single_precision_terms_are_added_in_double(backend):
    lattice = fw.Lattice([200_000])
    f = fw.Field(lattice, precision="single").assign(np.full(200_000, 0.1))
    assert_close(total(lattice, f), 200_000 * float(np.float32(0.1)), 1e-12)


def test_a_sum_has_the_same_bits_on_any_number_of_threads():
    lattice, sums = fw.Lattice((32, 16, 16, 6)), set()
    for threads in (1, 2, 3):
        with fw.use("cpu", threads):
            sums.add(total(lattice, fw.Field(lattice).assign(noise(lattice.shape, kind="real"))))
    assert len(sums) == 1


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 2.0**-19, 1e290])
def test_sums_of_any_magnitude(backend, scale):
    lattice = fw.Lattice([5000])
    values = scale * (noise(5000, kind="real") - 1)
    assert_close(total(lattice, fw.Field(lattice).assign(values)), values.sum())


@pytest.mark.parametrize("odd_ones", [(np.inf, 1), (np.inf, -np.inf), (np.nan, 1)])
def test_infinity_and_nan_reach_the_sum_and_do_not_stay(backend, odd_ones):
    lattice, values = fw.Lattice([5000]), np.ones(5000)
    values[[7, 4000]] = odd_ones
    f = fw.Field(lattice).assign(values)
    bound = total.bind(lattice, f)
    np.testing.assert_equal(bound(), sum(odd_ones))
    f.assign(np.ones(5000))
    assert bound() == 5000
