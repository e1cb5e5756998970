"""Counter-based random numbers."""

import numpy as np
import pytest
from helpers import assert_close

import fieldwright as fw
from fieldwright.compiler.handles.philox import box_muller, philox
from fieldwright.ir.values import cast

# Counter, key and result, from the known-answer tests of Random123 (D. E. Shaw Research).
PHILOX_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


def test_philox_known_answers(backend):
    @fw.kernel(checked=False)
    def encrypt(x, out, given):
        words = [cast(word, "u32") for word in given[x]]
        out[x] = fw.Vector(philox(words[:4], words[4:]))

    words = [[int(word, 16) for word in line.split()] for line in PHILOX_ANSWERS]
    words, lattice = np.array(words, np.uint32).view(np.int32), fw.Lattice([3])
    given, out = (fw.Field(lattice, fw.Element((n,), "integer")) for n in (6, 4))
    encrypt(lattice, out, given.assign(words[:, :6]))
    assert out.to_numpy().tolist() == words[:, 6:].tolist()


def test_box_muller_is_exact_to_rounding(backend):
    @fw.kernel
    def transform(x, f):
        f[x] = fw.Complex(*box_muller(f[x].real, f[x].imag))

    u, v = np.random.default_rng(0).uniform(size=(2, 500))
    u[:2] = 2.0**-53, 1 - 2.0**-53
    f = fw.Field(fw.Lattice([500]), fw.COMPLEX).assign(u + 1j * v)
    transform(f.domain, f)
    ratio = f.to_numpy() / (np.sqrt(-2 * np.log(u)) * np.exp(2j * np.pi * (v - 1 / 8)))
    assert_close(ratio, np.ones(500), 3e-15)


@fw.kernel
def draw(x, mu, f, random):
    looped = fw.sum_over(2, lambda _: random.normal()) / 2**0.5
    f[mu, x] = fw.Vector([*random.normal(3), looped, 12**0.5 * (random.uniform() - 0.5)])


def drawn(random=None, shape=(4, 6, 4, 8), **options):
    f = fw.Field(fw.Lattice(shape).links, fw.Element((5,), "real"), batch={"rhs": 2}, **options)
    draw(f.domain, f, random or fw.Random(7))
    return f.to_numpy()


@pytest.mark.parametrize("options", [{}, {"layout": "aos"}, {"precision": "single"}])
def test_numbers_do_not_depend_on_back_end_or_layout(compiled, options):
    with fw.use("numpy"):
        expected = drawn()
    assert_close(drawn(**options), expected, 1e-6 if "precision" in options else 1e-14)


def test_all_draws_are_independent_with_unit_variance():
    random = fw.Random(7)
    fields = [drawn(r, (16,) * 4) for r in (random, random, fw.Random(8), fw.Random(7, "other"))]
    columns = np.concatenate([np.moveaxis(f, 0, -1).reshape(16**4, -1) for f in fields], axis=1)
    columns = np.concatenate([columns, np.roll(columns[:, :5], 1, axis=0)], axis=1)
    sigma = len(columns) ** -0.5
    assert abs(columns.mean(axis=0)).max() < 5 * sigma
    assert abs(np.cov(columns.T) - np.eye(columns.shape[1])).max() < 6 * sigma
    assert abs((fields[0][..., :4] ** 4).mean() - 3) < 0.04


def test_the_counter_is_the_whole_state(backend):
    first, second = fw.Random(3), fw.Random(3)
    drawn(first)
    second.counter = first.counter
    assert (drawn(first) == drawn(second)).all()
